package redisstore

import (
	"context"
	"errors"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/request"
)

// Lock runs fn while it holds the lock on an action upon a tenant's resource, and
// returns fn's error. If another caller has the lock, it returns
// [idempotent.ErrInFlight] at once; if Redis fails, [idempotent.ErrUnavailable].
// Unlike a key, a lock is free again as soon as fn returns or panics.
//
// The lock is a lease, renewed while fn runs. If it is lost, fn's context ends and
// Lock returns [idempotent.ErrLeaseLost], even if fn returns nil. By then another
// holder may have started, so guard writes that must not overlap with a version
// check too.
func (s *Store) Lock(ctx context.Context, tenant, resource, action string, fn func(context.Context) error) error {
	ctx = request.Context(ctx)
	op := idempotent.Op{Key: idempotent.Key("lock", tenant, resource, action), TTL: s.lease}
	h, _, err := s.claim(ctx, s.prefix+op.Key, op)
	if h == nil {
		return err
	}
	claim := h.claim
	claim.Holder = lockHolder{h}
	_, err = claim.Run(ctx, func(leased context.Context) ([]byte, error) {
		return nil, fn(lockContext{leased, ctx})
	})
	return err
}

// lockContext ends with the lease, but has the caller's values, so that a lock
// taken inside an effect does not hide that effect's key and attempt.
type lockContext struct {
	context.Context
	caller context.Context
}

func (c lockContext) Value(key any) any {
	v := c.Context.Value(key)
	if v == any(c.Context) { // It is Run's context, answering for its own key.
		return c.caller.Value(key)
	}
	return v
}

// lockHolder frees the lock, whatever the outcome. The record stays for one more
// lease, so that a release that is sent twice gets the same answer.
type lockHolder struct{ *holder }

func (l lockHolder) Complete(ctx context.Context, _ idempotent.Result) error { return l.Release(ctx) }
func (l lockHolder) Hold(ctx context.Context) error                          { return l.Release(ctx) }

func (l lockHolder) Release(ctx context.Context) error {
	err := l.holder.Release(ctx)
	if errors.Is(err, idempotent.ErrUnavailable) {
		return nil // The work is done, and the lease will run out.
	}
	return err
}
