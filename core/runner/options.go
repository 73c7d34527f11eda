package runner

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/backoff"
	"github.com/belay/belay/core/sqlstore"
)

// Option configures [New]. An option that adds work can be given more than once.
type Option func(*Runner)

// WithServer serves HTTP, and shuts the server down before all else. If listener is nil, the runner
// listens on the server's Addr. If the server has a TLSConfig, it serves TLS.
func WithServer(s *http.Server, listener net.Listener) Option {
	return func(r *Runner) {
		require(s != nil, "WithServer: the server is nil")
		r.servers = append(r.servers, &server{Server: s, listener: listener})
	}
}

// WithReconcile calls [sqlstore.Store.Reconcile] before each purge.
func WithReconcile(resolve func(context.Context, sqlstore.Record) (sqlstore.Resolution, error), opts ...sqlstore.ReconcileOption) Option {
	return func(r *Runner) {
		require(r.store != nil && resolve != nil, "WithReconcile: the store or the resolve function is nil")
		r.reconcilers = append(r.reconcilers, func(ctx context.Context) error {
			_, err := r.store.Reconcile(ctx, resolve, opts...)
			return err
		})
	}
}

// WithRelay runs [sqlstore.Outbox.Relay].
func WithRelay(outbox *sqlstore.Outbox, publish func(context.Context, idempotent.Message) error) Option {
	return func(r *Runner) {
		require(outbox != nil && publish != nil, "WithRelay: the outbox or the publish function is nil")
		r.outboxes = append(r.outboxes, outbox)
		r.relays = append(r.relays, &task{name: "the relay", run: func(ctx context.Context) error {
			return outbox.Relay(ctx, publish)
		}})
	}
}

// WithRedelivery runs [sqlstore.DeadLetters.Redeliver].
func WithRedelivery(letters *sqlstore.DeadLetters, consumer *idempotent.Consumer) Option {
	return func(r *Runner) {
		require(letters != nil && consumer != nil, "WithRedelivery: the dead letters or the consumer is nil")
		r.workers = append(r.workers, &task{name: fmt.Sprintf("redelivery to %q", consumer.Name()), run: func(ctx context.Context) error {
			return letters.Redeliver(ctx, consumer)
		}})
	}
}

// WithConsumer runs consume, which calls kafka.Consume, nats.Consume or [idempotent.Consumer.Run]. It
// can be any function that works until its context ends. If it returns or panics sooner, it is called
// again. The name is for the log and for [Runner.Ready].
func WithConsumer(name string, consume func(context.Context) error) Option {
	return func(r *Runner) {
		require(name != "" && consume != nil, "WithConsumer: the name is empty, or the function is nil")
		r.workers = append(r.workers, &task{name: fmt.Sprintf("the consumer %q", name), run: consume})
	}
}

// WithInterval sets the pause between two rounds of reconciling and purging. The default is a minute.
// The first round begins at once.
func WithInterval(d time.Duration) Option {
	return func(r *Runner) {
		require(d > 0, "WithInterval: the interval is not positive")
		r.interval = d
	}
}

// WithBackoff sets the pauses before a part is restarted. By default they grow from 100 ms to 30 seconds.
func WithBackoff(b idempotent.Backoff) Option {
	return func(r *Runner) {
		require(b.Base > 0, "WithBackoff: Base is not positive")
		r.backoff = backoff.Policy(b)
	}
}

// WithDrainDelay keeps serving for d after the runner has stopped being ready, so that a load balancer
// has time to notice. The default is no delay.
func WithDrainDelay(d time.Duration) Option {
	return func(r *Runner) {
		require(d >= 0, "WithDrainDelay: the delay is negative")
		r.drainDelay = d
	}
}

// WithDrainTimeout limits the whole drain, after any delay. The default is 25 seconds, which is within
// the 30 that Kubernetes gives a pod. Past it, connections are closed, and [Runner.Run] returns an
// error that names what had not stopped.
func WithDrainTimeout(d time.Duration) Option {
	return func(r *Runner) {
		require(d > 0, "WithDrainTimeout: the time-out is not positive")
		r.drainLimit = d
	}
}

// WithLogger sets where failures are logged. The default is [slog.Default]. Records are redacted,
// by the logger's own redactor if it has one.
func WithLogger(log *slog.Logger) Option {
	return func(r *Runner) { r.log = log }
}

func require(ok bool, complaint string) {
	if !ok {
		panic("runner: " + complaint)
	}
}
