package otel

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
)

// Consumer is the option for [idempotent.NewConsumer] that counts retries, dead letters
// and the other steps, counts alerts, and continues the trace in each message's headers. The
// span for the message is that of its store, so wrap that with [Telemetry.Store].
func (t *Telemetry) Consumer() idempotent.ConsumerOption {
	alerts := idempotent.WithAlertHook(func(ctx context.Context, a idempotent.Alert) {
		t.alerts.count(ctx, labels{a.Consumer, string(a.Kind)})
	})
	messages := both(
		idempotent.WithMessageContext(func(ctx context.Context, m idempotent.Message) context.Context {
			return t.propagator.Extract(ctx, &m.Headers)
		}),
		idempotent.WithMessageHook(func(ctx context.Context, e idempotent.MessageEvent) {
			t.messages.count(ctx, labels{e.Consumer, string(e.Step)})
		}),
	)
	return both(messages, alerts)
}

// Outbox is the option for [sqlstore.NewOutbox] that writes the current trace into each
// message's headers, and measures how long messages wait. Each collection of metrics
// then calls [sqlstore.Outbox.Backlog], so that a relay which is not running shows.
// A Telemetry serves one outbox.
func (t *Telemetry) Outbox() sqlstore.OutboxOption {
	hooks := both(
		sqlstore.WithEnqueueHook(func(ctx context.Context, m *idempotent.Message) { t.propagator.Inject(ctx, &m.Headers) }),
		sqlstore.WithRelayHook(func(ctx context.Context, e sqlstore.RelayEvent) {
			switch {
			case e.Message.ID == "":
				t.relayFailures.count(ctx, labels{})
			case e.DeadLettered:
				t.publishes.record(ctx, e.Lag, labels{"dead_lettered"})
			default:
				t.publishes.record(ctx, e.Lag, labels{either(e.Err == nil, "published", "failed")})
			}
		}),
	)
	return both(hooks, func(outbox *sqlstore.Outbox) {
		t.watch(func(ctx context.Context, o metric.Observer) { t.backlog.observe(ctx, o, outbox) })
	})
}

type backlogInstruments struct{ messages, failing, lag, up, active metric.Float64ObservableGauge }

func newBacklogInstruments(b *builder) backlogInstruments {
	return backlogInstruments{
		messages: b.gauge("belay.outbox.backlog", "{message}", "Messages that the outbox has still to publish."),
		failing:  b.gauge("belay.outbox.failing", "{message}", "Messages that have been refused, and hold back their keys."),
		active:   b.gauge("belay.outbox.relay.active", "", "1 if this instance's relay is the one that works, and otherwise 0."),
		lag:      b.gauge("belay.outbox.lag", "s", "Age of the oldest message in the outbox."),
		up:       b.gauge("belay.outbox.up", "", "1 if the outbox could be measured, and otherwise 0."),
	}
}

// observe reports a failure as a gauge. As an error, it would cost a reader all the other
// metrics just when they are needed.
func (b backlogInstruments) observe(ctx context.Context, o metric.Observer, outbox *sqlstore.Outbox) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	backlog, err := outbox.Backlog(ctx)
	o.ObserveFloat64(b.active, flag(outbox.Active()))
	o.ObserveFloat64(b.up, flag(err == nil))
	if err == nil {
		o.ObserveFloat64(b.failing, float64(backlog.Failing))
		o.ObserveFloat64(b.messages, float64(backlog.Messages))
		o.ObserveFloat64(b.lag, backlog.Lag.Seconds())
	}
}
