package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/delivery"
	"github.com/belay/belay/core/internal/relay"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/sqlstore/driver"
)

const (
	// redeliverInterval is how often an idle redelivery looks for letters.
	redeliverInterval = 500 * time.Millisecond
	// letterSweepInterval is the pause between two steps of its sweep.
	letterSweepInterval = 2 * time.Second
)

// Redeliver gives c those of its letters that are marked for retry, and those that were
// parked behind a letter that has gone. They pass through the same keys as any delivery,
// so one that has taken effect is skipped. A letter that is done is deleted, and one that
// fails again is dead again. A message's Raw is its [*DeadLetter].
//
// It runs, shares its work among instances and returns as [Outbox.Relay] does. It logs the
// database's failures to [slog.Default].
func (d *DeadLetters) Redeliver(ctx context.Context, c *idempotent.Consumer) error {
	if c == nil {
		return errors.New("sqlstore: Redeliver: the consumer is nil")
	}
	r := &redelivery{DeadLetters: d, consumer: c}
	var log jobLog
	l := &leader{
		db:      d.db,
		leases:  []string{"redeliver " + c.Name()},
		step:    r.step,
		standBy: func(context.Context, bool) error { return nil },
		failed: func(ctx context.Context, err error) {
			log.write(ctx, slog.LevelWarn, "sqlstore: dead letters could not be redelivered, and will be tried again", "consumer", c.Name(), "error", err)
		},
	}
	defer l.resign(ctx)
	return l.run(ctx)
}

// redelivery is one call of [DeadLetters.Redeliver], as the job of a [leader].
//
// It runs only the letters whose state is "retry", which an index finds without passing over
// any other. Whoever deletes a letter gives that state to the next one with its key, by
// [DeadLetters.unparkFirst]. A slow sweep catches a key for which that did not happen: after a
// crash between the two statements, or because an older release deleted the letter.
type redelivery struct {
	*DeadLetters
	consumer *idempotent.Consumer
	sweep    relay.Sweep
	sweepDue time.Time
}

func (r *redelivery) step(ctx context.Context) (time.Duration, error) {
	if time.Now().After(r.sweepDue) {
		if err := r.stepSweep(ctx); err != nil {
			return 0, err
		}
		r.sweepDue = time.Now().Add(letterSweepInterval)
	}
	batch, err := r.inState(ctx, LetterRetry, pageRows)
	if len(batch) == 0 {
		return redeliverInterval, err
	}
	return 0, r.run(ctx, batch)
}

// inState returns the consumer's oldest letters with a stored state.
func (r *redelivery) inState(ctx context.Context, state LetterState, limit int) (letters []DeadLetter, err error) {
	query := selectLetters + indexHint(r.db, "belay_dead_letters_state") +
		" WHERE consumer = ? AND " + fmt.Sprintf(r.db.SQL.LettersInState, state) + " LIMIT ?"
	err = byIndex(ctx, r.db, func(ctx context.Context, x driver.Executor) (err error) {
		letters, err = sqldb.ReadBatch(ctx, x, scanLetter, r.db.Bind(query), []byte(r.consumer.Name()), limit)
		return err
	})
	return letters, err
}

func (r *redelivery) run(ctx context.Context, batch []DeadLetter) error {
	deliveries := make(chan idempotent.Message, len(batch))
	for i := range batch {
		m := batch[i].Message
		m.Raw = &batch[i]
		deliveries <- m
	}
	close(deliveries)

	var mu sync.Mutex
	var failed error
	err := r.consumer.Run(delivery.WithRequestedRetry(ctx), deliveries, func(m idempotent.Message, err error) {
		if err == nil {
			err = r.finish(context.WithoutCancel(ctx), m.Raw.(*DeadLetter))
		}
		mu.Lock()
		defer mu.Unlock()
		if failed == nil {
			failed = err
		}
	})
	return errors.Join(err, failed)
}

// finish deletes a letter that has run, unless it failed again and so has a new revision.
func (r *redelivery) finish(ctx context.Context, l *DeadLetter) error {
	if _, err := r.db.Exec(ctx, "DELETE FROM belay_dead_letters WHERE seq = ? AND revision = ?", l.ID, l.revision); err != nil {
		return err
	}
	return r.unparkFirst(ctx, letterLane(l.Consumer, l.Message.Key))
}

// stepSweep looks at the first letter of the next few keys, of any consumer.
func (r *redelivery) stepSweep(ctx context.Context) error {
	parked, err := r.inState(ctx, LetterParked, 1)
	if len(parked) == 0 {
		return err
	}
	var stranded []int64
	err = byIndex(ctx, r.db, func(ctx context.Context, x driver.Executor) error {
		isParked := make(map[int64]bool)
		firsts, _, err := r.sweep.Step(ctx, func(ctx context.Context, lane string, limit int) ([]relay.Entry, error) {
			return r.letterEntries(ctx, x, isParked, "lane > ?", laneCursor(lane), limit)
		})
		for _, first := range firsts {
			if isParked[first.Seq] {
				stranded = append(stranded, first.Seq)
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return r.unpark(ctx, stranded...)
}

// unparkFirst lets the first letter of a lane run, if that letter is parked.
func (d *DeadLetters) unparkFirst(ctx context.Context, lane []byte) error {
	if lane == nil {
		return nil
	}
	var first []relay.Entry
	isParked := make(map[int64]bool)
	err := byIndex(ctx, d.db, func(ctx context.Context, x driver.Executor) (err error) {
		first, err = d.letterEntries(ctx, x, isParked, "lane IN (?, ?)", lane, []byte(noLane), 1) // See laneList.
		return err
	})
	if err != nil || len(first) == 0 || !isParked[first[0].Seq] {
		return err
	}
	return d.unpark(ctx, first[0].Seq)
}

// letterEntries returns letters by lane and then age, and notes which of them are parked. The
// last argument is the limit.
func (d *DeadLetters) letterEntries(ctx context.Context, x driver.Executor, isParked map[int64]bool, where string, args ...any) ([]relay.Entry, error) {
	query := "SELECT seq, lane, state FROM belay_dead_letters" + indexHint(d.db, "belay_dead_letters_lane") +
		" WHERE " + where + " ORDER BY lane, seq LIMIT ?"
	return sqldb.ReadBatch(ctx, x, func(row driver.Row, e *relay.Entry) (int, error) {
		var lane []byte
		var state string
		err := row.Scan(&e.Seq, &lane, &state)
		e.Lane = string(lane)
		isParked[e.Seq] = LetterState(state) == LetterParked
		return 0, err
	}, d.db.Bind(query), args...)
}

// unpark marks parked letters to be run. The revision 0 tells them from letters that a person
// has retried.
func (d *DeadLetters) unpark(ctx context.Context, seqs ...int64) error {
	for _, seq := range seqs {
		_, err := d.db.Exec(ctx, "UPDATE belay_dead_letters SET state = 'retry', revision = 0 WHERE seq = ? AND state = 'parked'", seq)
		if err != nil {
			return err
		}
	}
	return nil
}
