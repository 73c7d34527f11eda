package sqlstore

import "sync"

func (h *holder) leaveGate() {
	if h.inGate {
		h.inGate = false
		h.store.gates.leave(h.op.Key)
	}
}

// keyGates lets one call at a time claim each key.
type keyGates struct {
	mu sync.Mutex
	// closed has an entry for each key that is being claimed. It is nil until a call waits.
	closed map[string]chan struct{}
}

// enter returns nil if the caller has passed the gate, and must call leave. Otherwise it returns
// a channel that is closed when the caller can try again.
func (g *keyGates) enter(key string) <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	opened, taken := g.closed[key]
	if taken && opened == nil {
		opened = make(chan struct{})
	}
	if g.closed == nil {
		g.closed = make(map[string]chan struct{})
	}
	g.closed[key] = opened
	return opened
}

func (g *keyGates) leave(key string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if opened := g.closed[key]; opened != nil {
		close(opened)
	}
	delete(g.closed, key)
}
