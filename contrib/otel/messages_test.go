package otel_test

import (
	"context"
	"fmt"
	"log/slog"
	"testing"

	"github.com/belay/belay/core/idempotent"
)

// looseBatches runs a batch's calls one by one, which is enough to see what a wrapper passes on.
type looseBatches struct {
	idempotent.Store
	batched int
}

func (s *looseBatches) DoBatch(_ context.Context, calls []*idempotent.BatchCall) error {
	for _, call := range calls {
		call.Result, call.Err = s.Do(call.Context, call.Op, call.Effect)
		s.batched++
	}
	return nil
}

// consumeTen runs ten messages, of which all but the first few are there at once.
func consumeTen(t *testing.T, r rig, store idempotent.Store) {
	deliveries := make(chan idempotent.Message)
	sent := make(chan struct{})
	go func() {
		for i := range 10 {
			deliveries <- idempotent.Message{ID: fmt.Sprint(i)}
		}
		close(deliveries)
		close(sent)
	}()
	consumer := idempotent.NewConsumer(store, idempotent.MessageID, func(context.Context, idempotent.Message) error {
		<-sent
		return nil
	}, idempotent.WithName("ledger"), idempotent.WithLanes(1), idempotent.WithBatch(32), idempotent.WithLogger(slog.New(slog.DiscardHandler)), r.Consumer())
	if err := consumer.Run(t.Context(), deliveries, func(idempotent.Message, error) {}); err != nil {
		t.Fatal(err)
	}
}

func TestBatchesPassThroughTheWrappersWithASpanForEachMessage(t *testing.T) {
	r, authority := newRig(t), &looseBatches{Store: idempotent.NewMemoryStore()}
	consumeTen(t, r, r.Store("tiered", idempotent.NewTiered(r.Store("sql", authority))))
	if authority.batched < 2 {
		t.Errorf("%d messages came in batches", authority.batched)
	}
	if spans := r.spans.GetSpans(); len(spans) < 20 {
		t.Errorf("there are %d spans", len(spans))
	}
	r.want("belay.consumer.steps", "consumer=ledger,step=applied 10")
	r.want("belay.consumer.alerts")
}

func TestAWrappedStoreWithNoBatchesRaisesAnAlert(t *testing.T) {
	r := newRig(t)
	consumeTen(t, r, r.Store("tiered", idempotent.NewTiered(r.Store("memory", idempotent.NewMemoryStore()))))
	r.want("belay.consumer.steps", "consumer=ledger,step=applied 10")
	r.want("belay.consumer.alerts", "consumer=ledger,kind=unbatched 1")
}
