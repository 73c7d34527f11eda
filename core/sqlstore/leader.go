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

// failureBackoff paces a job whose steps keep failing.
var failureBackoff = backoff.Policy{Base: 50 * time.Millisecond, Max: 5 * time.Second, Jitter: 0.5}

// How many steps in a row may fail in a way that waiting would not mend.
const (
	fewRefusals  = 5  // under a second, for a job that was set up wrong
	manyRefusals = 22 // about a minute, for one that has worked, as its tables may be changing
)

// leader does a job in steps, on one instance at a time. Its lease only saves work: each
// job is safe when two instances do it at once, so there is no fence.
type leader struct {
	db *sqldb.DB
	// leases are rows of belay_leaders. The first decides who leads. The leader also takes
	// the others when they are free, to keep older releases from doing parts of the job.
	leases []string

	// step does some of the job, and returns how long to pause before the next step.
	step func(context.Context) (time.Duration, error)
	// standBy is called in place of step while this instance does not have the lease. If
	// taken is false, the database could not say who has.
	standBy func(ctx context.Context, taken bool) error
	// failed is told of each step that fails.
	failed func(context.Context, error)
	// signals, if not nil, cuts short the pause after a step.
	signals <-chan struct{}
	// stalled, if not nil, reports whether the job has been stuck for that long.
	stalled func(time.Duration) bool

	token    int64
	leading  bool
	renewDue time.Time
}

// run returns when ctx ends, or the database keeps refusing what it is asked. The caller
// then calls [leader.resign].
func (l *leader) run(ctx context.Context) error {
	l.token = rand.Int64() //nolint:gosec // Distinct, not secret.
	failures, refusals, patience := 0, 0, fewRefusals
	for {
		pause, err := l.leadOrStandBy(ctx)
		err = l.db.Diagnose(ctx, err)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err == nil {
			failures, refusals, patience = 0, 0, manyRefusals
			l.pause(ctx, pause)
			continue
		}

		failures++
		refusals++
		if errors.Is(err, idempotent.ErrUnavailable) {
			refusals = 0
		}
		if refusals == patience {
			return err
		}
		l.failed(ctx, err)
		failureBackoff.Wait(ctx, failures)
	}
}

func (l *leader) leadOrStandBy(ctx context.Context) (time.Duration, error) {
	now := time.Now()
	if l.leading && now.Before(l.renewDue) {
		return l.step(ctx)
	}
	var err error
	l.leading, err = l.renew(ctx)
	if l.leading {
		l.renewDue = now.Add(l.db.Lease / 3)
		return l.step(ctx)
	}
	standByErr := l.standBy(ctx, err == nil)
	if err == nil {
		err = standByErr
	}
	return min(l.db.Lease/3, time.Second), err
}

func (l *leader) pause(ctx context.Context, d time.Duration) {
	if l.leading {
		d = min(d, time.Until(l.renewDue))
	}
	if d <= 0 {
		return
	}
	select {
	case <-ctx.Done():
	case <-l.signals:
	case <-time.After(d):
	}
}

// renew takes or extends the lease, and reports whether this instance leads.
//
// A leader whose job is stuck lets its lease run out, since another instance may do better.
// It goes on leading until one takes over.
func (l *leader) renew(ctx context.Context) (bool, error) {
	if l.leading && l.stalled != nil && l.stalled(l.db.Lease/3) {
		return exists(ctx, l.db, "belay_leaders WHERE job = ? AND holder = ?", []byte(l.leases[0]), l.token)
	}
	held, err := l.claim(ctx, l.leases[0])
	if !held {
		return false, err
	}
	for _, other := range l.leases[1:] {
		if _, err := l.claim(ctx, other); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (l *leader) claim(ctx context.Context, job string) (held bool, err error) {
	lease := sqldb.Millis(l.db.Lease)
	affected, err := l.db.Exec(ctx, `UPDATE belay_leaders SET holder = ?, lease_until = {now} + ?
		WHERE job = ? AND (holder = ? OR lease_until < {now})`, l.token, lease, []byte(job), l.token)
	if err != nil || affected > 0 {
		return err == nil, err
	}
	return l.db.InsertIfNew(ctx, "INSERT INTO belay_leaders (job, holder, lease_until) VALUES (?, ?, {now} + ?)", []byte(job), l.token, lease)
}

// resign lets another instance take over at once. If it fails, the lease runs out.
func (l *leader) resign(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	for _, job := range l.leases {
		_, _ = l.db.Exec(ctx, "UPDATE belay_leaders SET lease_until = 0 WHERE job = ? AND holder = ?", []byte(job), l.token)
	}
}
