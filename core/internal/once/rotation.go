package once

import (
	"context"
	"errors"
	"slices"

	"github.com/belay/belay/core/idempotent"
)

// errOnlyLooking is the error of an effect that is there only to learn that a key is free.
var errOnlyLooking = errors.New("web: the key was only looked up")

func lookUp(context.Context) ([]byte, error) { return nil, errOnlyLooking }

// askUnderEachKey is [Call.ask] for a key that comes from the fingerprint, while the
// encryption keys are being rotated.
//
// Such a key is signed with the current encryption key, so one request has a different
// record under each key of the ring, and instances disagree on which is current. Two steps
// keep the handler from running once for each:
//
//  1. The instances agree on one record, in case they get the request at the same moment.
//  2. Before it claims that record, an instance looks under every other. A request may be
//     there from before the agreement, or from an instance that has only one key.
func (c *Call) askUnderEachKey(ctx context.Context) (idempotent.Result, error) {
	records := make([]string, len(c.guard.Ring))
	for i := range records {
		records[i] = c.recordOf(c.keyFromFingerprint(i))
	}
	agreed := -1 // A request that is past a limit claims no record, so it looks under all.
	if !c.limits.PastLimit() {
		var err error
		agreed, err = c.agree(ctx, records)
		if err != nil {
			return idempotent.Result{}, err
		}
	}

	askUnder := func(i int, effect func(context.Context) ([]byte, error)) (idempotent.Result, error) {
		c.key, c.record = c.keyFromFingerprint(i), records[i]
		c.noteKey()
		return c.guard.store.Do(ctx, c.op(c.record, c.guard.Ring.Sign(i, c.fingerprint)), effect)
	}
	for i := range records {
		if i == agreed {
			continue
		}
		result, err := askUnder(i, lookUp)
		isFree := errors.Is(err, errOnlyLooking) || errors.Is(err, idempotent.ErrNotClaimed)
		if !isFree {
			return result, err
		}
	}
	if agreed < 0 {
		return idempotent.Result{}, errOnlyLooking
	}
	return askUnder(agreed, c.effect)
}

// agree returns the index of the record that all instances use for this request.
//
// The agreement is a small record of its own, whose key does not depend on the order of
// the ring. The first instance to write it proposes its current record, and the store
// replays that proposal to the others.
func (c *Call) agree(ctx context.Context, records []string) (int, error) {
	key := idempotent.Key(c.guard.Service, "rotation", slices.Min(records))
	propose := func(context.Context) ([]byte, error) { return []byte(records[0]), nil }
	result, err := c.guard.store.Do(ctx, c.op(key, nil), propose)
	// A proposal that is not in this ring is one that this instance could not decrypt.
	return max(slices.Index(records, string(result.Value)), 0), err
}
