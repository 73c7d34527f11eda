package sqlstore

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/belay/belay/core/internal/relay"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/sqlstore/driver"
)

// An announcement tells the active relay to look at the outbox now. It is only a hint: the
// relay finds every message without it, within its interval.
//
// An announcement carries a count of expected rows. That is zero for rows that have been
// committed. For rows in a transaction of the caller's own, whose commit the store cannot
// see, it is their number, and the relay watches for them.

// localRelays maps the scheduler of each active relay in this process to its outbox. It is
// global, because a program can enqueue through one Outbox or pool, and relay through another.
var localRelays sync.Map

// wakeChannel is the PostgreSQL channel that carries announcements between processes.
const wakeChannel = "belay_outbox"

// wakeOnCommits passes announcements to s, until stop is called.
func (o *Outbox) wakeOnCommits(ctx context.Context, s *relay.Scheduler) (stop func()) {
	localRelays.Store(s, o)
	ctx, cancel := context.WithCancel(ctx)
	var listening sync.WaitGroup
	if listener, ok := o.db.Pool.(driver.Listener); ok {
		listening.Go(func() { o.listen(ctx, listener, s) })
	}
	return func() {
		localRelays.Delete(s)
		cancel()
		listening.Wait()
	}
}

func (o *Outbox) listen(ctx context.Context, listener driver.Listener, s *relay.Scheduler) {
	for failures := 1; ; failures++ {
		err := listener.Listen(ctx, o.db.Rename(wakeChannel), func(payload string) {
			failures = 1
			expected, _ := strconv.Atoi(payload) // Any other payload is a plain wake-up.
			wake(s, expected)
		})
		if errors.Is(err, errors.ErrUnsupported) {
			o.log.write(ctx, slog.LevelInfo, "sqlstore: the relay will find other processes' messages by polling", "reason", err)
			return
		}
		// If the database is away, the relay's own steps report it.
		if !failureBackoff.Wait(ctx, failures) {
			return
		}
	}
}

func wake(s *relay.Scheduler, expected int) {
	if expected > 0 {
		s.Expect(expected)
	} else {
		s.Wake()
	}
}

// announce wakes the active relay, in this process or if possible in another.
func (o *Outbox) announce(expected int) {
	reached := false
	localRelays.Range(func(s, outbox any) bool {
		same, certain := o.identity.matches(&outbox.(*Outbox).identity)
		if same || !certain {
			wake(s.(*relay.Scheduler), expected)
		}
		reached = reached || same
		return true
	})
	if _, canNotify := o.db.Pool.(driver.Listener); canNotify && !reached {
		o.notifier.notify(o.db, expected)
	}
}

// notifyPause is the shortest time between two notifications from one outbox.
const notifyPause = time.Millisecond

// notifier sends announcements to other processes, and merges those that come together.
//
// It never sends one inside the transaction that enqueued. PostgreSQL commits transactions
// that have run NOTIFY one at a time, which would limit the throughput of the whole server.
type notifier struct {
	mu       sync.Mutex
	sending  bool // whether its goroutine is running
	pending  bool
	expected int
}

func (n *notifier) notify(db *sqldb.DB, expected int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.pending = true
	n.expected += expected
	if !n.sending {
		n.sending = true
		go n.send(db)
	}
}

func (n *notifier) send(db *sqldb.DB) {
	for {
		expected, pending := n.take()
		if !pending {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), db.Timeout)
		_, _ = db.Pool.Exec(ctx, db.Bind("SELECT pg_notify(?, ?)"), db.Rename(wakeChannel), strconv.Itoa(expected)) // It is only a hint.
		cancel()
		time.Sleep(notifyPause)
	}
}

// take returns the announcement to send. If there is none, the goroutine must end.
func (n *notifier) take() (expected int, pending bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	expected, pending = n.expected, n.pending
	n.expected, n.pending, n.sending = 0, false, pending
	return expected, pending
}
