package idempotent_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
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
