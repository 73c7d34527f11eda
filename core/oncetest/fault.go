package oncetest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/belay/belay/core/internal/join"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/sqlstore"
)

type faultKind int

const (
	fails      faultKind = iota // The statement is not run.
	losesReply                  // The statement is run, and reported as failed.
	crashes                     // Neither the statement nor any later one is run.
)

var (
	errInjected = errors.New("oncetest: a fault was injected")
	errCrashed  = fmt.Errorf("oncetest: the process has crashed: %w", sqldb.ErrGone)
)

// fault makes one statement of a process fail.
type fault struct {
	at   int // which statement, counted from 0
	kind faultKind

	mu        sync.Mutex
	armed     bool // The service has started, so statements count.
	seen      int
	statement string // the one that was made to fail
}

func (f *fault) arm() {
	if f != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.armed = true
	}
}

func (f *fault) count() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.seen
}

// next returns the number of a statement that is about to run, and whether it counts.
func (f *fault) next(statement string) (number int, counts bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.armed {
		return 0, false
	}
	if f.seen == f.at {
		f.statement = statement
	}
	f.seen++
	return f.seen - 1, true
}

func (f *fault) around(statement string, run func() error) error {
	number, counts := f.next(statement)
	switch {
	case !counts, number < f.at:
		return run()
	case f.kind == crashes:
		return errCrashed
	case number > f.at:
		return run()
	case f.kind == losesReply:
		_ = run() // Whatever the reply was, it is lost.
	}
	// The store's own statements fail only with their connection. It would take any other error for
	// an answer about its transaction.
	if strings.Contains(statement, "belay") || strings.HasPrefix(statement, "COMMIT") {
		return fmt.Errorf("%w: %w", errInjected, join.ErrDropped)
	}
	return errInjected
}

func (f *fault) String() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	what := map[faultKind]string{fails: "a failure of", losesReply: "a lost reply to", crashes: "a crash before"}[f.kind]
	return fmt.Sprintf("%s statement %d, %.70q", what, f.at+1, strings.Join(strings.Fields(f.statement), " "))
}

// start returns a process whose every statement passes through f, which can be nil. A rollback always
// gets through, as the database rolls back for a process that has gone.
func (k *checker) start(f *fault) Process {
	connector := &join.Connector{DB: k.DB, Locate: func(context.Context) join.Place { return join.Place{} }}
	if f != nil {
		connector.Around = f.around
	}
	pool := sql.OpenDB(connector)
	pool.SetMaxOpenConns(k.DB.Stats().MaxOpenConnections)
	return Process{Store: sqlstore.New(pool, k.Dialect, k.Options...), Pool: pool}
}

// endLeases makes it so that the lease of a crashed process has run out.
func (k *checker) endLeases() error {
	_, err := k.DB.ExecContext(k.ctx, "UPDATE belay_idempotency SET lease_until = 0 WHERE state = 'pending'")
	if err == nil {
		_, err = k.DB.ExecContext(k.ctx, "DELETE FROM belay_leases")
	}
	return err
}

// held reports whether a key has come to be held since it was last called.
func (k *checker) held() bool {
	var now int
	err := k.DB.QueryRowContext(k.ctx, "SELECT COUNT(*) FROM belay_idempotency WHERE outcome_unknown").Scan(&now)
	more := err == nil && now > k.heldKeys
	k.heldKeys = now
	return more
}
