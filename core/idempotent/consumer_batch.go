package idempotent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// batchTimeBudget is how long a batch goes on starting handlers. What it has done by
	// then is committed, and the rest goes back to the queue.
	batchTimeBudget = 250 * time.Millisecond
	// batchHandlerLimit is how long one handler can keep its neighbours uncommitted. The batch
	// is then rolled back, and its messages run one at a time.
	batchHandlerLimit = time.Second
	// successesPerGrowth is how many messages must take effect for the size of batches to
	// grow by one.
	successesPerGrowth = 256
)

// batch is the messages that one lane runs in one transaction.
//
// A batch is only a faster way to do what is routine. Whatever is not, such as a key in
// flight, a conflict or a failure that would make a dead letter, sends the message back to the
// queue marked to run alone, and uses none of its attempts.
type batch struct {
	*run
	lane    *lane
	entries []*batchEntry
	ctx     context.Context
	abort   context.CancelFunc

	deadline  time.Time // for starting a handler; set when the first one starts
	outOfTime bool
}

// batchEntry is one message in a batch.
type batchEntry struct {
	BatchCall
	delivery *delivery
	before   *batchEntry // the previous message with the same message key
	ran      bool
	// deferred is true if the batch chose not to start the handler. The message can join
	// another batch.
	deferred bool
}

// blocked reports whether the message would overtake an earlier one with its key.
func (e *batchEntry) blocked() bool {
	for before := e.before; before != nil; before = before.before {
		if before.Err != nil {
			return true
		}
	}
	return false
}

// checkBatches turns batches off, and says so, if the store has none.
func (r *run) checkBatches() {
	if r.batches.size() == 1 {
		return
	}
	err := DoBatch(r.stopping, r.store, nil)
	if errors.Is(err, errors.ErrUnsupported) && r.batches.disable() {
		r.Alert(r.work, AlertUnbatched, err)
	}
}

// advanceBatch gives several new messages their first try together. The messages of one key
// are next to each other, in order.
func (r *run) advanceBatch(taken []*delivery, l *lane) {
	if !l.acquire(r.stopping) || r.stopping.Err() != nil {
		l.release()
		for _, d := range taken {
			r.advance(d, l)
		}
		return
	}
	defer l.release()

	ctx, abort := context.WithCancel(r.work)
	defer abort()
	b := &batch{run: r, lane: l, ctx: ctx, abort: abort}
	calls := b.admit(taken)
	if len(calls) == 0 {
		return
	}
	if err := DoBatch(ctx, r.store, calls); err != nil {
		b.runAllAlone()
		return
	}
	b.applyResults()
}

// admit makes a call of each message that can be in the batch.
func (b *batch) admit(taken []*delivery) []*BatchCall {
	calls := make([]*BatchCall, 0, len(taken))
	opKeys := make(map[string]bool, len(taken))
	var previous *batchEntry
	var stopped *keyQueue // whose further messages are behind one that is left out
	for _, d := range taken {
		if d.keyQueue == stopped {
			continue
		}
		b.prepare(d)
		if opKeys[d.key] {
			stopped = d.keyQueue // It repeats a message of this batch, so it joins a later one.
			continue
		}
		if !b.isRoutine(d) {
			d.alone = true
			stopped = d.keyQueue
			continue
		}
		opKeys[d.key] = true

		e := &batchEntry{delivery: d}
		if previous != nil && previous.delivery.keyQueue == d.keyQueue {
			e.before = previous
		}
		e.BatchCall = BatchCall{Context: d.ctx, Op: b.opOf(d), Effect: func(ctx context.Context) ([]byte, error) {
			return nil, b.runHandler(ctx, e)
		}}
		b.entries = append(b.entries, e)
		calls = append(calls, &e.BatchCall)
		previous = e
	}
	return calls
}

func (b *batch) isRoutine(d *delivery) bool {
	mustNotRun := d.keyErr != nil || b.returned.holdsBack(d) || b.isOwnLetter(d.message)
	if mustNotRun {
		return false
	}
	parked, err := b.isParked(d.ctx, d)
	return err == nil && !parked
}

