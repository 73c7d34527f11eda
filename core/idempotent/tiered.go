package idempotent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/belay/belay/core/internal/breaker"
	"github.com/belay/belay/core/internal/ctxval"
	"github.com/belay/belay/core/internal/localcache"
)

// Tiered is a [Store] that answers replays from caches: one in this process, and a
// front store that instances share, such as Redis.
//
// Only the authority decides that an effect runs, and only it refuses a call from
// another process. A tier that fails or forgets costs a look-up and nothing more. If
// the authority fails, a call that no tier can replay gets [ErrUnavailable].
//
// Calls for one key collapse inside the process: while one asks the tiers, the
// others wait for its answer, and while it runs the effect they get [ErrInFlight].
//
// Each tier checks the fingerprint, and lets a record go no later than the authority
// does. None notices a record that is deleted from the authority before its expiry.
type Tiered struct {
	authority Store
	front     *front            // nil without WithFront
	local     *localcache.Cache // nil without WithLocalCache
	flights   flights

	localOff, frontOff atomic.Bool
	localHits          atomic.Uint64
}

var _ Store = (*Tiered)(nil)

// NewTiered returns authority behind the tiers that opts ask for. With none, it only
// collapses calls.
func NewTiered(authority Store, opts ...TieredOption) *Tiered {
	if authority == nil {
		panic("idempotent: NewTiered: the authority is nil")
	}
	c := tieredConfig{frontTimeout: 250 * time.Millisecond, failures: 3, pause: time.Second}
	for _, opt := range opts {
		opt(&c)
	}
	t := &Tiered{authority: authority}
	if c.front != nil {
		t.front = &front{store: c.front, timeout: c.frontTimeout, breaker: breaker.New(c.failures, c.pause)}
	}
	if c.localBytes > 0 {
		t.local = localcache.New(c.localBytes)
	}
	return t
}

// Do implements [Store].
func (t *Tiered) Do(ctx context.Context, op Op, effect func(context.Context) ([]byte, error)) (Result, error) {
	ctx = ctxval.Request(ctx)
	op, err := admit(ctx, op)
	if err != nil {
		return Result{}, err
	}
	for {
		if e, ok := t.cached(op.Key); ok {
			t.localHits.Add(1)
			return replay(e, op)
		}
		f, leader := t.flights.join(op)
		if leader {
			return t.lead(ctx, f, op, effect)
		}
		if res, err := f.follow(ctx, op); !errors.Is(err, errAskAgain) {
			return res, err
		}
	}
}

func (t *Tiered) cached(key string) (localcache.Entry, bool) {
	if t.local == nil || t.localOff.Load() {
		return localcache.Entry{}, false
	}
	return t.local.Get(key)
}

// replay answers op from a completed record.
func replay(e localcache.Entry, op Op) (Result, error) {
	if e.Fingerprint != string(op.Fingerprint) {
		return Result{}, ErrMismatch
	}
	return Result{Value: bytes.Clone(e.Value), Replayed: true, Expires: e.Expires, TraceID: e.TraceID, Tier: TierLocal}, nil
}

// lead makes the call for all who join f.
func (t *Tiered) lead(ctx context.Context, f *flight, op Op, effect func(context.Context) ([]byte, error)) (res Result, err error) {
	err = errAskAgain // If the effect panics.
	defer func() {
		keep := err == nil && t.local != nil && !t.localOff.Load() && t.local.Admit(op.Key)
		if keep {
			t.local.Put(op.Key, f.entry(res))
		}
		t.flights.finish(op.Key, f, res, f.shareable(ctx, err))
	}()
	decide := func() (Result, error) {
		return t.authority.Do(ctx, op, func(ctx context.Context) ([]byte, error) {
			f.begin()
			return effect(ctx)
		})
	}
	if t.front == nil || t.frontOff.Load() {
		return decide()
	}
	return t.front.do(ctx, op, decide)
}

// Tier names a cache of a [Tiered] store.
type Tier string

// The tiers that can be switched off.
const (
	TierLocal Tier = "local"
	TierFront Tier = "front"
)

// SetEnabled switches a tier off, or on again, while the store is in use. Switching
// the local cache off empties it. It is an error if the store has no such tier.
func (t *Tiered) SetEnabled(tier Tier, on bool) error {
	switch {
	case tier == TierLocal && t.local != nil:
		t.localOff.Store(!on)
		if !on {
			t.local.Clear()
		}
	case tier == TierFront && t.front != nil:
		t.frontOff.Store(!on)
	default:
		return fmt.Errorf("idempotent: the store has no tier %q", tier)
	}
	return nil
}

// TieredStats counts what the tiers have done since [NewTiered]. A failing front
// shows nowhere else, so it is worth a metric.
type TieredStats struct {
	// LocalHits and FrontHits are the calls that each tier answered.
	LocalHits, FrontHits uint64
	// FrontFailures are the calls in which the front failed or was too slow, and
	// FrontSkips those that the breaker kept from it.
	FrontFailures, FrontSkips uint64
	// BreakerOpen is true from a run of failures until a probe of the front succeeds.
	BreakerOpen bool
	// LocalBytes is the present size of the local cache.
	LocalBytes int64
}

// Stats returns the counts so far.
func (t *Tiered) Stats() TieredStats {
	s := TieredStats{LocalHits: t.localHits.Load()}
	if t.local != nil {
		s.LocalBytes = t.local.Size()
	}
	if f := t.front; f != nil {
		s.FrontHits, s.FrontFailures, s.FrontSkips = f.hits.Load(), f.failures.Load(), f.skips.Load()
		s.BreakerOpen = f.breaker.Open()
	}
	return s
}
