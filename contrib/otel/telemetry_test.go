package otel_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	belayotel "github.com/belay/belay/contrib/otel"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/rules"
)

// rig is a Telemetry whose output can be read.
type rig struct {
	*belayotel.Telemetry
	t      *testing.T
	reader *sdkmetric.ManualReader
	spans  *tracetest.InMemoryExporter
}

func newRig(t *testing.T) rig {
	t.Helper()
	r := rig{t: t, reader: sdkmetric.NewManualReader(), spans: tracetest.NewInMemoryExporter()}
	var err error
	r.Telemetry, err = belayotel.New(
		belayotel.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader))),
		belayotel.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSyncer(r.spans))))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func (r rig) collect(name string) metricdata.Aggregation {
	r.t.Helper()
	var all metricdata.ResourceMetrics
	if err := r.reader.Collect(r.t.Context(), &all); err != nil {
		r.t.Fatal(err)
	}
	for _, scope := range all.ScopeMetrics {
		for _, m := range scope.Metrics {
			if m.Name == name {
				return m.Data
			}
		}
	}
	return nil
}

// want checks all the series of a metric, each as its attributes and its value or count.
func (r rig) want(name string, want ...string) {
	r.t.Helper()
	var got []string
	add := func(attrs attribute.Set, value float64) {
		got = append(got, fmt.Sprint(attrs.Encoded(attribute.DefaultEncoder()), " ", value))
	}
	switch data := r.collect(name).(type) {
	case metricdata.Sum[int64]:
		for _, p := range data.DataPoints {
			add(p.Attributes, float64(p.Value))
		}
	case metricdata.Gauge[float64]:
		for _, p := range data.DataPoints {
			add(p.Attributes, p.Value)
		}
	case metricdata.Histogram[float64]:
		for _, p := range data.DataPoints {
			add(p.Attributes, float64(p.Count))
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.t.Errorf("%s is\n%s\nwant\n%s", name, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestRedactionsAreCountedByDetector(t *testing.T) {
	r := newRig(t)
	redactor, err := redact.New(r.Redact())
	if err != nil {
		t.Fatal(err)
	}
	redactor.String("password=a token=b postgres://app:c@db/main")
	r.want("belay.redactions", "detector=key 2", "detector=url 1")
}

func TestDecisionsAndLoadsAreCounted(t *testing.T) {
	r := newRig(t)
	store := rules.StoreFunc(func(_ context.Context, tenant string) (rules.RuleSet, error) {
		if tenant == "broken" {
			return rules.RuleSet{}, errors.New("down")
		}
		return rules.RuleSet{Deny: []rules.Rule{{ID: "r1", Accounts: []string{"eve"}}}}, nil
	})
	engine := rules.NewEngine(store, r.Rules(), rules.WithLogger(slog.New(slog.DiscardHandler)))
	for _, request := range []rules.Request{{Tenant: "acme"}, {Tenant: "acme", Account: "ann"}, {Tenant: "acme", Account: "eve"}, {Tenant: "broken"}} {
		engine.Check(t.Context(), request)
	}
	r.want("belay.rules.decisions",
		"outcome=allowed,policy=miss,reason=no_match 1", "outcome=allowed,policy=hit,reason=no_match 1",
		"outcome=denied,policy=hit,reason=denied 1", "outcome=denied,policy=miss,reason=unavailable 1")
	r.want("belay.rules.load.duration", "outcome=loaded,source=store 1", "outcome=failed,source=store 1")

	if n := testing.AllocsPerRun(100, func() { engine.Check(context.Background(), rules.Request{Tenant: "acme"}) }); n > 0 {
		t.Errorf("a counted check makes %v allocations", n)
	}
}

func TestRateLimitsAreCounted(t *testing.T) {
	r := newRig(t)
	limiter, err := ratelimit.New("api", ratelimit.Window(2, time.Hour), r.RateLimit())
	if err != nil {
		t.Fatal(err)
	}
	for range 3 {
		limiter.Allow(t.Context(), ratelimit.Key{Tenant: "acme", Name: "ann"})
	}
	r.want("belay.ratelimit.decisions", "degraded=false,limiter=api,reason=within_limit 2", "degraded=false,limiter=api,reason=limited 1")
}

func TestConsumerCountsStepsAndContinuesTheTrace(t *testing.T) {
	const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"
	r := newRig(t)
	consumer := idempotent.NewConsumer(r.Store("messages", idempotent.NewMemoryStore()), idempotent.MessageID,
		func(_ context.Context, m idempotent.Message) error {
			if m.ID == "bad" {
				return errors.New("no")
			}
			return nil
		},
		idempotent.WithName("ledger"), idempotent.WithLanes(1), idempotent.WithRetry(2, idempotent.Backoff{}), r.Consumer(),
		idempotent.WithDeadLetter(func(context.Context, idempotent.Message, error) error { return nil }))
	deliveries := make(chan idempotent.Message, 3)
	for _, id := range []string{"a", "a", "bad"} {
		deliveries <- idempotent.Message{ID: id, Headers: idempotent.Headers{{Name: "Traceparent", Value: "00-" + traceID + "-00f067aa0ba902b7-01"}}}
	}
	close(deliveries)
	if err := consumer.Run(t.Context(), deliveries, func(idempotent.Message, error) {}); err != nil {
		t.Fatal(err)
	}
	r.want("belay.consumer.steps", "consumer=ledger,step=applied 1", "consumer=ledger,step=duplicate 1", "consumer=ledger,step=retried 1", "consumer=ledger,step=dead_lettered 1")
	spans := r.spans.GetSpans()
	if len(spans) < 4 || slices.ContainsFunc(spans, func(s tracetest.SpanStub) bool { return s.SpanContext.TraceID().String() != traceID }) {
		t.Errorf("the spans are %+v", spans)
	}
}
