package gate

import (
	"context"
	"sync"
	"time"
)

// maxTurnWait is how long a request waits for its turn. A turn usually lasts microseconds.
const maxTurnWait = time.Second

// turnstile lets one request at a time through under each name. It holds memory only for the
// names that are in use. The zero turnstile is ready.
type turnstile struct {
	mu    sync.Mutex
	taken map[string]chan struct{} // Each channel is closed when its turn ends.
}

// enter waits for a turn, and returns the function that ends it, which can be called more than
// once. It returns false if ctx ends or maxTurnWait passes first.
func (t *turnstile) enter(ctx context.Context, name string) (endTurn func(), ok bool) {
	var tooLate <-chan time.Time
	for {
		ended, isOurs := t.take(name)
		if isOurs {
			return sync.OnceFunc(func() { t.release(name) }), true
		}
		if tooLate == nil {
			tooLate = time.After(maxTurnWait)
		}
		select {
		case <-ended:
		case <-ctx.Done():
			return nil, false
		case <-tooLate:
			return nil, false
		}
	}
}

// take begins a turn if none is under way. It returns the channel of the turn that now is.
func (t *turnstile) take(name string) (ended <-chan struct{}, isOurs bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if turn, ok := t.taken[name]; ok {
		return turn, false
	}
	if t.taken == nil {
		t.taken = make(map[string]chan struct{})
	}
	t.taken[name] = make(chan struct{})
	return t.taken[name], true
}

func (t *turnstile) release(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.taken[name])
	delete(t.taken, name)
}
