# Jaeger v2, keeping the latest traces in memory.
service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces: {receivers: [otlp], exporters: [jaeger_storage_exporter]}
  telemetry:
    metrics: {level: none}

receivers:
  otlp:
    protocols:
      grpc: {endpoint: "${env:OTLP_GRPC_ADDRESS:-0.0.0.0:4317}"}
      http: {endpoint: "${env:OTLP_HTTP_ADDRESS:-0.0.0.0:4318}"}

exporters:
  jaeger_storage_exporter: {trace_storage: recent}

extensions:
  jaeger_storage:
    backends:
      recent:
        memory: {max_traces: 100000}
  jaeger_query:
    storage: {traces: recent}
    enable_tracing: false # of Jaeger's own queries
    grpc: {endpoint: "${env:QUERY_GRPC_ADDRESS:-127.0.0.1:16685}"}
    http: {endpoint: "${env:QUERY_HTTP_ADDRESS:-0.0.0.0:16686}"}
