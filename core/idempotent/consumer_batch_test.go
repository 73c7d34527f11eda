package idempotent_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/core/idempotent"
)

// batchingStore has batches with no transaction, of which those above a size conflict.
// internal/consumertests has the tests on real transactions.
type batchingStore struct {
	idempotent.Store
	conflictsAbove int

	mu          sync.Mutex
	sizes       []int
	repeatedKey bool // whether a batch had one key twice, which the contract forbids
}

func (s *batchingStore) DoBatch(_ context.Context, calls []*idempotent.BatchCall) error {
	if len(calls) == 0 {
		return nil
	}
	s.mu.Lock()
	s.sizes = append(s.sizes, len(calls))
	keys := make(map[string]bool)
	for _, call := range calls {
		keys[call.Op.Key] = true
	}
	s.repeatedKey = s.repeatedKey || len(keys) < len(calls)
	s.mu.Unlock()
	if len(calls) > s.conflictsAbove {
		return errors.New("deadlock")
	}
	for _, call := range calls {
		call.Result, call.Err = s.Do(call.Context, call.Op, call.Effect)
	}
	return nil
}

// runBatches has one lane, and handlers that take that long.
func (r *rig) runBatches(s *batchingStore, each time.Duration, messages []idempotent.Message) {
	s.Store = r.store
	r.run(idempotent.NewConsumer(s, idempotent.MessageID, func(_ context.Context, m idempotent.Message) error {
		time.Sleep(each)
		r.effects = append(r.effects, m)
		return nil
	}, idempotent.WithBatch(32), idempotent.WithLanes(1), oneAttempt, idempotent.WithLogger(slog.New(slog.DiscardHandler))), messages)
	r.wantOnceInOrder(len(messages))
}

func TestBatchesShrinkAtAConflictAndGrowBack(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		s := &batchingStore{conflictsAbove: 10}
		r.runBatches(s, time.Millisecond, numbered(5000, 100))
		conflicts := len(slices.DeleteFunc(slices.Clone(s.sizes), func(size int) bool { return size <= 10 }))
		late := s.sizes[len(s.sizes)/2:]
		if conflicts > 8 || slices.Max(late) != 11 {
			t.Errorf("%d of %d batches conflicted, and the later ones had up to %d messages", conflicts, len(s.sizes), slices.Max(late))
		}
	})
}

func TestABatchOfSlowHandlersCommitsEarly(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		s := &batchingStore{conflictsAbove: 32}
		r.runBatches(s, 100*time.Millisecond, numbered(100, 7))
		if later := s.sizes[2:]; slices.Max(later) != 3 {
			t.Errorf("the batches had %v messages", s.sizes)
		}
	})
}

func TestWithBatchSaysOnceThatTheStoreHasNone(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		c := r.consumer(alwaysSucceed, idempotent.WithBatch(32))
		for range 2 {
			r.run(c, numbered(100, 3))
			time.Sleep(time.Hour)
		}
		r.wantOnceInOrder(100)
		if records := r.records("has no method DoBatch"); len(records) != 1 {
			t.Errorf("the records are %q", r.records(""))
		}
	})
}

// countingStore inherits DoBatch from the store that it embeds.
type countingStore struct {
	*batchingStore
	calls atomic.Int64
}

func (s *countingStore) Do(ctx context.Context, op idempotent.Op, effect func(context.Context) ([]byte, error)) (idempotent.Result, error) {
	s.calls.Add(1)
	return s.batchingStore.Do(ctx, op, effect)
}

