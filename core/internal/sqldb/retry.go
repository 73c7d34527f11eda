package sqldb

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/core/internal/backoff"
	"github.com/belay/belay/core/internal/sqlerr"
)

// How often a step is tried when the database fails, as after a dropped connection.
const (
	FewTries  = 8  // about 0.1 s
	ManyTries = 64 // about 3 s, for an outcome that must not be lost
)

// ErrContended means that another caller changed a row between two statements.
var ErrContended = errors.New("the record keeps changing")

// ErrGone is how a pool says that it will never reach the database again, as one does in a
// simulated crash. A step is then not tried again.
var ErrGone = errors.New("the database is gone for good")

// Step runs try, which must be safe to repeat, within the time-out. Contention does not
// count as one of the tries.
func (db *DB) Step(ctx context.Context, tries int, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, db.Timeout)
	defer cancel()
	again := func(err error) bool {
		contention := errors.Is(err, ErrContended) || isRetryable(err)
		if !contention {
			tries--
		}
		return tries > 0 && !errors.Is(err, ErrGone)
	}
	err := retry(ctx, again, func() error { return db.Classified(try(ctx)) })
	if err != nil && ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
		return fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	return err
}

// RetryConflicts calls try again after a deadlock or a lock that was not granted, until
// ctx ends. It returns try's last error.
func RetryConflicts(ctx context.Context, try func() error) error {
	return retry(ctx, isRetryable, try)
}

func isRetryable(err error) bool { return sqlerr.Is(err, sqlerr.Retryable) }

// retryBackoff paces statements that lost a race for a lock, which is soon free again.
var retryBackoff = backoff.Policy{Base: 1500 * time.Microsecond, Max: 75 * time.Millisecond, Jitter: 2.0 / 3}

// retry calls try until it succeeds, again refuses its error, or ctx ends. It returns
// try's last error.
func retry(ctx context.Context, again func(error) bool, try func() error) error {
	for failures := 1; ; failures++ {
		err := try()
		if err == nil || !again(err) || !retryBackoff.Wait(ctx, failures) {
			return err
		}
	}
}
