package dialect

import (
	"context"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/belay/belay/core/sqlstore/driver"
)

// SQLite is SQLite 3.24 or later.
var SQLite Dialect = sqlite{}

type sqlite struct{}

func (sqlite) Name() string { return "sqlite" }

func (sqlite) Traits() Traits { return Traits{SingleWriter: true, Prepare: true, Embedded: true} }

func (sqlite) Snippets(Names) Snippets {
	return Snippets{
		Isolation:     "SELECT 'level', 'serializable'",
		WriteCounters: "SELECT 'rows', total_changes()",
		HasStandby:    "FALSE",

		Tables:    "SELECT 'main', name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'",
		KeysTable: "sqlite_master WHERE name = 'belay_idempotency'",
		LaneIndex: "sqlite_master WHERE name = 'belay_outbox_lane'",
		// A SELECT would begin a read, and a transaction that has read cannot wait for the write lock.
		OutboxIdentity: "PRAGMA database_list",

		IndexHint:        " INDEXED BY %s",
		SeqHint:          " NOT INDEXED",
		LettersInState:   lettersInState,
		DeleteOutboxRows: deleteOutboxRows,
	}
}

func (sqlite) Now() string {
	return "CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER)"
}

func (sqlite) Placeholder(int) string { return "?" }

func (sqlite) Quote(name string) string { return Postgres.Quote(name) }

// NameValue is text, since a row written by hand would be, and no text equals a blob.
func (sqlite) NameValue(name string) any { return name }

func (sqlite) IfNew() string { return Postgres.IfNew() }

func (sqlite) OrUpdate(key, column string) string { return Postgres.OrUpdate(key, column) }

func (sqlite) DeleteByKey(table string) string { return "DELETE FROM " + table }

func (sqlite) LockSchema(ctx context.Context, conn driver.Executor) (string, error) {
	_, err := conn.Exec(ctx, "BEGIN IMMEDIATE")
	return "COMMIT", err
}

func (s sqlite) InsertClaim(values string, _ bool) string {
	return "VALUES (" + values + ")" + s.IfNew()
}

func (sqlite) RowOrigin() string { return "0, 0" }

func (sqlite) Locate(context.Context, driver.Executor, *Binder) (Place, error) { return Place{}, nil }

func (sqlite) Overdue(context.Context, driver.Conn, *Binder, []byte) ([]int64, error) {
	return nil, nil
}

func (sqlite) Terminate(context.Context, driver.Executor, int64) (bool, error) { return false, nil }

func (sqlite) Horizon(context.Context, driver.Executor) (int64, error) { return 0, nil }

func (sqlite) MarkQueries() []string { return []string{takeWriteLock} }

// takeWriteLock writes nothing.
const takeWriteLock = "UPDATE belay_leases SET lease_until = 0 WHERE 0"

func (sqlite) NewMark(m Marking) Mark {
	mark := &sqliteMark{binder: m.Binder, hooks: hooksOf(m.DriverConn)}
	mark.hooks.state.Store(watching)
	return mark
}

// sqliteMark is a savepoint, and the connection's commit and rollback hooks.
//
// SQLite rolls a transaction back when a write is interrupted, and each later statement then
// commits by itself. No SQL can prevent that, but a commit hook can. With a driver that has no
// hooks the savepoint is all there is, and a rollback holds the key as a commit would.
type sqliteMark struct {
	savepointMark
	binder *Binder
	hooks  *sqliteHooks
}

// Set first takes the write lock. Otherwise an effect that reads and then writes would fail if
// anyone wrote in between.
func (m *sqliteMark) Set() []driver.Statement {
	return []driver.Statement{plain(m.binder.Bind(takeWriteLock)), plain(setSavepoint)}
}

func (m *sqliteMark) Inspect(ctx context.Context, tx driver.Executor) TxState {
	if m.released {
		return Uncommitted // What the hooks have seen since is the store's own COMMIT.
	}
	switch m.hooks.state.Load() {
	case committed:
		return Ended
	case rolledBack:
		return Uncommitted
	}
	return m.savepointMark.Inspect(ctx, tx)
}

func (m *sqliteMark) BeforeCommit(place Place, fence Fence, used bool) []Step {
	steps := m.savepointMark.BeforeCommit(place, fence, used)
	checkSavepoint := steps[0].Interpret
	steps[0].Interpret = func(affected int64, err error) error {
		err = checkSavepoint(affected, err)
		if err == nil {
			m.hooks.state.Store(idle) // The store's own COMMIT comes next, perhaps more than once.
		}
		return err
	}
	return steps
}

func (m *sqliteMark) Clear(context.Context, driver.Executor) error {
	m.hooks.state.Store(idle)
	return nil
}

// sqliteHooks follows the transactions of one connection.
type sqliteHooks struct {
	state atomic.Int32
	conn  any // It keeps the connection's address from being reused while this is in allHooks.
}

// The states of [sqliteHooks].
const (
	idle       int32 = iota // The connection is not an effect's.
	watching                // The effect's transaction is open.
	committed               // It has been committed.
	rolledBack              // It has been rolled back.
)

// onCommit returns 1 to turn the commit into a rollback.
func (h *sqliteHooks) onCommit() int {
	if h.state.CompareAndSwap(watching, committed) || h.state.Load() == idle {
		return 0
	}
	return 1
}

func (h *sqliteHooks) onRollback() { h.state.CompareAndSwap(watching, rolledBack) }

// allHooks has a weak.Pointer[sqliteHooks] for the address of each connection. Hooks are
// registered only once, since mattn/go-sqlite3 keeps each until the connection closes.
var allHooks sync.Map

// hooksOf returns the hooks of a connection. If its driver has none, they see nothing.
//
// mattn/go-sqlite3 and modernc.org/sqlite have the same two methods, with function types of
// their own, so only reflection can call them without importing the drivers.
func hooksOf(driverConn any) *sqliteHooks {
	conn := reflect.ValueOf(driverConn)
	if conn.Kind() != reflect.Pointer {
		return new(sqliteHooks)
	}
	if known, ok := allHooks.Load(conn.Pointer()); ok {
		if hooks := known.(weak.Pointer[sqliteHooks]).Value(); hooks != nil {
			return hooks
		}
	}
	hooks := &sqliteHooks{conn: driverConn}
	registerCommit, commitHook := hookFor(conn.MethodByName("RegisterCommitHook"), hooks.onCommit, func() int32 { return int32(hooks.onCommit()) })
	registerRollback, rollbackHook := hookFor(conn.MethodByName("RegisterRollbackHook"), hooks.onRollback)
	if !commitHook.IsValid() || !rollbackHook.IsValid() {
		return hooks
	}
	registerCommit.Call([]reflect.Value{commitHook})
	registerRollback.Call([]reflect.Value{rollbackHook})

	address, pointer := conn.Pointer(), weak.Make(hooks)
	allHooks.Store(address, pointer)
	runtime.AddCleanup(hooks, func(address uintptr) { allHooks.CompareAndDelete(address, pointer) }, address)
	return hooks
}

// hookFor returns register, and the first of the functions that it accepts, if any.
func hookFor(register reflect.Value, functions ...any) (_, hook reflect.Value) {
	if !register.IsValid() || register.Type().NumIn() != 1 {
		return register, reflect.Value{}
	}
	for _, function := range functions {
		if hook := reflect.ValueOf(function); hook.Type().AssignableTo(register.Type().In(0)) {
			return register, hook
		}
	}
	return register, reflect.Value{}
}