func TestBatchesDoNotGoAroundAWrapperThatEmbedsItsStore(t *testing.T) {
	for name, outermost := range map[string]func(idempotent.Store) idempotent.Store{
		"alone":         func(s idempotent.Store) idempotent.Store { return s },
		"behind Tiered": func(s idempotent.Store) idempotent.Store { return idempotent.NewTiered(s) },
	} {
		withRig(t, func(t *testing.T, r *rig) {
			wrapper := &countingStore{batchingStore: &batchingStore{Store: r.store, conflictsAbove: 32}}
			r.run(idempotent.NewConsumer(outermost(wrapper), idempotent.MessageID, takeASecond,
				idempotent.WithBatch(32), idempotent.WithLogger(slog.New(slog.NewTextHandler(r, nil)))), numbered(100, 3))
			if wrapper.calls.Load() != 100 || len(wrapper.sizes) > 0 || len(r.records("embeds another store")) != 1 {
				t.Errorf("%s: the wrapper saw %d of 100 messages, the batches were %v, and the records are %q", name, wrapper.calls.Load(), wrapper.sizes, r.records(""))
			}
		})
	}
}

func TestABatchLeavesOutAMessageThatMustNotRun(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		store := &batchingStore{Store: r.store, conflictsAbove: 32}
		var ran []string
		c := idempotent.NewConsumer(store, idempotent.MessageID, func(_ context.Context, m idempotent.Message) error {
			time.Sleep(time.Millisecond)
			ran = append(ran, m.ID)
			return declineOnly("k/1")(t.Context(), m)
		}, idempotent.WithBatch(32), idempotent.WithLanes(1), oneAttempt, idempotent.WithLogger(slog.New(slog.DiscardHandler)))

		deliveries := make(chan idempotent.Message)
		defer r.start(c, deliveries)()
		deliveries <- keyed("k/1")[0]
		time.Sleep(time.Second)
		// k/1 has been returned, so its key waits. The message with no ID has no idempotency key.
		for _, m := range keyed("first", "a/1", "k/2", "", "b/1") {
			deliveries <- m
		}
		time.Sleep(time.Second)
		synctest.Wait()
		if want := []string{"k/1", "first", "a/1", "b/1"}; !slices.Equal(ran, want) || len(store.sizes) == 0 {
			t.Errorf("the handler ran for %q, want %q; the batches were %v", ran, want, store.sizes)
		}
	})
}

// runInOneLane gives the consumer time to queue the messages while the first one runs, so that the
// others form a batch.
func (r *rig) runInOneLane(s *batchingStore, handle rigHandler, ids ...string) {
	s.Store = r.store
	slow := func(ctx context.Context, m idempotent.Message) error {
		time.Sleep(time.Millisecond)
		return handle(ctx, m)
	}
	c := idempotent.NewConsumer(s, idempotent.MessageID, slow, idempotent.WithBatch(32), idempotent.WithLanes(1),
		oneAttempt, idempotent.WithDeadLetter(r.Add), idempotent.WithLogger(slog.New(slog.DiscardHandler)))
	deliveries := make(chan idempotent.Message)
	defer r.start(c, deliveries)()
	for _, m := range keyed(ids...) {
		deliveries <- m
		synctest.Wait()
	}
	time.Sleep(time.Second)
}

func TestABatchNeverHasAMessageTwice(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		s := &batchingStore{conflictsAbove: 32}
		r.runInOneLane(s, alwaysSucceed, "first", "a", "b", "a", "k/1", "k/1")
		if s.repeatedKey || len(s.sizes) == 0 || len(r.acks["a"]) != 2 || len(r.acks["k/1"]) != 2 {
			t.Errorf("a key was repeated: %t; the batches were %v, and the acknowledgements %v", s.repeatedKey, s.sizes, r.acks)
		}
	})
}

func TestAMessagesLastAttemptIsNotUsedInABatch(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		runs := 0
		r.runInOneLane(&batchingStore{conflictsAbove: 32}, func(_ context.Context, m idempotent.Message) error {
			if m.ID != "b" {
				return nil
			}
			runs++
			if runs == 1 {
				return errDeclined
			}
			return nil
		}, "first", "a", "b", "c")
		if runs != 2 || len(r.letters) > 0 {
			t.Errorf("the message ran %d times, and there are %d dead letters", runs, len(r.letters))
		}
	})
}
