package relay

import (
	"context"
	"sync"
	"time"
)

const (
	// maxLoadedBytes limits the messages that one set of publishers has in memory.
	maxLoadedBytes = 32 << 20
	// enoughReady is how many turns wait for a publisher before no more are loaded.
	enoughReady = 256

	// A call is a straggler once it has taken stragglerFactor times as long as a typical
	// one, and at least minStragglerTime.
	stragglerFactor  = 8
	minStragglerTime = 10 * time.Millisecond
	// firstTypicalTime stands for a typical call until some have been measured.
	firstTypicalTime = 30 * time.Millisecond
)

// turn is the first rows of a lane, which are published one after another.
type turn struct {
	lane  *lane
	rows  []Row // that are still to be published
	bytes int

	refusal *Refusal // of rows[0], if that ended the turn
	epoch   int
}

// publishers runs turns on up to limit goroutines, which it starts as it needs them.
//
// A few calls that hang until their time-out would soon occupy every goroutine. So a call
// that takes far longer than is typical becomes a straggler: it stops counting against
// the limit, and another goroutine takes its place.
type publishers struct {
	ctx                  context.Context
	publish              func(context.Context, Row) *Refusal
	turnEnded            func()
	limit, maxStragglers int
	goroutines           sync.WaitGroup

	mu                  sync.Mutex
	ready               []*turn
	working, stragglers int
	loadedBytes         int
	typicalTime         time.Duration // a moving average of the calls that succeeded
	progressed          time.Time     // when a call last ended, or the work began
	epoch               int           // turns of an earlier epoch have been abandoned
	results             results
}

// results is what has happened since the scheduler last asked.
type results struct {
	published []int64
	ended     []*turn
}

// worker is the state of one goroutine. The mutex of its publishers guards it.
type worker struct {
	overdue    time.Time // when its call becomes a straggler; zero between calls
	straggling bool
}

// room returns how many more bytes may be loaded now.
func (p *publishers) room() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.ready) >= enoughReady {
		return 0
	}
	return max(maxLoadedBytes-p.loadedBytes, 0)
}

func (p *publishers) add(turns []*turn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range turns {
		t.epoch = p.epoch
		p.loadedBytes += t.bytes
		p.advance(t)
		p.startWorker()
	}
}

// advance puts a turn at the back of the rotation, or ends it. p.mu is held.
func (p *publishers) advance(t *turn) {
	goesOn := len(t.rows) > 0 && t.refusal == nil && t.epoch == p.epoch
	if goesOn {
		p.ready = append(p.ready, t)
		return
	}
	p.loadedBytes -= t.bytes
	p.results.ended = append(p.results.ended, t)
	p.turnEnded()
}

// startWorker starts a goroutine if there is work and room for one. p.mu is held.
func (p *publishers) startWorker() {
	if len(p.ready) == 0 || p.working >= p.limit || p.ctx.Err() != nil {
		return
	}
	if p.working+p.stragglers == 0 {
		p.progressed = time.Now()
	}
	p.working++
	p.goroutines.Go(p.work)
}

// work publishes rows until none is ready, or until one of its calls has straggled.
func (p *publishers) work() {
	w := new(worker)
	watch := time.AfterFunc(time.Hour, func() { p.replaceIfOverdue(w) })
	defer watch.Stop()

	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.ready) > 0 && !w.straggling && p.ctx.Err() == nil {
		t := p.ready[0]
		p.ready[0] = nil
		p.ready = p.ready[1:]
		stragglerTime := max(stragglerFactor*p.typicalTime, minStragglerTime)
		began := time.Now()
		w.overdue = began.Add(stragglerTime)
		watch.Reset(stragglerTime)

		p.mu.Unlock()
		refusal := p.publish(p.ctx, t.rows[0])
		p.mu.Lock()

		w.overdue = time.Time{}
		p.progressed = time.Now()
		switch {
		case refusal == nil:
			took := min(p.progressed.Sub(began), stragglerTime) // One slow key says little of the rest.
			p.typicalTime += (took - p.typicalTime) / 16
			p.results.published = append(p.results.published, t.rows[0].Seq)
			t.rows = t.rows[1:]
		case p.ctx.Err() == nil: // A call that fails because the relay stops is no attempt.
			t.refusal = refusal
		}
		p.advance(t)
	}
	if w.straggling {
		p.stragglers--
	} else {
		p.working--
	}
	p.startWorker()
}

func (p *publishers) replaceIfOverdue(w *worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	overdue := !w.overdue.IsZero() && !time.Now().Before(w.overdue)
	if !overdue || w.straggling || p.stragglers >= p.maxStragglers {
		return
	}
	w.straggling = true
	p.working--
	p.stragglers++
	p.startWorker()
}

// abandon ends every turn: at once, or when its current call returns.
func (p *publishers) abandon() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.epoch++
	ready := p.ready
	p.ready = nil
	for _, t := range ready {
		p.advance(t)
	}
}

// collect moves the results so far into all.
func (p *publishers) collect(all *results) {
	p.mu.Lock()
	defer p.mu.Unlock()
	all.published = append(all.published, p.results.published...)
	all.ended = append(all.ended, p.results.ended...)
	p.results = results{}
}

// activity reports whether any call is running, and when the publishers last made progress.
func (p *publishers) activity() (busy bool, progressed time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.working+p.stragglers > 0, p.progressed
}
