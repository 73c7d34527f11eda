package idempotent

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// mapStore is a store that a user might write without [Claim].
type mapStore struct{ results sync.Map }

func (s *mapStore) Do(ctx context.Context, op Op, effect func(context.Context) ([]byte, error)) (Result, error) {
	if found, ok := s.results.Load(op.Key); ok && time.Now().Before(found.(Result).Expires) {
		return found.(Result), nil
	}
	value, err := effect(ctx)
	if err != nil {
		return Result{}, err
	}
	res := Result{Value: value, Expires: time.Now().Add(op.TTL), TraceID: op.TraceID}
	replay := res
	replay.Replayed = true
	s.results.Store(op.Key, replay)
	return res, nil
}

func TestFrontThatIsNotBuiltOnClaimIsFilled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authority := NewMemoryStore()
		wantDo(t, authority, Op{Key: "k", TTL: time.Hour, TraceID: "first"}, errRan)
		time.Sleep(40 * time.Minute)

		s, retry := NewTiered(authority, WithFront(new(mapStore))), Op{Key: "k", TTL: time.Hour, TraceID: "retry"}
		wantDo(t, s, retry, errReplayed)
		res, err := s.Do(t.Context(), retry, nil)
		if res.Tier != TierFront || res.TraceID != "first" || s.Stats().FrontHits != 1 {
			t.Errorf("got %+v and error %v, with %+v", res, err, s.Stats())
		}

		time.Sleep(20 * time.Minute) // The copy does not outlive the authority's record.
		wantDo(t, s, retry, errRan)
	})
}
