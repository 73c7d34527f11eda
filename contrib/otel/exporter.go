package otel

import (
	"context"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/belay/belay/core/redact"
)

// NewSpanExporter returns an exporter that redacts each span and passes it to next: its
// name and status, and the attributes of it and of its events, links, scope and
// resource. A nil redactor means [redact.Default].
//
// The secrets of a request or a message are masked in the spans of its trace too, under
// any key or none, although they are exported after it has ended. They never mask a
// span's name, or attributes such as http.route and client.address. If the trace starts
// only inside Belay's middleware, add [NewSecretsProcessor] to the tracer provider.
func NewSpanExporter(next sdktrace.SpanExporter, r *redact.Redactor) sdktrace.SpanExporter {
	if next == nil {
		panic("otel: NewSpanExporter: the exporter is nil")
	}
	return exporter{next, r, watchSecrets(r)}
}

type exporter struct {
	sdktrace.SpanExporter
	redactor *redact.Redactor
	secrets  *traceSecrets
}

func (e exporter) Shutdown(ctx context.Context) error {
	e.secrets.stop()
	return e.SpanExporter.Shutdown(ctx)
}

func (e exporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	f := e.redactor.Record()
	resources := make(map[*resource.Resource]*resource.Resource, 1)
	out := make([]sdktrace.ReadOnlySpan, len(spans))
	for i, s := range spans {
		res, ok := resources[s.Resource()]
		if !ok {
			res = s.Resource()
			if attrs, changed := redactAttributes(f, res.Attributes()); changed {
				res = resource.NewWithAttributes(res.SchemaURL(), attrs...)
			}
			resources[s.Resource()] = res
		}
		out[i] = e.redact(f, s, res)
	}
	return e.SpanExporter.ExportSpans(ctx, out)
}

// describesRequest has the attributes that a request's secrets do not mask. A client
// chooses those secrets, and must not be able to blank its own address with one.
var describesRequest = map[attribute.Key]bool{
	"http.route": true, "http.request.method": true, "client.address": true, "network.peer.address": true,
	"server.address": true, "rpc.method": true, "rpc.service": true, "messaging.destination.name": true,
}

// redactedSpan is worked out once, since an exporter can ask for a part many times.
type redactedSpan struct {
	sdktrace.ReadOnlySpan
	name       string
	status     sdktrace.Status
	attributes []attribute.KeyValue
	events     []sdktrace.Event
	links      []sdktrace.Link
	scope      instrumentation.Scope
	resource   *resource.Resource
}

func (e exporter) redact(f redact.Field, s sdktrace.ReadOnlySpan, res *resource.Resource) *redactedSpan {
	out := &redactedSpan{
		ReadOnlySpan: s, name: e.redactor.String(s.Name()), status: s.Status(),
		events: slices.Clone(s.Events()), links: slices.Clone(s.Links()), scope: s.InstrumentationScope(), resource: res,
	}
	inRequest := e.secrets.forExport(s.SpanContext())
	out.status.Description = inRequest.String(out.status.Description)
	out.attributes, _ = redactAttributes(inRequest.Record(), s.Attributes())
	for i, kv := range s.Attributes() {
		if describesRequest[kv.Key] && out.attributes[i] != kv {
			own, _ := redactAttributes(f, []attribute.KeyValue{kv})
			out.attributes[i] = own[0]
		}
	}
	for i := range out.events {
		event := &out.events[i]
		event.Name = inRequest.String(event.Name)
		event.Attributes, _ = redactAttributes(inRequest.Record(), event.Attributes)
	}
	for i := range out.links {
		out.links[i].Attributes, _ = redactAttributes(inRequest.Record(), out.links[i].Attributes)
	}
	if attrs, changed := redactAttributes(f, out.scope.Attributes.ToSlice()); changed {
		out.scope.Attributes = attribute.NewSet(attrs...)
	}
	return out
}

func (s *redactedSpan) Name() string                                { return s.name }
func (s *redactedSpan) Status() sdktrace.Status                     { return s.status }
func (s *redactedSpan) Attributes() []attribute.KeyValue            { return s.attributes }
func (s *redactedSpan) Events() []sdktrace.Event                    { return s.events }
func (s *redactedSpan) Links() []sdktrace.Link                      { return s.links }
func (s *redactedSpan) Resource() *resource.Resource                { return s.resource }
func (s *redactedSpan) InstrumentationScope() instrumentation.Scope { return s.scope }

// InstrumentationLibrary is the older name of InstrumentationScope.
func (s *redactedSpan) InstrumentationLibrary() instrumentation.Scope { return s.scope }
