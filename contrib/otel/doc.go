// Package otel reports what Belay does to OpenTelemetry, and keeps secrets out of
// the spans of the whole program.
//
// # Metrics and spans
//
// Belay's core does not import OpenTelemetry. Each of its parts has hooks instead, and a [Telemetry]
// turns those into metrics. Make one with [New], and give each part the option that has its name:
// [Telemetry.Redact], [Telemetry.Rules], [Telemetry.RateLimit], [Telemetry.Consumer] and
// [Telemetry.Outbox]. A store is wrapped, with [Telemetry.Store], and then makes a span for each call.
//
// The outbox writes the current trace into each message, and the consumer continues that trace. No
// metric has a key, an account, a tenant or an error's text as an attribute, so the number of series
// stays small and none can hold a secret.
//
// # Secrets in spans
//
// Other libraries put URLs, statements and errors in their spans. [NewSpanExporter] wraps your
// exporter, and redacts every span before it leaves the process. [WithTraceID] joins the access
// record to its trace. Neither needs a Telemetry.
package otel
