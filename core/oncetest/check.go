package oncetest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
)

// Check says what [CheckOnce] is to run. It has either Handler and Request, or Effect.
type Check struct {
	// DB is a database that has the service's tables, and that nothing else uses during the check.
	// CheckOnce adds Belay's tables. The rows that the runs write stay there.
	DB      *sql.DB
	Dialect sqlstore.Dialect
	// Options are the store's. They must not rename its tables.
	Options []sqlstore.Option

	// Handler builds the service's handler, with its Idempotent middleware, as the service does when
	// it starts. It is called again after each crash.
	Handler func(Process) http.Handler
	// Request returns the request of a run, and must return the same for each try of that run. Runs are
	// numbered from 0, so that each can be about an order of its own. Each must make changes of the same
	// size. CheckOnce sets the Idempotency-Key header.
	Request func(run int) *http.Request

	// Effect is what to check in place of an HTTP handler, such as a call of a consumer's handler.
	// CheckOnce runs it under a key.
	Effect func(ctx context.Context, p Process, run int) error

	// Measure, unless it is nil, returns totals that a run changes, such as a balance or the number of
	// charges at a fake processor. CheckOnce counts the rows of each table itself, but it cannot see an
	// UPDATE or a call to another system without Measure.
	Measure func() map[string]int64
	// Reconcile, unless it is nil, is called when the retries have failed, and they are then tried again.
	// Without it, a key that is held with its outcome unknown is only logged.
	Reconcile func(ctx context.Context, p Process) error
}

// Process is what one life of the service has to work with.
type Process struct {
	// Store is the store for the middleware, an outbox and sqlstore.Join.
	Store *sqlstore.Store
	// Pool is the store's pool, which stands for Check.DB.
	Pool *sql.DB
}

// CheckOnce checks that a handler takes effect once, wherever the database fails.
//
// It makes one run with no fault, which must succeed and change something, and sends it again. Then, for
// each statement and commit of that run, including those of the store and of steps, it makes three more
// runs. In the first the statement fails, in the second it works but its reply is lost, and in the third
// the process loses the database there for good, as in a crash. After each fault it starts the service
// anew, lets the key's lease run out, and retries. The test fails if any total has then changed by more,
// or by less, than in the first run.
func CheckOnce(t testing.TB, c Check) {
	t.Helper()
	if err := c.validate(); err != nil {
		t.Fatalf("oncetest: %v", err)
	}
	k := &checker{Check: c, ctx: t.Context(), id: rand.Text()}
	statements, err := k.runWithoutFault()
	if err != nil {
		t.Fatalf("oncetest: %v", err)
	}
	const maxReports = 5
	reports := 0
	for at := range statements {
		for _, kind := range []faultKind{fails, losesReply, crashes} {
			switch err := k.try(&fault{at: at, kind: kind}); {
			case errors.Is(err, errHeld):
				t.Logf("oncetest: %v", err)
			case err != nil:
				t.Errorf("oncetest: %v", err)
				reports++
			}
			if reports == maxReports {
				return
			}
		}
	}
}

func (c Check) validate() error {
	isHTTP := c.Handler != nil && c.Request != nil && c.Effect == nil
	isEffect := c.Handler == nil && c.Request == nil && c.Effect != nil
	switch {
	case c.DB == nil:
		return errors.New("the check has no DB")
	case !isHTTP && !isEffect:
		return errors.New("the check needs either Handler and Request, or Effect")
	}
	return nil
}

// checker is one call of CheckOnce.
type checker struct {
	Check
	ctx context.Context
	id  string // makes the keys differ from those of an earlier check
	run int
	// want is how much a run changes each total.
	want     totals
	heldKeys int
}

// runWithoutFault measures what a run changes, and returns how many statements it has.
func (k *checker) runWithoutFault() (statements int, err error) {
	if err := sqlstore.Migrate(k.ctx, k.DB, k.Dialect); err != nil {
		return 0, err
	}
	counter := &fault{at: -1}
	k.want, err = k.changeOf(func() error { return k.attempt(counter) })
	if err != nil {
		return 0, fmt.Errorf("the run with no fault failed: %w", err)
	}
	if len(k.want) == 0 {
		return 0, errors.New("the run with no fault changed nothing that can be seen; give the check a Measure function")
	}
	again, err := k.changeOf(func() error { return k.attempt(nil) })
	if err != nil {
		return 0, fmt.Errorf("a retry after a success failed: %w", err)
	}
	if len(again) > 0 {
		return 0, fmt.Errorf("a retry after a success doubled %v; is the handler behind the Idempotent middleware?", again)
	}
	return counter.count(), nil
}

var errHeld = errors.New("the key stays held, since the check has no Reconcile function")

// try makes one run with a fault, and returns what went wrong.
func (k *checker) try(f *fault) error {
	k.run++
	var lastErr error
	got, err := k.changeOf(func() error {
		lastErr = k.attempt(f)
		if lastErr != nil {
			lastErr = k.retry()
		}
		return nil
	})
	if err != nil {
		return err
	}

	doubled, lost := got.compare(k.want)
	switch {
	case doubled != "":
		const hint = "A write must use the request's context with sqlstore.Join or sqlstore.Tx, and a call to another system must be a step."
		return fmt.Errorf("after %v, an effect was doubled: %s. %s", f, doubled, hint)
	case lastErr != nil && k.Reconcile == nil && k.held():
		return fmt.Errorf("after %v, %w", f, errHeld)
	case lastErr != nil:
		return fmt.Errorf("after %v, no retry succeeded: %w", f, lastErr)
	case lost != "":
		return fmt.Errorf("after %v, an effect was lost, though the answer was a success: %s. Does the handler ignore an error?", f, lost)
	}
	return nil
}

// retry does what a client and, if that is not enough, the reconciler would.
func (k *checker) retry() error {
	if err := k.endLeases(); err != nil {
		return err
	}
	err := k.attempt(nil)
	if err == nil || k.Reconcile == nil {
		return err
	}
	if err := k.endLeases(); err != nil {
		return err
	}
	p := k.start(nil)
	defer p.Pool.Close()
	if err := k.Reconcile(k.ctx, p); err != nil {
		return fmt.Errorf("reconciling: %w", err)
	}
	return k.attempt(nil)
}

// attempt starts the service, and gives it the present run's work. f can be nil.
func (k *checker) attempt(f *fault) (err error) {
	p := k.start(f)
	defer p.Pool.Close()
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("the handler panicked: %v", value)
		}
	}()
	key := fmt.Sprintf("%s-%d", k.id, k.run)

	if k.Effect != nil {
		f.arm()
		_, err := p.Store.Do(k.ctx, idempotent.Op{Key: idempotent.Key("oncetest", key)}, func(ctx context.Context) ([]byte, error) {
			return nil, k.Effect(ctx, p, k.run)
		})
		return err
	}
	handler := k.Handler(p)
	request := k.Request(k.run)
	response := httptest.NewRecorder()
	request.Header.Set("Idempotency-Key", key)
	f.arm()
	handler.ServeHTTP(response, request)
	if response.Code >= http.StatusBadRequest {
		return fmt.Errorf("the answer was %d %.200q", response.Code, response.Body)
	}
	return nil
}
