package otel

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	global "go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

const scope = "github.com/belay/belay/contrib/otel"

// Telemetry holds Belay's instruments. It is safe for concurrent use.
type Telemetry struct {
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator

	redactions, decisions, limits, messages, alerts *counter
	relayFailures                                   *counter
	loads, calls, publishes                         *timer
	tiers                                           tierInstruments
	backlog                                         backlogInstruments

	registration metric.Registration
	mu           sync.Mutex
	observers    []func(context.Context, metric.Observer)
}

// Option configures [New].
type Option func(*config)

type config struct {
	meters     metric.MeterProvider
	tracers    trace.TracerProvider
	propagator propagation.TextMapPropagator
}

// WithMeterProvider sets where metrics go. Nil, the default, means the global provider.
func WithMeterProvider(p metric.MeterProvider) Option { return func(c *config) { c.meters = p } }

// WithTracerProvider sets where spans go. Nil, the default, means the global provider.
func WithTracerProvider(p trace.TracerProvider) Option { return func(c *config) { c.tracers = p } }

// WithPropagator sets how a trace is written in a message's headers. Nil, the default,
// means W3C Trace Context alone, so that no baggage is stored in the outbox.
func WithPropagator(p propagation.TextMapPropagator) Option {
	return func(c *config) { c.propagator = p }
}

// New creates the instruments.
func New(opts ...Option) (*Telemetry, error) {
	var c config
	for _, opt := range opts {
		opt(&c)
	}
	if c.propagator == nil {
		c.propagator = propagation.TraceContext{}
	}
	b := &builder{meter: cmp.Or(c.meters, global.GetMeterProvider()).Meter(scope)}
	t := &Telemetry{
		tracer:        cmp.Or(c.tracers, global.GetTracerProvider()).Tracer(scope),
		propagator:    c.propagator,
		redactions:    b.counter("belay.redactions", "Values that were masked.", "detector"),
		decisions:     b.counter("belay.rules.decisions", "Requests that the rules decided.", "outcome", "reason", "policy"),
		loads:         b.timer("belay.rules.load.duration", "Time to load and compile a tenant's rules.", "source", "outcome"),
		limits:        b.counter("belay.ratelimit.decisions", "Requests that a limiter decided.", "limiter", "reason", "degraded"),
		calls:         b.timer("belay.idempotency.duration", "Time in a store's Do, less that of the effect.", "store", "tier", "outcome"),
		messages:      b.counter("belay.consumer.steps", "Steps in the handling of messages.", "consumer", "step"),
		alerts:        b.counter("belay.consumer.alerts", "Reports of a consumer's state, repeated while it lasts.", "consumer", "kind"),
		relayFailures: b.counter("belay.outbox.relay.failures", "Times that a relay could not use its database."),
		publishes:     b.timer("belay.outbox.publish.lag", "Age of a message at each try to publish it.", "outcome"),
		tiers:         newTierInstruments(b),
		backlog:       newBacklogInstruments(b),
	}
	if b.err == nil {
		t.registration, b.err = b.meter.RegisterCallback(t.observe,
			t.tiers.breaker, t.tiers.failures, t.tiers.size,
			t.backlog.messages, t.backlog.failing, t.backlog.lag, t.backlog.up, t.backlog.active)
	}
	if b.err != nil {
		return nil, fmt.Errorf("otel: creating the instruments: %w", b.err)
	}
	return t, nil
}

// Close stops reading the gauges of stores and outboxes. Call it before closing their
// database, if the meter provider lives on.
func (t *Telemetry) Close() error { return t.registration.Unregister() }

// watch has observer called each time that metrics are collected.
func (t *Telemetry) watch(observer func(context.Context, metric.Observer)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.observers = append(t.observers, observer)
}

func (t *Telemetry) observe(ctx context.Context, o metric.Observer) error {
	t.mu.Lock()
	observers := t.observers
	t.mu.Unlock()
	for _, observer := range observers {
		observer(ctx, o)
	}
	return nil
}

// both makes one option of two.
func both[Config any, Option ~func(Config)](a, b Option) Option {
	return func(c Config) {
		a(c)
		b(c)
	}
}

func either(cond bool, yes, no string) string {
	if cond {
		return yes
	}
	return no
}

func flag(on bool) float64 {
	if on {
		return 1
	}
	return 0
}
