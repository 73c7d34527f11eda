package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/belay/belay/core/internal/backoff"
	"github.com/belay/belay/core/internal/safelog"
)

const (
	// readyAfter is how long a restarted task must run to count as working.
	readyAfter = 2 * time.Second
	// resetBackoffAfter is how long a task must run for its earlier failures not to lengthen its next pause.
	resetBackoffAfter = time.Minute
	// reconcileLimit keeps a reconciler that hangs from stopping the purges for ever.
	reconcileLimit = 10 * time.Minute
)

// task is work that is meant to run until its context ends.
type task struct {
	name    string
	run     func(context.Context) error
	failing atomic.Bool
}

// supervise runs t again and again, until ctx ends.
func (r *Runner) supervise(ctx context.Context, t *task) {
	for failures := 1; ; failures++ {
		began := time.Now()
		recovered := make(chan struct{})
		markRecovered := time.AfterFunc(readyAfter, func() {
			t.failing.Store(false)
			close(recovered)
		})
		err := recoverPanic(ctx, t.run)
		if !markRecovered.Stop() {
			<-recovered
		}
		if ctx.Err() != nil {
			return
		}

		t.failing.Store(true)
		if time.Since(began) > resetBackoffAfter {
			failures = 1
		}
		pause := r.backoff.Delay(failures)
		r.logFailure(ctx, t.name, cmp.Or(err, errReturned), slog.Duration("restart_in", pause))
		if !backoff.Sleep(ctx, pause) {
			return
		}
	}
}

var errReturned = errors.New("it returned before its context ended")

// reconcileAndPurge reconciles and purges until ctx ends. It purges second, so that a stuck key that has just
// expired is seen by the reconciler once more.
func (r *Runner) reconcileAndPurge(ctx context.Context) {
	// The jitter keeps instances that started together from working at the same moment.
	pause := backoff.Policy{Base: r.interval, Max: r.interval, Jitter: 0.1}
	for {
		for _, reconcile := range r.reconcilers {
			limited, cancel := context.WithTimeout(ctx, reconcileLimit)
			err := recoverPanic(limited, reconcile)
			cancel()
			if err != nil && ctx.Err() == nil {
				r.logFailure(ctx, "reconciling", err)
			}
		}
		_, err := r.store.Purge(ctx)
		if err != nil && ctx.Err() == nil {
			r.logFailure(ctx, "purging", err)
		}
		if !pause.Wait(ctx, 1) {
			return
		}
	}
}

func (r *Runner) logFailure(ctx context.Context, name string, err error, more ...slog.Attr) {
	attrs := []slog.Attr{slog.String("task", name), slog.Any("error", err)}
	safelog.Logger(r.log).LogAttrs(ctx, slog.LevelError, "runner: background work failed", append(attrs, more...)...)
}

// recoverPanic turns a panic into an error.
func recoverPanic(ctx context.Context, run func(context.Context) error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
		}
	}()
	return run(ctx)
}

// stage is goroutines that are stopped together.
type stage struct {
	ctx     context.Context
	cancel  context.CancelFunc
	members []member
}

type member struct {
	name string
	done chan struct{}
}

func (r *Runner) start(ctx context.Context, tasks []*task) *stage {
	s := new(stage)
	s.ctx, s.cancel = context.WithCancel(ctx)
	for _, t := range tasks {
		s.launch(t.name, func(ctx context.Context) { r.supervise(ctx, t) })
	}
	return s
}

func (s *stage) launch(name string, run func(context.Context)) {
	m := member{name: name, done: make(chan struct{})}
	s.members = append(s.members, m)
	go func() {
		defer close(m.done)
		run(s.ctx)
	}()
}

// stop cancels the stage and waits for it, until drain ends. If an earlier stage has used all the time,
// this one still gets a moment.
func (s *stage) stop(drain context.Context) error {
	const moment = 250 * time.Millisecond
	s.cancel()
	deadline, _ := drain.Deadline()
	wait, cancel := context.WithTimeout(context.Background(), max(time.Until(deadline), moment))
	defer cancel()

	var late []error
	for _, m := range s.members {
		select {
		case <-m.done:
		case <-wait.Done():
		}
		select {
		case <-m.done:
		default:
			late = append(late, fmt.Errorf("runner: %s did not stop in time", m.name))
		}
	}
	return errors.Join(late...)
}
