# From the repository's root: docker build -f deploy/Dockerfile -t onceward .
FROM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /onceward ./cmd/onceward

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /onceward /usr/bin/onceward
USER 65532:65532
ENTRYPOINT ["onceward"]
