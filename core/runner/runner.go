// Package runner runs a service's background work with one call.
//
// A service that uses Belay has work to do between requests. Expired keys must be deleted and
// stuck ones reconciled. The outbox must be relayed, dead letters redelivered, and messages
// consumed. A [Runner] starts all of these, restarts with a growing pause any that stops, and
// says whether the instance is ready.
//
// When its context ends, a runner stops the parts in the order in which work flows through them,
// so that no part stops while an earlier one can still give it work:
//
//  1. It reports that the instance is not ready.
//  2. HTTP servers finish their requests.
//  3. The relay gets a moment to publish what those requests enqueued.
//  4. Consumers, redelivery and reconciling finish what they have begun.
//  5. The relay gets a moment more, and stops.
//
// Every instance of a service can run the same runner. The parts share their work through the
// database.
package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/belay/belay/core/internal/backoff"
	"github.com/belay/belay/core/sqlstore"
)

// Runner runs a service's background work, and can serve its HTTP too. It is safe for
// concurrent use.
type Runner struct {
	store      *sqlstore.Store
	log        *slog.Logger
	backoff    backoff.Policy
	interval   time.Duration
	drainDelay time.Duration
	drainLimit time.Duration

	servers     []*server
	reconcilers []func(context.Context) error
	workers     []*task // consumers and redelivery
	relays      []*task
	outboxes    []*sqlstore.Outbox

	phase atomic.Int32
}

// The phases of a runner.
const (
	idle int32 = iota
	starting
	running
	stopping
)

// New returns a runner that purges store's expired keys, and does whatever else opts ask for. If
// the service has no SQL store, store can be nil. New panics on a bad option.
func New(store *sqlstore.Store, opts ...Option) *Runner {
	r := &Runner{
		store:      store,
		backoff:    backoff.Policy{Base: 100 * time.Millisecond, Max: 30 * time.Second, Jitter: 0.5},
		interval:   time.Minute,
		drainLimit: 25 * time.Second,
	}
	for _, opt := range opts {
		opt(r)
	}
	return r
}

// Run does the work until ctx ends, and then drains it. It returns nil if all of it stopped in
// time, and the database can then be closed. A runner runs once.
//
// Background work that fails is logged and restarted. Only an HTTP server that cannot listen or
// serve makes Run drain early, and return that error.
func (r *Runner) Run(ctx context.Context) error {
	if !r.phase.CompareAndSwap(idle, starting) {
		return errors.New("runner: Run was called twice")
	}
	defer r.phase.Store(stopping)
	if err := listen(ctx, r.servers); err != nil {
		return err
	}

	// Each stage is stopped in its turn, and not by the end of ctx.
	life := context.WithoutCancel(ctx)
	relays := r.start(life, r.relays)
	workers := r.start(life, r.workers)
	if r.store != nil {
		workers.launch("purging and reconciling", r.reconcileAndPurge)
	}
	serverFailed := serve(r.servers)
	r.phase.Store(running)

	var failure error
	select {
	case <-ctx.Done():
	case failure = <-serverFailed:
	}
	r.phase.Store(stopping)
	if failure == nil {
		backoff.Sleep(life, r.drainDelay)
	}

	drain, cancel := context.WithTimeout(life, r.drainLimit)
	defer cancel()
	serversErr := shutDown(drain, r.servers)
	r.flush(drain)
	workersErr := workers.stop(drain)
	r.flush(drain)
	return errors.Join(failure, serversErr, workersErr, relays.stop(drain))
}

// flush waits until the outboxes are empty. It does not wait long: other instances may be filling
// them, the broker may be away, and what stays is published after the next start.
func (r *Runner) flush(ctx context.Context) {
	const patience, poll = 2 * time.Second, 20 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, outbox := range r.outboxes {
		for {
			backlog, err := outbox.Backlog(ctx)
			if err != nil || backlog.Messages == 0 || !backoff.Sleep(ctx, poll) {
				break
			}
		}
	}
}

// Ready returns nil while the runner is running and none of its consumers, relays and redeliveries
// has failed. One that was restarted counts as failed until it has run for two seconds.
//
// A failure to purge or to reconcile is only logged, since one bad record would otherwise take every
// instance out of service.
func (r *Runner) Ready() error {
	switch r.phase.Load() {
	case idle, starting:
		return errors.New("runner: not running yet")
	case stopping:
		return errors.New("runner: stopping")
	}
	var failed []error
	for _, tasks := range [][]*task{r.workers, r.relays} {
		for _, t := range tasks {
			if t.failing.Load() {
				failed = append(failed, fmt.Errorf("runner: %s has failed, and is being restarted", t.name))
			}
		}
	}
	return errors.Join(failed...)
}

// ServeHTTP answers a readiness probe with 200, or with 503 and the text of [Runner.Ready]'s error.
// That text names the parts that have failed. Their errors go only to the log.
func (r *Runner) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	if err := r.Ready(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ready") // It fails only if the prober has gone.
}
