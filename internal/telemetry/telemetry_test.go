package telemetry

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	otlp "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward/dedupe"
)

// collector notes each span as "SERVICE/NAME".
type collector struct {
	otlp.UnimplementedTraceServiceServer
	mu    sync.Mutex
	spans []string
}

func (c *collector) Export(_ context.Context, request *otlp.ExportTraceServiceRequest) (*otlp.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, process := range request.ResourceSpans {
		for _, a := range process.Resource.Attributes {
			if a.Key == "service.name" {
				for _, span := range process.ScopeSpans[0].Spans {
					c.spans = append(c.spans, a.Value.GetStringValue()+"/"+span.Name)
				}
			}
		}
	}
	return &otlp.ExportTraceServiceResponse{}, nil
}

// listen returns a replacer for $HTTP and $GRPC, the collector's endpoints.
func (c *collector) listen(t testing.TB) *strings.Replacer {
	web := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var request otlp.ExportTraceServiceRequest
		body, _ := io.ReadAll(r.Body)
		if err := proto.Unmarshal(body, &request); err != nil || r.URL.Path != "/v1/traces" {
			t.Errorf("%s: %v", r.URL.Path, err)
		}
		_, _ = c.Export(r.Context(), &request)
	}))
	t.Cleanup(web.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	otlp.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return strings.NewReplacer("$HTTP", web.URL, "$GRPC", "http://"+listener.Addr().String())
}

// start calls Start with only these OTEL_* variables, given without that prefix.
func start(t testing.TB, variables string) (func(context.Context), error) {
	for _, inherited := range os.Environ() {
		if name, _, _ := strings.Cut(inherited, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for variable := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv("OTEL_"+name, value)
	}
	otel.SetTracerProvider(noop.NewTracerProvider())
	return Start(t.Context())
}

func captureLog(t *testing.T) *bytes.Buffer {
	var log bytes.Buffer
	before := slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	t.Cleanup(func() { slog.SetDefault(before) })
	return &log
}

func TestVariablesChooseWhatIsExported(t *testing.T) {
	const on, trouble = "EXPORTER_OTLP_ENDPOINT=$HTTP ", "onceward/duplicate onceward/unknown"
	const usual = "onceward/root onceward/sampled " + trouble
	for variables, want := range map[string]string{
		"":                          "",
		on + "SDK_DISABLED=TRUE":    "",
		on + "TRACES_EXPORTER=none": "",
		on:                          usual,
		on + "SERVICE_NAME=shop":    strings.ReplaceAll(usual, "onceward", "shop"),
		"EXPORTER_OTLP_TRACES_ENDPOINT=$HTTP/v1/traces":                     usual,
		"EXPORTER_OTLP_ENDPOINT=$GRPC EXPORTER_OTLP_PROTOCOL=grpc":          usual,
		on + "TRACES_SAMPLER=always_off":                                    trouble,
		on + "TRACES_SAMPLER=parentbased_traceidratio TRACES_SAMPLER_ARG=0": "onceward/sampled " + trouble,
		on + "TRACES_SAMPLER=traceidratio":                                  "onceward/root onceward/sampled onceward/unsampled " + trouble,
	} {
		t.Run(variables, func(t *testing.T) {
			var c collector
			shutdown, err := start(t, c.listen(t).Replace(variables))
			if err != nil {
				t.Fatal(err)
			}
			parent := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}})
			sampled, unsampled := dedupe.Record{Trace: parent.WithTraceFlags(trace.FlagsSampled)}, dedupe.Record{Trace: parent}
			new(dedupe.Record).StartSpan("root", trace.SpanKindInternal, time.Now()).End()
			sampled.StartSpan("sampled", trace.SpanKindInternal, time.Now()).End()
			unsampled.StartSpan("unsampled", trace.SpanKindInternal, time.Now()).End()
			unsampled.StartSpan("duplicate", trace.SpanKindInternal, time.Now(), dedupe.AttributeDuplicate.Bool(true)).End()
			unsampled.StartSpan("unknown", trace.SpanKindInternal, time.Now(), dedupe.AttributeUnknown.Bool(true)).End()
			if provider, on := otel.GetTracerProvider().(interface{ ForceFlush(context.Context) error }); on {
				_ = provider.ForceFlush(t.Context()) // shutdown is less patient than a loaded machine needs
			}
			shutdown(t.Context())
			c.mu.Lock()
			defer c.mu.Unlock()
			if !slices.Equal(c.spans, strings.Fields(want)) {
				t.Errorf("exported %v, want %s", c.spans, want)
			}
		})
	}
}

func TestBadVariablesAreNamed(t *testing.T) {
	endpoints := new(collector).listen(t)
	for _, bad := range []string{
		"EXPORTER_OTLP_ENDPOINT=collector:4318", "EXPORTER_OTLP_PROTOCOL=http/json", "TRACES_EXPORTER=zipkin", "TRACES_SAMPLER=sometimes",
		"TRACES_SAMPLER_ARG=1%", "TRACES_SAMPLER_ARG=2", "TRACES_SAMPLER_ARG=NaN", "RESOURCE_ATTRIBUTES=novalue",
	} {
		_, err := start(t, endpoints.Replace("EXPORTER_OTLP_ENDPOINT=$HTTP TRACES_SAMPLER=traceidratio ")+bad)
		if name, _, _ := strings.Cut(bad, "="); err == nil || !strings.Contains(err.Error(), "OTEL_"+name) {
			t.Errorf("%s: %v", bad, err)
		}
	}
}

func TestMalformedHeadersAreNotQuoted(t *testing.T) {
	log := captureLog(t)
	shutdown, err := start(t, new(collector).listen(t).Replace("EXPORTER_OTLP_ENDPOINT=$HTTP EXPORTER_OTLP_HEADERS=Authorization:hunter2"))
	if err != nil {
		t.Fatal(err)
	}
	shutdown(t.Context())
	if !strings.Contains(log.String(), "OTEL_") || strings.Contains(log.String(), "hunter2") {
		t.Errorf("want a complaint without the secret, got: %s", log)
	}
}

func TestFailedExportsAreLoggedOnceAMinute(t *testing.T) {
	log := captureLog(t)
	refusing := httptest.NewServer(http.NotFoundHandler())
	defer refusing.Close()
	shutdown, err := start(t, "BSP_MAX_EXPORT_BATCH_SIZE=1 EXPORTER_OTLP_ENDPOINT="+refusing.URL)
	if err != nil {
		t.Fatal(err)
	}
	for range 20 {
		new(dedupe.Record).StartSpan("lost", trace.SpanKindInternal, time.Now()).End()
	}
	shutdown(t.Context())
	if lines := strings.Count(log.String(), "\n"); lines != 1 {
		t.Errorf("logged %d lines:\n%s", lines, log)
	}
}

// BenchmarkAccept is all that tracing does for a job that is not sampled.
func BenchmarkAccept(b *testing.B) {
	shutdown, err := start(b, new(collector).listen(b).Replace("EXPORTER_OTLP_ENDPOINT=$HTTP TRACES_SAMPLER=parentbased_traceidratio TRACES_SAMPLER_ARG=0"))
	if err != nil {
		b.Fatal(err)
	}
	defer shutdown(b.Context())
	tracer, kind := dedupe.Tracer(), trace.WithSpanKind(trace.SpanKindServer)
	for b.Loop() {
		tracer.Start(context.Background(), "accept", kind)
	}
}
