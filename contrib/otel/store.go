package otel

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/request"
)

// Store returns s with a span and a measurement for each call of Do, under a name that
// is the program's own and no other store's. A replay's span links to that of the
// attempt which ran the effect, which it stores as the [idempotent.Op].TraceID.
//
// For an [*idempotent.Tiered] it also reports which tier answered, the breaker and the
// size of the local cache. Wrap its front and its authority too, for a span of each.
func (t *Telemetry) Store(name string, s idempotent.Store) idempotent.Store {
	if name == "" || s == nil {
		panic("otel: Store: the name is empty, or the store is nil")
	}
	tiered, isTiered := s.(*idempotent.Tiered)
	if isTiered {
		t.watch(func(_ context.Context, o metric.Observer) { t.tiers.observe(o, name, tiered.Stats()) })
	}
	return &store{t: t, next: s, name: name, span: "idempotent " + name, tiered: isTiered}
}

type store struct {
	t          *Telemetry
	next       idempotent.Store
	name, span string
	tiered     bool
}

var _ idempotent.BatchStore = (*store)(nil)

func (s *store) Do(ctx context.Context, op idempotent.Op, effect func(context.Context) ([]byte, error)) (idempotent.Result, error) {
	ctx = request.Context(ctx)
	c := s.begin(ctx, &op)
	start := time.Now()
	defer func() { c.end(time.Since(start) - c.inEffect) }()
	res, err := s.next.Do(c.ctx, op, c.timed(effect))
	c.settle(res, err)
	return res, err
}

// DoBatch gives each call its own span, and an equal share of the store's time.
func (s *store) DoBatch(ctx context.Context, calls []*idempotent.BatchCall) error {
	observed := make([]*storeCall, len(calls))
	for i, call := range calls {
		observed[i] = s.begin(call.Context, &call.Op)
		call.Context = observed[i].ctx
		call.Effect = observed[i].timed(call.Effect)
	}

	start := time.Now()
	err := idempotent.DoBatch(ctx, s.next, calls)
	inStore := time.Since(start)
	for _, c := range observed {
		inStore -= c.inEffect
	}
	for i, c := range observed {
		if err != nil {
			c.outcome = "not_claimed" // Each message is about to be tried again by itself.
		} else {
			c.settle(calls[i].Result, calls[i].Err)
		}
		c.end(inStore / time.Duration(len(calls)))
	}
	return err
}

// storeCall is the span and the measurement of one operation.
type storeCall struct {
	store *store
	ctx   context.Context
	span  trace.Span
	// outermost is true unless a wrapper around this one has set the operation's trace.
	outermost bool

	inEffect  time.Duration
	effectErr error
	outcome   string
	result    idempotent.Result
}

func (s *store) begin(ctx context.Context, op *idempotent.Op) *storeCall {
	c := &storeCall{store: s, outcome: "failed"} // It stays so if the effect panics.
	c.ctx, c.span = s.t.tracer.Start(ctx, s.span)
	c.outermost = c.span.SpanContext().IsValid() && parseParent(op.TraceID).TraceID() != c.span.SpanContext().TraceID()
	if c.outermost {
		op.TraceID = formatParent(c.ctx)
	}
	return c
}

func (c *storeCall) timed(effect func(context.Context) ([]byte, error)) func(context.Context) ([]byte, error) {
	return func(ctx context.Context) (value []byte, err error) {
		start := time.Now()
		defer func() {
			c.inEffect += time.Since(start)
			c.effectErr = err
		}()
		return effect(ctx)
	}
}

func (c *storeCall) settle(res idempotent.Result, err error) {
	c.result = res
	c.outcome = outcomeOf(res, err, c.effectErr)
}

func (c *storeCall) end(inStore time.Duration) {
	var tier string
	if c.store.tiered && (c.outcome == "replayed" || c.outcome == "new") {
		tier = cmp.Or(string(c.result.Tier), "authority")
	}
	c.store.t.calls.record(c.ctx, inStore, labels{c.store.name, tier, c.outcome})
	if c.span.IsRecording() {
		describe(c.span, c.outcome, tier)
		first := parseParent(c.result.TraceID)
		if c.outermost && c.result.Replayed && first.IsValid() {
			c.span.AddLink(trace.Link{SpanContext: first})
		}
	}
	c.span.End()
}

// describe leaves the error's text out, since it can hold anything. Nor is the effect's
// own failure marked as the span's: a 404 frees its key too.
func describe(span trace.Span, outcome, tier string) {
	span.SetAttributes(attribute.String("belay.outcome", outcome))
	if tier != "" {
		span.SetAttributes(attribute.String("belay.tier", tier))
	}
	if outcome == "unavailable" || outcome == "lease_lost" || outcome == "unknown" {
		span.SetStatus(codes.Error, outcome)
	}
}

func outcomeOf(res idempotent.Result, err, effectErr error) string {
	switch {
	case err == nil:
		return either(res.Replayed, "replayed", "new")
	case errors.Is(err, idempotent.ErrUnavailable):
		return "unavailable"
	case errors.Is(err, idempotent.ErrLeaseLost):
		return "lease_lost"
	case errors.Is(err, idempotent.ErrOutcomeUnknown):
		return "unknown"
	case errors.Is(err, idempotent.ErrNotClaimed):
		return "not_claimed"
	case effectErr != nil:
		return "failed"
	case errors.Is(err, idempotent.ErrInFlight):
		return "in_flight"
	case errors.Is(err, idempotent.ErrMismatch):
		return "mismatch"
	}
	return "failed"
}

// A record's trace is a W3C traceparent, whichever propagator messages use.
const parentHeader = "traceparent"

func formatParent(ctx context.Context) string {
	carrier := make(propagation.MapCarrier, 2)
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[parentHeader]
}

func parseParent(text string) trace.SpanContext {
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{parentHeader: text}))
}

type tierInstruments struct {
	breaker, size metric.Float64ObservableGauge
	failures      metric.Int64ObservableCounter
}

func newTierInstruments(b *builder) tierInstruments {
	return tierInstruments{
		breaker:  b.gauge("belay.idempotency.breaker.open", "", "1 while the breaker skips the front tier, and otherwise 0."),
		size:     b.gauge("belay.idempotency.local.size", "By", "Size of the local cache."),
		failures: b.total("belay.idempotency.front.failures", "Calls in which the front tier failed or was too slow."),
	}
}

func (i tierInstruments) observe(o metric.Observer, name string, stats idempotent.TieredStats) {
	store := metric.WithAttributes(attribute.String("store", name))
	o.ObserveFloat64(i.breaker, flag(stats.BreakerOpen), store)
	o.ObserveFloat64(i.size, float64(stats.LocalBytes), store)
	o.ObserveInt64(i.failures, int64(stats.FrontFailures), store)
}
