package sqlstore

import (
	"context"
	"sync"
)

// overload returns an error if the effect is likely to want a transaction that it would be refused.
// To find that out only in [Tx] would cost a claim and a release, and under overload those would
// queue until no request had time left.
func (h *holder) overload(ctx context.Context) error {
	err := h.store.db.Overload(ctx)
	if err != nil && (h.single || h.store.txUse.isUsual(h.op.Source)) {
		return err
	}
	return nil
}

// txUse remembers, for each source of operations, how many effects in a row wanted a transaction.
type txUse struct {
	mu   sync.Mutex
	runs map[string]int
}

const (
	usualRun = 16
	// maxSources is far more than a service has routes. Past it, txUse starts again.
	maxSources = 4096
)

func (u *txUse) note(source string, wanted bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !wanted {
		delete(u.runs, source)
		return
	}
	if u.runs == nil || len(u.runs) > maxSources {
		u.runs = make(map[string]int)
	}
	u.runs[source]++
}

func (u *txUse) isUsual(source string) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.runs[source] >= usualRun
}
