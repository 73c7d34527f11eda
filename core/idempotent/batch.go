package idempotent

import (
	"context"
	"errors"
	"fmt"
	"reflect"
)

// BatchStore is a [Store] that can run several effects in one transaction, which
// [WithBatch] needs. The SQL stores are one, also behind [Tiered] and contrib/otel. Only the
// authors of a store, or of a wrapper around one, need to know it. A wrapper that changes
// what Do is given must make the same change to each call of DoBatch.
//
// A type that embeds a BatchStore does not count as one, since the DoBatch that it inherits
// would go around its own Do. To have batches, a wrapper keeps its store in a named field,
// and has a DoBatch method that calls the function [DoBatch].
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

// BatchCall is the arguments and the results of one call of [Store.Do], in a batch. It is only
// for the authors of a [BatchStore].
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
	return DoBatch(ctx, t.authority, calls)
}

// DoBatch calls the method DoBatch of s, or returns [errors.ErrUnsupported] if s does not count
// as a [BatchStore]. It is only for the authors of a wrapper around a store.
func DoBatch(ctx context.Context, s Store, calls []*BatchCall) error {
	batching, ok := s.(BatchStore)
	switch {
	case !ok:
		return fmt.Errorf("idempotent: the store %T has no method DoBatch: %w", s, errors.ErrUnsupported)
	case embedsBatchStore(reflect.TypeOf(s)):
		return fmt.Errorf("idempotent: the store %T embeds another store, whose batches would go around its Do; "+
			"keep that store in a named field, and write a DoBatch method: %w", s, errors.ErrUnsupported)
	}
	return batching.DoBatch(ctx, calls)
}

// embedsBatchStore reports whether t can have inherited DoBatch. Reflection cannot tell an
// inherited method from one that t declares.
func embedsBatchStore(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return false
	}
	batchStore := reflect.TypeFor[BatchStore]()
	for field := range t.Fields() {
		if field.Anonymous && (field.Type.Implements(batchStore) || reflect.PointerTo(field.Type).Implements(batchStore)) {
			return true
		}
	}
	return false
}
