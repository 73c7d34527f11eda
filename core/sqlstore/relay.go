package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/belay/belay/core/idempotent"
)

// Relay hands the outbox's messages to publish, and deletes each one for which it
// returns nil. A message can be published twice, with the same ID, but never before
// the earlier ones with its Key have been. The broker adapters have publish functions.
//
// If publish fails or panics, the message is tried again for ever, after pauses of up
// to five seconds. Those behind it with the same Key wait, and no others.
//
// Every instance can run a relay. One works, and another takes over when it stops, or
// one lease ([WithLease]) after it has died.
//
// Relay runs until ctx ends, and returns its error. It waits for as long as the database
// is away. If the database answers but refuses, as when a table is missing, it returns
// that error: within a second at its start, and later after about a minute.
func (o *Outbox) Relay(ctx context.Context, publish func(context.Context, idempotent.Message) error) error {
	if publish == nil {
		return errors.New("sqlstore: Relay: the publish function is nil")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ended := make(chan error, 2)
	var jobs sync.WaitGroup
	// Retries are a job of their own, so that however many there are, and however
	// slowly they fail, they take no time from the messages that can be published.
	for job, query := range map[string]string{"outbox": selectFresh, "outbox retries": selectRefused} {
		r := &relay{Outbox: o, publish: publish, queue: outboxQueue{store: o.store, query: query, limit: 16}}
		l := leader{store: o.store, job: []byte(job), round: r.round, failed: func(err error) { o.report(ctx, RelayEvent{Err: err}) }}
		jobs.Go(func() { ended <- l.run(ctx) })
	}
	err := <-ended
	cancel()
	jobs.Wait()
	return err
}

func (o *Outbox) report(ctx context.Context, e RelayEvent) {
	for _, hook := range o.relayHooks {
		hook(ctx, e)
	}
}

type relay struct {
	*Outbox
	publish func(context.Context, idempotent.Message) error
	queue   outboxQueue
}

func (r *relay) round(ctx context.Context) (time.Duration, error) {
	began := time.Now()
	rows, err := r.queue.next(ctx)
	if len(rows) == 0 {
		return rest(r.poll, began), err
	}
	r.publishAll(ctx, rows)

	var published []int64
	refused := make(map[refusal][]int64)
	for _, row := range rows {
		if row.published {
			published = append(published, row.seq)
		} else if row.failure != nil {
			why := refusal{row.attempts + 1, storedCause(r.redactor, row.failure)}
			refused[why] = append(refused[why], row.seq)
		}
	}
	// Even when stopping, or all of them would be published again.
	if err := r.queue.remove(context.WithoutCancel(ctx), published); err != nil {
		return 0, err
	}
	for why, seqs := range refused {
		if err := r.queue.postpone(ctx, seqs, why); err != nil {
			return 0, err
		}
	}
	if len(published) == 0 && rows[0].attempts > 0 {
		return r.poll, nil // The broker may be away.
	}
	return 0, nil
}

// publishAll goes through the rows of each key in order, up to the first that fails.
func (r *relay) publishAll(ctx context.Context, rows []outboxRow) {
	lanes := byKey(rows)
	waiting := make(chan []*outboxRow, len(lanes))
	for _, lane := range lanes {
		waiting <- lane
	}
	close(waiting)

	// The round ends in time to renew the lease, but a slow start cannot make it empty.
	closing := time.Now().Add(r.store.db.Lease / 3)
	var publishers sync.WaitGroup
	for range min(r.publishers, len(lanes)) {
		publishers.Go(func() {
			for lane := range waiting {
				for _, row := range lane {
					r.publishOne(ctx, row)
					if ctx.Err() != nil || time.Now().After(closing) {
						return
					}
					if !row.published {
						break
					}
				}
			}
		})
	}
	publishers.Wait()
}

// byKey groups rows, oldest key first. A row with no key is alone.
func byKey(rows []outboxRow) (lanes [][]*outboxRow) {
	laneOf := make(map[string]int)
	for i := range rows {
		key := rows[i].message.Key
		if _, ok := laneOf[key]; !ok || key == "" {
			laneOf[key], lanes = len(lanes), append(lanes, nil)
		}
		lanes[laneOf[key]] = append(lanes[laneOf[key]], &rows[i])
	}
	return lanes
}

func (r *relay) publishOne(ctx context.Context, row *outboxRow) {
	limited, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	row.failure = recovered(func() error { return r.publish(limited, row.message) })
	row.published = row.failure == nil
	r.report(ctx, RelayEvent{Message: row.message, Lag: time.Since(row.enqueued), Err: row.failure})
}

// recovered turns a panic in the user's code into its error.
func recovered(f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v", r)
		}
	}()
	return f()
}
