package idempotent

import (
	"context"
	"sync/atomic"

	"github.com/belay/belay/core/internal/ctxval"
)

// effectContext is the context that an effect is given.
type effectContext struct {
	context.Context
	// claim is the effect's. Inside a step, it has only the step's key, attempt and trace ID.
	claim  Claim
	inStep bool
	// released is set once the store has confirmed that it freed the key of a failed effect.
	released bool
	// steps is nil until the effect uses one.
	steps atomic.Pointer[stepLog]
	// copyOf is set by a front tier's effect to the authority's result, whose trace ID
	// the record then has, and which it does not outlive.
	copyOf *Result
}

type effectKey struct{}

func (c *effectContext) Value(key any) any {
	if key == (effectKey{}) {
		return c
	}
	return c.Context.Value(key)
}

func effectOf(ctx context.Context) *effectContext {
	return ctxval.Get[*effectContext](ctx, effectKey{})
}

// ScopedKey returns the [Op].Key of the effect that ctx belongs to, or "" outside
// one. It is the same on every attempt, so it is the key to pass on to another
// system. Inside a [Step] it is the step's own key.
//
// Like [Attempt] and [TraceID], it also takes a *gin.Context.
func ScopedKey(ctx context.Context) string {
	if e := effectOf(ctx); e != nil {
		return e.claim.Op.Key
	}
	return ""
}

// Attempt returns how many times the key has been claimed, counting this time, or
// 0 outside an effect. Above 1, an earlier try failed or died, and what it did in
// another system may have got through.
func Attempt(ctx context.Context) int {
	if e := effectOf(ctx); e != nil {
		return e.claim.Attempt
	}
	return 0
}

// TraceID returns the [Op].TraceID that is stored with this attempt, or "" outside
// an effect.
func TraceID(ctx context.Context) string {
	if e := effectOf(ctx); e != nil {
		return e.claim.Op.TraceID
	}
	return ""
}
