package sqldb

import (
	"container/list"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// turns limits how many transactions are open, and decides which callers may wait for one.
//
// A plain queue collapses under overload: every caller waits until its deadline is near,
// begins, and runs out of time, so the database is busy and nothing completes. Here a caller
// joins the queue only if the recent transactions suggest that it will get its turn with
// enough time left to finish. The others are refused at once.
//
// Where the database has a single writer, a statement that writes also takes the turn. It is
// short, so it does not queue behind the transactions that are waiting.
type turns struct {
	mu                       sync.Mutex
	taken                    int
	transactions, statements list.List // of *waiter, oldest first
	// statementsFirst is how many statements go before the next transaction.
	statementsFirst int

	history
	// checkedAt is the mean duration for which the queue is known to be short enough.
	checkedAt time.Duration
}

// maxWaiting bounds the queue while nothing is known about how long transactions take.
const maxWaiting = 10_000

// waiter is a caller in a queue.
type waiter struct {
	// finishBy is when the transaction must have ended, or zero. beginBy is when the wait must.
	finishBy, beginBy time.Time
	answer            chan error // nil gives the turn
	element           *list.Element
}

// OverloadError means that a transaction was refused because too many are waiting.
type OverloadError struct{ wait time.Duration }

func (e *OverloadError) Error() string {
	return "sqlstore: the database is overloaded: no connection would be free in time for the transaction"
}

// RetryAfter returns about how long the queue needs to drain, from a second to a minute.
func (e *OverloadError) RetryAfter() time.Duration {
	return min(max(e.wait, time.Second), time.Minute)
}

// forTransaction takes one of limit turns. It waits at most maxWait, and only while the
// transaction can still end by finishBy, unless that is zero.
func (t *turns) forTransaction(ctx context.Context, limit int, finishBy time.Time, maxWait time.Duration) error {
	t.mu.Lock()
	if t.taken < limit {
		t.taken++
		t.mu.Unlock()
		return nil
	}
	now, recent := time.Now(), t.summary()
	w := &waiter{finishBy: finishBy, beginBy: now.Add(maxWait), answer: make(chan error, 1)}
	wait := recent.waitAt(t.transactions.Len(), limit)
	if !t.hasRoomFor(w, now, wait, recent) {
		t.mu.Unlock()
		return &OverloadError{wait}
	}
	w.element = t.transactions.PushBack(w)
	t.mu.Unlock()

	if !finishBy.IsZero() {
		maxWait = min(maxWait, finishBy.Sub(now)-recent.median)
	}
	tooLate := time.NewTimer(maxWait)
	defer tooLate.Stop()
	select {
	case err := <-w.answer:
		return err
	case <-tooLate.C:
		return t.leave(&t.transactions, w, fmt.Errorf("%w: %w", &OverloadError{wait}, context.DeadlineExceeded))
	case <-ctx.Done():
		return t.leave(&t.transactions, w, ctx.Err())
	}
}

// refusal returns the error with which [turns.forTransaction] would now refuse at once, or nil.
func (t *turns) refusal(limit int, finishBy time.Time, maxWait time.Duration) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.taken < limit {
		return nil
	}
	now, recent := time.Now(), t.summary()
	wait := recent.waitAt(t.transactions.Len(), limit)
	if t.hasRoomFor(&waiter{finishBy: finishBy, beginBy: now.Add(maxWait)}, now, wait, recent) {
		return nil
	}
	return &OverloadError{wait}
}

func (t *turns) hasRoomFor(w *waiter, now time.Time, wait time.Duration, recent durations) bool {
	return t.transactions.Len() < maxWaiting && w.canWait(now, wait, recent)
}

// canWait reports whether w would have time to finish after waiting that long.
func (w *waiter) canWait(now time.Time, wait time.Duration, recent durations) bool {
	if now.Add(wait).After(w.beginBy) {
		return false
	}
	if w.finishBy.IsZero() {
		return true
	}
	// Leave room for a slow transaction, but do not let a few of those forbid all waiting.
	left := w.finishBy.Sub(now)
	work := max(recent.median*5/4, min(recent.slow, left/2))
	return wait+work <= left
}

// forStatement takes a single writer's turn.
func (t *turns) forStatement(ctx context.Context) error {
	t.mu.Lock()
	if t.taken == 0 {
		t.taken++
		t.mu.Unlock()
		return nil
	}
	w := &waiter{answer: make(chan error, 1)}
	w.element = t.statements.PushBack(w)
	t.mu.Unlock()
	select {
	case err := <-w.answer:
		return err
	case <-ctx.Done():
		return t.leave(&t.statements, w, ctx.Err())
	}
}

// tryForStatement takes a single writer's turn if it is free.
func (t *turns) tryForStatement() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.taken > 0 {
		return false
	}
	t.taken++
	return true
}

// leave takes w out of its queue and returns why, unless w has just been answered.
func (t *turns) leave(queue *list.List, w *waiter, why error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case err := <-w.answer:
		return err
	default:
		queue.Remove(w.element)
		return why
	}
}

// give passes a turn on. held is how long a transaction had it, or zero.
func (t *turns) give(limit int, held time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if held > 0 {
		t.record(held)
		t.statementsFirst = t.statements.Len()
	}
	switch {
	case t.statements.Len() > 0 && (t.statementsFirst > 0 || t.transactions.Len() == 0):
		t.statementsFirst--
		t.statements.Remove(t.statements.Front()).(*waiter).answer <- nil
	case t.transactions.Len() > 0:
		t.transactions.Remove(t.transactions.Front()).(*waiter).answer <- nil
		t.shorten(limit)
	default:
		t.taken--
	}
}

// shorten refuses the waiters that were admitted when transactions were faster than now.
func (t *turns) shorten(limit int) {
	if t.transactions.Len() == 0 {
		return
	}
	recent := t.summary()
	if recent.mean <= t.checkedAt*5/4 {
		t.checkedAt = min(t.checkedAt, recent.mean)
		return
	}
	t.checkedAt = recent.mean
	now, position := time.Now(), 0
	for next := t.transactions.Front(); next != nil; {
		w := next.Value.(*waiter)
		next = next.Next()
		wait := recent.waitAt(position, limit)
		if w.canWait(now, wait, recent) {
			position++
			continue
		}
		t.transactions.Remove(w.element)
		w.answer <- &OverloadError{wait}
	}
}

// history has the durations of the last transactions.
type history struct {
	last  [32]time.Duration
	count int
}

func (h *history) record(d time.Duration) {
	h.last[h.count%len(h.last)] = d
	h.count++
}

// durations summarises a history. It is zero for an empty one.
type durations struct {
	median time.Duration
	slow   time.Duration // the ninth decile
	mean   time.Duration // with none counted as more than slow, so that an outlier does not rule it
}

func (h *history) summary() durations {
	if h.count == 0 {
		return durations{}
	}
	last := h.last
	sorted := last[:min(h.count, len(last))]
	slices.Sort(sorted)
	d := durations{median: sorted[(len(sorted)-1)/2], slow: sorted[(len(sorted)-1)*9/10]}
	for _, held := range sorted {
		d.mean += min(held, d.slow)
	}
	d.mean /= time.Duration(len(sorted))
	return d
}

// waitAt returns how long a caller with that many before it can expect to wait.
func (d durations) waitAt(position, limit int) time.Duration {
	return d.mean * time.Duration(position+1) / time.Duration(limit)
}
