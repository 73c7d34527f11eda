package sqlstore

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/sqldb"
)

// redeliverInterval is how often an idle redelivery looks for letters.
const redeliverInterval = 500 * time.Millisecond

// Redeliver gives c those of its letters that are marked for retry, and those that were
// parked behind a letter that has gone. They pass through the same keys as any delivery,
// so one that has taken effect is skipped. A letter that is done is deleted, and one that
// fails again is dead again. A message's Raw is its [*DeadLetter].
//
// It runs, shares its work among instances and returns as [Outbox.Relay] does.
func (d *DeadLetters) Redeliver(ctx context.Context, c *idempotent.Consumer) error {
	if c == nil {
		return errors.New("sqlstore: Redeliver: the consumer is nil")
	}
	r := redelivery{d.store, c}
	l := leader{store: d.store, job: []byte("redeliver " + c.Name()), round: r.round}
	return l.run(ctx)
}

type redelivery struct {
	store    *Store
	consumer *idempotent.Consumer
}

func (r redelivery) round(ctx context.Context) (time.Duration, error) {
	const due = `WHERE consumer = ? AND state IN ('retry', 'parked') AND (state = 'retry' OR
		NOT EXISTS (SELECT 1 FROM belay_dead_letters e WHERE e.lane = d.lane AND e.seq < d.seq))`
	began := time.Now()
	batch, err := sqldb.Select(ctx, r.store.db, scanLetter, selectLetters+due+letterBatch, []byte(r.consumer.Name()))
	if len(batch) == 0 {
		return rest(redeliverInterval, began), err
	}
	// That query passes over every parked letter, so for a while the next of each key
	// is looked up by itself.
	for closing := time.Now().Add(r.store.db.Lease / 3); ; {
		if err := r.run(ctx, batch); err != nil || time.Now().After(closing) {
			return 0, err
		}
		if batch, err = r.following(ctx, batch); len(batch) == 0 {
			return 0, err
		}
	}
}

func (r redelivery) run(ctx context.Context, batch []DeadLetter) error {
	deliveries := make(chan idempotent.Message, len(batch))
	for i := range batch {
		m := batch[i].Message
		m.Raw = &batch[i]
		deliveries <- m
	}
	close(deliveries)

	var mu sync.Mutex
	var failed error
	err := r.consumer.Run(ctx, deliveries, func(m idempotent.Message, err error) {
		if l := m.Raw.(*DeadLetter); err == nil { // If it failed again, it has a new revision.
			_, err = r.store.db.Exec(context.WithoutCancel(ctx), "DELETE FROM belay_dead_letters WHERE seq = ? AND revision = ?", l.ID, l.revision)
		}
		mu.Lock()
		defer mu.Unlock()
		if failed == nil {
			failed = err
		}
	})
	return errors.Join(err, failed)
}

// following returns the parked letters that have come to the front of batch's keys.
func (r redelivery) following(ctx context.Context, batch []DeadLetter) (next []DeadLetter, err error) {
	size, seen := 0, map[string]bool{"": true}
	for _, l := range batch {
		if seen[l.Message.Key] || size >= sqldb.MaxBatchBytes {
			continue
		}
		seen[l.Message.Key] = true
		front, err := sqldb.Select(ctx, r.store.db, scanLetter, selectLetters+"WHERE lane = ? ORDER BY seq LIMIT 1", letterLane(l.Consumer, l.Message.Key))
		if err != nil {
			return nil, err
		}
		if len(front) > 0 && front[0].State == LetterParked {
			next, size = append(next, front[0]), size+len(front[0].Message.Value)
		}
	}
	return next, nil
}
