package idempotent

import (
	"bytes"
	"context"
)

var _ StepHolder = (*memoryRecord)(nil)

func (r *memoryRecord) LoadSteps(context.Context) ([]byte, error) {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	return r.steps, nil
}

// SaveSteps stores the journal even past the store's bound, as Complete does a value.
func (r *memoryRecord) SaveSteps(_ context.Context, journal []byte, binding bool) error {
	s := r.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.state != inFlight {
		return ErrLeaseLost
	}
	s.bytes += int64(len(journal) - len(r.steps))
	r.steps, r.bound = bytes.Clone(journal), binding
	return nil
}