// runHandler is the effect of one entry. The store can call it a second time.
func (b *batch) runHandler(ctx context.Context, e *batchEntry) error {
	now := time.Now()
	if b.deadline.IsZero() {
		b.deadline = now.Add(batchTimeBudget)
	}
	late := !e.ran && now.After(b.deadline)
	b.outOfTime = b.outOfTime || late
	e.deferred = late || b.ctx.Err() != nil || b.stopping.Err() != nil || e.blocked()
	if e.deferred {
		return ErrNotClaimed
	}
	d := e.delivery
	e.ran = true
	b.noteRun(d)

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ctx, cancelLimit, _ := b.withTimeLimit(ctx)
	defer cancelLimit()
	stopWatching := b.watchHandler(d, cancel)
	defer stopWatching()
	return recoverPanic(func() error { return b.handle(ctx, d.message) })
}

// watchHandler ends the batch if d's handler is slow. If the handler does not return even
// then, the other keys go back to the queue without it.
func (b *batch) watchHandler(d *delivery, cancelHandler func()) (stop func()) {
	limit := batchHandlerLimit
	if b.timeLimit > 0 {
		limit = min(limit, b.timeLimit)
	}
	return startWatchdog(limit, func(returned <-chan struct{}) {
		b.abort()
		cancelHandler()
		if happensWithin(returned, timeLimitGrace) {
			return
		}
		b.runAllAlone()
		b.entries = nil
		b.lane.keepOnly(d)
		b.watchSlowHandler(d, b.lane, limit+timeLimitGrace, returned)
	})
}

// runAllAlone follows the failure of the batch as a whole.
func (b *batch) runAllAlone() {
	if len(b.entries) == 0 {
		return
	}
	b.batches.shrink(len(b.entries) / 2)
	for _, e := range b.entries {
		e.delivery.alone = true
	}
}

func (b *batch) applyResults() {
	applied := 0
	for _, e := range b.entries {
		d := e.delivery
		switch {
		case e.blocked(), e.deferred:
		case e.Err == nil && e.Result.Replayed:
			b.finish(d, MessageDuplicate, nil)
		case e.Err == nil:
			applied++
			b.finish(d, MessageApplied, nil)
		case errors.Is(e.Err, ErrNoSteps):
			d.alone = true
			b.batches.shrink(1)
			b.Alert(d.ctx, AlertUnbatched, fmt.Errorf("the handler uses steps: %w", e.Err))
		case e.ran && errors.Is(e.Err, ErrOutcomeUnknown) && !isTransient(e.Err):
			b.apply(d, outcome{failedForGood, e.Err})
		case e.ran && b.isRetryable(d, e.Err):
			b.apply(d, outcome{failed, e.Err})
		default:
			d.alone = true
		}
	}
	if b.outOfTime {
		b.batches.shrink(applied)
	} else {
		b.batches.noteSuccess(applied)
	}
}

// isRetryable reports whether err is a plain failure with another attempt to follow. A message
// is never given up for how it failed in a batch, since the batch may be the reason.
func (b *batch) isRetryable(d *delivery, err error) bool {
	return !errors.Is(err, ErrNotClaimed) && !isTransient(err) && !b.isPermanentFailure(err) && !b.isLastAttempt(d)
}

// batchSizer finds the size of batch that works. Batches that lock the same rows deadlock
// each other, the more often the larger they are, and each deadlock wastes much work. So the
// size is halved at a conflict, and grows back slowly while messages take effect.
type batchSizer struct {
	current atomic.Int64

	mu        sync.Mutex
	limit     int
	successes int
}

func newBatchSizer(limit int) *batchSizer {
	s := &batchSizer{limit: limit}
	s.current.Store(int64(limit))
	return s
}

func (s *batchSizer) size() int { return int(s.current.Load()) }

// shrink lowers the size to at most n. Lanes that fail in the same conflict give about the
// same n, so the size is halved once for them all.
func (s *batchSizer) shrink(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current.Store(int64(max(min(s.size(), n), 1)))
	s.successes = 0
}

func (s *batchSizer) noteSuccess(messages int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.successes += messages
	if s.successes >= successesPerGrowth {
		s.successes = 0
		s.current.Store(int64(min(s.size()+1, s.limit)))
	}
}

// disable ends batches for good. It reports whether they had been on.
func (s *batchSizer) disable() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	wereOn := s.limit > 1
	s.limit = 1
	s.current.Store(1)
	return wereOn
}
