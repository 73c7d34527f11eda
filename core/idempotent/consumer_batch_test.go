package idempotent_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
)

// batchingStore has batches with no transaction, of which those above a size conflict.
// internal/consumertests has the tests on real transactions.
type batchingStore struct {
	idempotent.Store
	conflictsAbove int

	mu    sync.Mutex
	sizes []int
}

func (s *batchingStore) DoBatch(_ context.Context, calls []*idempotent.BatchCall) error {
	if len(calls) == 0 {
		return nil
	}
	s.mu.Lock()
	s.sizes = append(s.sizes, len(calls))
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
