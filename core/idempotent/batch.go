package idempotent

import (
	"context"
	"errors"
	"fmt"
)

// BatchStore is a [Store] that can run several effects in one transaction, which
// [WithBatch] needs. The SQL stores are one, also behind [Tiered] and contrib/otel. Only the
// authors of a store, or of a wrapper around one, need to know it. A wrapper that changes
// what Do is given must make the same change to each call of DoBatch.
type BatchStore interface {
	Store
	// DoBatch does for each call what Do would, in order and on the caller's goroutine, and
	// commits the results together. The calls have distinct keys.
	//
	// It sets each call's Result or Err. It sets Err as soon as it knows it, so an effect can
	// see which of the calls before it have failed. A call whose key is not simply free or
	// completed, or whose effect returns [ErrNotClaimed], is left out with that error. A failing
	// effect loses only its own writes, but the effects before it may then run a second time.
	//
	// If DoBatch returns an error, the calls' results mean nothing, and Do tells what became of
	// each key. That happens when ctx ends, and when the transaction conflicts with another.
	//
	// With no calls it does nothing, but a wrapper around a store that has no batches always
	// returns [errors.ErrUnsupported].
	DoBatch(ctx context.Context, calls []*BatchCall) error
}

// BatchCall is the arguments and the results of one call of [Store.Do], in a batch.
type BatchCall struct {
	Context context.Context
	Op      Op
	Effect  func(context.Context) ([]byte, error)

	Result Result
	Err    error
}

var _ BatchStore = (*Tiered)(nil)

// DoBatch implements [BatchStore], if the authority does. A batch goes straight to the
// authority, where looking up its keys costs no more than claiming them.
func (t *Tiered) DoBatch(ctx context.Context, calls []*BatchCall) error {
	return doBatch(ctx, t.authority, calls)
}

func doBatch(ctx context.Context, s Store, calls []*BatchCall) error {
	batching, ok := s.(BatchStore)
	if !ok {
		return fmt.Errorf("idempotent: the store %T has no method DoBatch: %w", s, errors.ErrUnsupported)
	}
	return batching.DoBatch(ctx, calls)
}
