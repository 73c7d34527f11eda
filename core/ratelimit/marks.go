package ratelimit

import (
	"context"
	"time"

	"github.com/belay/belay/core/internal/marks"
)

func init() {
	marks.Of = func(l interface{ Name() string }) marks.Set { return markSet{l.(*Limiter)} }
}

// markSet implements [marks.Set] with any [Store]. A mark is a counter of a lockout of
// one: spending sets it and renews it, and a cost of zero reads it.
type markSet struct{ *Limiter }

// markID stands in the place of an algorithm, so that no mark has a counter's ID.
func markID(name string) counterID { return Key{Name: name}.id(0) }

// anyMark serves to read a mark, for which the period does not matter.
var anyMark = Lockout(1, time.Hour)

func (m markSet) Add(ctx context.Context, name string, life time.Duration) {
	id := markID(name)
	life = min(max(life, time.Second), maxPeriod/2)
	known, _ := m.marks.take(id, anyMark, 0, m.now)
	if known.ClosesIn > life {
		return
	}
	// The mark is kept an eighth longer than asked, and is not written again until
	// that eighth has passed. If the store failed, the next Add tries again.
	mark := Lockout(1, life+life/8)
	if m.store != nil {
		if _, ok := m.takeShared(ctx, id, mark, 1); !ok {
			mark = Lockout(1, life)
		}
	}
	m.marks.take(id, mark, 1, m.now)
}

func (m markSet) HasLocally(name string) bool {
	usage, _ := m.marks.take(markID(name), anyMark, 0, m.now)
	return usage.Spent > 0
}

func (m markSet) HasShared(ctx context.Context, name string) bool {
	if m.store == nil {
		return false
	}
	usage, ok := m.takeShared(ctx, markID(name), anyMark, 0)
	return ok && usage.Spent > 0
}

func (m markSet) IsShared() bool { return m.store != nil }

func (m markSet) takeShared(ctx context.Context, id counterID, mark Limit, cost int64) (_ Usage, ok bool) {
	if m.breaker.Open() {
		return Usage{}, false
	}
	call := m.startCall(ctx, func(ctx context.Context) (Usage, error) {
		return m.store.Take(ctx, id.in(m.name), mark, cost)
	})
	if !call.await(ctx, m.timeout) {
		return Usage{}, false
	}
	usage, err := m.observe(call)
	return usage, err == nil
}
