package idempotent

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
)

// lanePool is the goroutines that work through one run's queue.
type lanePool struct {
	run        *run
	queue      *queue
	ack        func(Message, error)
	goroutines sync.WaitGroup
	// overdue counts the lanes that were replaced, and whose handlers have not returned.
	overdue atomic.Int64
}

func newLanePool(r *run, ack func(Message, error)) *lanePool {
	p := &lanePool{run: r, ack: ack}
	p.queue = newQueue(r.Consumer, func() { p.goroutines.Go(p.writeLetters) })
	for range r.lanes {
		p.goroutines.Go(p.runLane)
	}
	return p
}

func (p *lanePool) wait() { p.goroutines.Wait() }

// runLane takes messages whose keys are ready, and gives each one attempt. It never
// waits for a retry: such a message goes back to the queue.
func (p *lanePool) runLane() {
	l := &lane{limit: p.run.limit, pool: p}
	defer p.endLane(l)
	for !l.replaced {
		l.taken = p.queue.take(l.taken, p.run.batches.size())
		switch len(l.taken) {
		case 0:
			return
		case 1:
			p.run.advance(l.taken[0], l)
		default:
			p.run.advanceBatch(l.taken, l)
		}
		taken := l.taken
		l.taken = l.taken[:0]
		p.giveBack(taken, !l.replaced)
		clear(taken)
	}
}

var errGoexit = errors.New("idempotent: the handler ended its goroutine, as runtime.Goexit does")

// endLane also keeps the run going if a handler has ended the lane's goroutine.
func (p *lanePool) endLane(l *lane) {
	if l.replaced {
		p.overdue.Add(-1)
	}
	if len(l.taken) == 0 {
		return
	}
	for _, d := range l.taken {
		d.alone = true
	}
	first := l.taken[0]
	endedInHandler := len(l.taken) == 1 && first.ran && !first.done
	if endedInHandler {
		p.run.apply(first, outcome{failed, errGoexit})
	}
	p.giveBack(l.taken, !l.replaced)
	if !l.replaced {
		p.goroutines.Go(p.runLane)
	}
}

// writeLetters writes dead letters for as long as there are any. That is not the work of
// a lane, so that a dead-letter topic which is away holds up no healthy key.
func (p *lanePool) writeLetters() {
	for d := p.queue.takeLetter(); d != nil; d = p.queue.takeLetter() {
		p.run.advance(d, &lane{})
		p.giveBack([]*delivery{d}, false)
	}
}

// giveBack acknowledges the deliveries that are done, and returns their keys to the queue.
func (p *lanePool) giveBack(taken []*delivery, freesLane bool) {
	for _, d := range taken {
		if d.done {
			p.ack(d.message, d.err)
		}
	}
	p.queue.giveBack(taken, freesLane)
}

// lane is the place where one attempt or batch runs. Only its goroutine uses it, and the
// watchdog of the handler that the goroutine is waiting for.
type lane struct {
	limit    *laneLimit
	hasToken bool

	pool     *lanePool   // nil outside Run
	taken    []*delivery // the messages of a key are together, and in order
	replaced bool
}

// acquire waits for the lane's turn. It returns false if ctx ends first.
func (l *lane) acquire(ctx context.Context) bool {
	if !l.hasToken {
		l.hasToken = l.limit.acquire(ctx)
	}
	return l.hasToken
}

func (l *lane) release() {
	if l.hasToken {
		l.limit.release()
		l.hasToken = false
	}
}

// markSlow tells the queue that the messages behind d will be waiting for a while.
func (l *lane) markSlow(d *delivery) {
	if l.pool != nil {
		l.pool.queue.markWaiting(d.keyQueue)
	}
}

// replace lets another lane start in place of this one, whose handler ignores its time
// limit. Go cannot end that handler, so the number of replacements is limited.
func (l *lane) replace() {
	p := l.pool
	if p == nil {
		l.release()
		return
	}
	if p.overdue.Add(1) > int64(p.queue.places) {
		p.overdue.Add(-1)
		return
	}
	l.replaced = true
	l.release()
	p.queue.giveBack(nil, true)
	p.goroutines.Go(p.runLane)
}

// keepOnly gives back every key of a batch but that of d.
func (l *lane) keepOnly(d *delivery) {
	isKept := func(other *delivery) bool { return other.keyQueue == d.keyQueue }
	others := slices.DeleteFunc(slices.Clone(l.taken), isKept)
	l.taken = slices.DeleteFunc(slices.Clone(l.taken), func(other *delivery) bool { return !isKept(other) })
	l.pool.giveBack(others, false)
}
