package idempotent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// run is what the messages of one call of [Consumer.Run] or [Consumer.Process] share.
type run struct {
	*Consumer
	// stopping ends when no further handler may start.
	stopping context.Context
	// work is the parent of the messages' contexts. In Run it outlasts stopping by the
	// drain time-out.
	work context.Context
	// subscription names the source for letterMark. It is "" in Process.
	subscription string
	// returned is nil in Process, where the source decides what comes next.
	returned *returnedMessages
	// crashWindow counts down the new messages that are still claimed durably.
	crashWindow atomic.Int64
}

// Run handles deliveries until the channel is closed and all are finished, when it
// returns nil, or until ctx ends. It then lets the running handlers finish, starts no
// other, and returns the context's error. It leaves no goroutine.
//
// It calls ack once for each message that it received, from several goroutines, and
// in order for each key. A nil error means done: the message took effect, now or
// earlier, or is a dead letter. Otherwise the message must be delivered again, as Run
// is stopping, or it failed and could not be dead-lettered.
//
// Until such a message comes again, Run returns the later ones with its key too, with
// [ErrParked], and it then expects them in their first order. It stops with an error
// if 100,000 messages have not come again.
func (c *Consumer) Run(ctx context.Context, deliveries <-chan Message, ack func(Message, error)) error {
	refuseUnless(ack != nil, "Run: ack is nil")
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	work, cancelWork := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelWork()

	r := &run{
		Consumer:     c,
		stopping:     ctx,
		work:         work,
		subscription: cmp.Or(c.source, rand.Text()),
		returned:     newReturnedMessages(stop),
	}
	r.crashWindow.Store(int64(c.crashWindowSize()))
	r.checkBatches()
	p := newLanePool(r, ack)

	finished := make(chan struct{})
	var shutdown sync.WaitGroup
	shutdown.Go(func() {
		select {
		case <-finished:
			return
		case <-ctx.Done():
		}
		p.queue.endPauses()
		if !happensWithin(finished, c.drain) {
			cancelWork()
		}
	})
	r.receive(p.queue, deliveries)
	p.wait()
	close(finished)
	shutdown.Wait()

	if errors.Is(context.Cause(ctx), errTooManyReturned) {
		return errTooManyReturned
	}
	return ctx.Err()
}

// receive fills the queue while it has room, until deliveries is closed or the run stops.
func (r *run) receive(q *queue, deliveries <-chan Message) {
	defer q.close()
	var nextReport time.Time
	for r.stopping.Err() == nil {
		source, changed := deliveries, q.changed
		full, blocked := q.full()
		if full {
			source = nil
		} else {
			changed = nil
		}
		if blocked && !time.Now().Before(nextReport) {
			nextReport = time.Now().Add(reportInterval)
			r.reportBlocking(q)
		}
		select {
		case <-r.stopping.Done():
		case <-changed:
		case m, ok := <-source:
			if !ok {
				return
			}
			q.add(newDelivery(m))
		}
	}
}

// reportBlocking names the waiting key that takes up most of a queue which is out of bytes.
func (r *run) reportBlocking(q *queue) {
	head, messages, bytes := q.largestWaitingKey()
	if messages == 0 {
		return
	}
	cause := fmt.Errorf("the key %q waits with %d messages of %d bytes, and the queue is full at %d bytes", head.Key, messages, bytes, maxQueueBytes)
	r.report(r.work, MessageBlocking, head, cause)
}

// happensWithin reports whether event is closed before d has passed.
func happensWithin(event <-chan struct{}, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-event:
		return true
	case <-timer.C:
		return false
	}
}
