package sqlstore

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/backoff"
	"github.com/belay/belay/core/internal/sqldb"
)

// failureBackoff paces a job, or one message of the outbox, that keeps failing.
var failureBackoff = idempotent.Backoff{Base: 50 * time.Millisecond, Max: 5 * time.Second, Jitter: 0.5}

// How many rounds in a row may fail while the database answers.
const (
	fewRefusals  = 5  // under a second, for a job that was set up wrong
	manyRefusals = 22 // about a minute, for one that has worked and may be in a fail-over
)

// rest returns the pause after a search that found nothing. If it was slow, because it
// passed over many rows that are held back, the pause keeps the database mostly idle.
func rest(interval time.Duration, began time.Time) time.Duration {
	return max(interval, min(4*time.Since(began), failureBackoff.Max))
}

// leader does a job in rounds, on one instance at a time. Its lease only saves work:
// each job is safe when two instances do it at once, so there is no fence.
type leader struct {
	store *Store
	job   []byte
	// round does some of the job, and returns how long to pause before the next.
	round func(context.Context) (time.Duration, error)
	// failed, if not nil, is told each of the database's errors.
	failed func(error)

	token   int64
	renewed time.Time // zero while standing by
}

// run returns when ctx ends, or the database keeps refusing what it is asked.
func (l *leader) run(ctx context.Context) error {
	l.token = rand.Int64() //nolint:gosec // Distinct, not secret.
	defer l.resign(ctx)
	for failures, refusals, patience := 0, 0, fewRefusals; ; {
		pause, err := l.turn(ctx)
		if err = l.store.db.Diagnose(ctx, err); ctx.Err() != nil {
			return ctx.Err()
		}
		switch {
		case err == nil:
			failures, refusals, patience = 0, 0, manyRefusals
		case errors.Is(err, idempotent.ErrUnavailable):
			refusals = 0
		default:
			if refusals++; refusals == patience {
				return err
			}
		}
		if err != nil {
			failures++
			pause = failureBackoff.Delay(failures)
			if l.failed != nil {
				l.failed(err)
			}
		}
		backoff.Sleep(ctx, pause)
	}
}

func (l *leader) turn(ctx context.Context) (time.Duration, error) {
	if lease := l.store.db.Lease; time.Since(l.renewed) > lease/3 {
		l.renewed = time.Now()
		if held, err := l.claim(ctx); !held {
			l.renewed = time.Time{}
			return min(lease/3, time.Second), err
		}
	}
	return l.round(ctx)
}

func (l *leader) claim(ctx context.Context) (held bool, err error) {
	s := l.store
	affected, err := s.db.Exec(ctx, `UPDATE belay_leaders SET holder = ?, lease_until = {now} + ?
		WHERE job = ? AND (holder = ? OR lease_until < {now})`, l.token, sqldb.Millis(s.db.Lease), l.job, l.token)
	if err != nil || affected > 0 {
		return err == nil, err
	}
	return s.db.InsertIfNew(ctx, "INSERT INTO belay_leaders (job, holder, lease_until) VALUES (?, ?, {now} + ?)", l.job, l.token, sqldb.Millis(s.db.Lease))
}

// resign lets another instance take over at once. If it fails, the lease runs out.
func (l *leader) resign(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = l.store.db.Exec(ctx, "UPDATE belay_leaders SET lease_until = 0 WHERE job = ? AND holder = ?", l.job, l.token)
}
