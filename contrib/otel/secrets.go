package otel

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/belay/belay/core/redact"
)

// NewSecretsProcessor returns a span processor that tells each [NewSpanExporter] the
// secrets of the request or message in which a span starts.
//
// It is needed only where the trace starts inside Belay's middleware or consumer, as
// when otelhttp is mounted after Logger, or a message has no trace in its headers.
// A trace that started earlier is found without it.
func NewSecretsProcessor() sdktrace.SpanProcessor { return secretsProcessor{} }

type secretsProcessor struct{}

func (secretsProcessor) OnStart(parent context.Context, span sdktrace.ReadWriteSpan) {
	for secrets := range liveSecrets.Range {
		secrets.(*traceSecrets).remember(parent, span)
	}
}

func (secretsProcessor) OnEnd(sdktrace.ReadOnlySpan)      {}
func (secretsProcessor) Shutdown(context.Context) error   { return nil }
func (secretsProcessor) ForceFlush(context.Context) error { return nil }

// liveSecrets has as keys the *traceSecrets of the exporters that are not shut down.
var liveSecrets sync.Map

// The limits on what an exporter remembers.
const (
	maxTraces = 100_000
	// maxContextsPerTrace bounds the work for a client that sends one trace ID with
	// every request. Past it, the earlier contexts are dropped.
	maxContextsPerTrace = 256
	// keepFor is how long a trace is kept after it was last seen.
	keepFor = 2 * time.Minute
	// keepAfterExport is how long it is kept after its requests' own spans were all
	// exported, for the spans of work that those left running.
	keepAfterExport = 15 * time.Second
	sweepEvery      = 5 * time.Second
)

var errTooManyTraces = errors.New("belay: the span exporter holds the secrets of 100,000 traces, " +
	"so the spans of new requests are redacted without their request's secrets")

// traceSecrets keeps the secrets of requests until their spans have been exported,
// which is usually some seconds after the requests have ended.
type traceSecrets struct {
	redactor *redact.Redactor // nil for the default
	stop     func()

	mu      sync.Mutex
	traces  map[trace.TraceID]*tracedRequests
	sweptAt time.Time
	warned  bool // of maxTraces, since the last sweep
}

// tracedRequests is what is known of the requests and messages of one trace.
type tracedRequests struct {
	redactor *redact.Redactor // knows their secrets
	contexts int
	// running holds their spans that have not been exported. The trace is kept for as
	// long as one of those records.
	running map[trace.SpanID]trace.Span
	expires time.Time
}

func watchSecrets(r *redact.Redactor) *traceSecrets {
	s := &traceSecrets{redactor: r, traces: map[trace.TraceID]*tracedRequests{}}
	stopWatching := redact.WatchContexts(func(ctx context.Context) { s.remember(ctx, trace.SpanFromContext(ctx)) })
	liveSecrets.Store(s, nil)
	s.stop = func() {
		stopWatching()
		liveSecrets.Delete(s)
	}
	return s
}

// remember keeps the secrets of ctx for the trace of span.
func (s *traceSecrets) remember(ctx context.Context, span trace.Span) {
	id := span.SpanContext()
	withSecrets := s.redactor.For(ctx)
	hasSecrets := withSecrets != s.redactor.For(context.Background())
	// A remote parent that was not sampled can still have children that are.
	mayBeExported := id.IsSampled() || id.IsRemote()
	if !id.IsValid() || !hasSecrets || !mayBeExported {
		return
	}
	s.mu.Lock()
	now := time.Now()
	s.sweep(now)
	t := s.traces[id.TraceID()]
	if t == nil && len(s.traces) == maxTraces {
		warn := !s.warned
		s.warned = true
		s.mu.Unlock()
		if warn {
			otel.Handle(errTooManyTraces)
		}
		return
	}
	defer s.mu.Unlock()
	if t == nil || t.contexts == maxContextsPerTrace {
		t = &tracedRequests{redactor: withSecrets, running: map[trace.SpanID]trace.Span{}}
		s.traces[id.TraceID()] = t
	}
	if merged := t.redactor.For(ctx); merged != t.redactor {
		t.redactor = merged
		t.contexts++
	}
	if span.IsRecording() && len(t.running) < maxContextsPerTrace {
		t.running[id.SpanID()] = span
	}
	t.expires = now.Add(keepFor)
}

// forExport returns the redactor for a span that is being exported.
func (s *traceSecrets) forExport(id trace.SpanContext) *redact.Redactor {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	defer s.sweep(now)
	t := s.traces[id.TraceID()]
	if t == nil {
		return s.redactor
	}
	_, wasRunning := t.running[id.SpanID()]
	delete(t.running, id.SpanID())
	wasLastRunning := wasRunning && len(t.running) == 0
	soon := now.Add(keepAfterExport)
	if wasLastRunning || t.expires.Before(soon) {
		t.expires = soon
	}
	return t.redactor
}

// sweep drops the traces that have expired. The caller holds s.mu.
func (s *traceSecrets) sweep(now time.Time) {
	if now.Sub(s.sweptAt) < sweepEvery {
		return
	}
	s.sweptAt, s.warned = now, false
	for id, t := range s.traces {
		if now.Before(t.expires) {
			continue
		}
		// A span that has ended since the last look may still be in the exporter's queue.
		mayHaveSpans := len(t.running) > 0
		for spanID, span := range t.running {
			if !span.IsRecording() {
				delete(t.running, spanID)
			}
		}
		t.expires = now.Add(keepFor)
		if !mayHaveSpans {
			delete(s.traces, id)
		}
	}
}
