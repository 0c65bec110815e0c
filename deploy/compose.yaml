# A fleet on one machine. docs/deploy.md says how to start it.
name: onceward

x-onceward: &onceward
  image: onceward
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server: &server
  <<: *onceward
  restart: unless-stopped
  # Longer than the longest supplier timeout plus 30 s: a send that is cut off leaves its job in doubt.
  stop_grace_period: 90s
  volumes: ["./onceward.yaml:/etc/onceward/onceward.yaml:ro"]
  env_file: [{path: secrets.env, required: false}] # what onceward.yaml names as ${NAME}
  environment:
    ONCEWARD_DATABASE_URL: &database "postgres://onceward:${POSTGRES_PASSWORD:?set it in .env, to letters and digits}@postgres:5432/onceward?sslmode=disable"
    ONCEWARD_NATS_URL: "nats://onceward:${NATS_PASSWORD:?set it in .env, to letters and digits}@nats:4222"
    ONCEWARD_CONFIG: /etc/onceward/onceward.yaml
    ONCEWARD_TRACE_URL: http://127.0.0.1:16686
    OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
    OTEL_TRACES_SAMPLER: parentbased_traceidratio
    OTEL_TRACES_SAMPLER_ARG: ${TRACE_RATIO:-1}
  depends_on:
    migrate: {condition: service_completed_successfully}
    nats: {condition: service_started}

services:
  migrate:
    <<: *onceward
    build: {context: .., dockerfile: deploy/Dockerfile}
    pull_policy: build
    command: [migrate]
    environment:
      ONCEWARD_DATABASE_URL: *database
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *server
    command: [api, --listen, "0.0.0.0:8080"]
    ports: ["127.0.0.1:8080:8080"]

  worker:
    <<: *server
    command: [worker, --listen, "0.0.0.0:8080"]

  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    command: [postgres, -c, log_error_verbosity=terse] # the details of an error quote rows, and so payloads
    shm_size: 256mb
    environment:
      POSTGRES_USER: onceward
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, to letters and digits}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, onceward] # over TCP, which is off while the image initialises
      interval: 2s
      retries: 60

  nats:
    image: nats:2.15-alpine
    restart: unless-stopped
    command: [--config, /etc/nats/onceward.conf]
    environment:
      NATS_PASSWORD: '"${NATS_PASSWORD:?set it in .env, to letters and digits}"' # unquoted, NATS reads a leading digit as a number
    volumes: ["./compose/nats.conf:/etc/nats/onceward.conf:ro", "nats:/data"]

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    restart: unless-stopped
    command: [--config, /etc/jaeger/onceward.yaml]
    volumes: ["./compose/jaeger.yaml:/etc/jaeger/onceward.yaml:ro"]
    ports: ["127.0.0.1:16686:16686"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yml:/etc/monitoring/alerts.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

volumes:
  postgres:
  nats:
  prometheus:
