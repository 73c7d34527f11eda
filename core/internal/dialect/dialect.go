// Package dialect holds what differs between the databases that sqlstore supports. Each
// database has one file, which implements [Dialect].
//
// The rest of the code writes one portable form of SQL, which a [Binder] turns into the
// database's own. What cannot be portable comes from a method of the Dialect, or from its
// [Snippets]. No other package asks which database it has: it asks for one of the [Traits].
package dialect

import (
	"context"
	"strings"

	"github.com/belay/belay/core/sqlstore/driver"
)

// Dialect is one kind of database. Its SQL is in the portable form of [Binder.Bind].
type Dialect interface {
	// Name is the value of the public sqlstore.Dialect, and the folder of the migrations.
	Name() string
	// Traits describes the database's behaviour.
	Traits() Traits
	// Snippets returns the SQL that has no portable form, for tables with those names.
	Snippets(Names) Snippets

	// Now is an expression for the database's time, in milliseconds since 1970. It depends
	// neither on the session's time zone nor on when the transaction began.
	Now() string
	// Placeholder is the parameter at a position, counted from 1.
	Placeholder(position int) string
	// Quote makes a name into an identifier.
	Quote(name string) string
	// NameValue returns the argument for a column that holds a name, such as a tenant's,
	// and compares it byte for byte.
	NameValue(name string) any

	// IfNew ends an INSERT, so that it affects no row if its key is taken. If it is empty,
	// the caller gets a unique violation instead.
	IfNew() string
	// OrUpdate ends an INSERT, so that it sets column if the value of key is taken.
	OrUpdate(key, column string) string
	// DeleteByKey begins a DELETE whose WHERE clause lists primary keys.
	DeleteByKey(table string) string

	// LockSchema keeps other instances from migrating, on a connection that has no
	// transaction. It returns the statement that commits the work and lets them in.
	LockSchema(ctx context.Context, conn driver.Executor) (unlock string, err error)

	// InsertClaim ends the INSERT of a key's row, which has those values. It does as IfNew
	// does. If inTx is true, its last parameters are those of [Mark.ClaimArgs].
	InsertClaim(values string, inTx bool) string
	// RowOrigin is two more columns for a SELECT of a key's row: the [Place].Table, and the
	// ID of the transaction that wrote the row if a standby has to confirm it, or else 0.
	RowOrigin() string

	// Locate describes the session of x.
	Locate(ctx context.Context, x driver.Executor, b *Binder) (Place, error)
	// MarkQueries are the statements of a mark that are worth preparing.
	MarkQueries() []string
	// NewMark returns the mark for a transaction that is about to begin.
	NewMark(Marking) Mark

	// Overdue returns the tokens of open transactions, of any instance, whose first lease
	// has run out. It includes the one that has locked key, unless key is nil.
	Overdue(ctx context.Context, conn driver.Conn, b *Binder, key []byte) ([]int64, error)
	// Terminate ends the session in which the transaction with that token is open, and
	// reports whether there was one.
	Terminate(ctx context.Context, x driver.Executor, token int64) (bool, error)
	// Horizon returns the lowest ID of a transaction that has not ended. It returns 0 if the
	// database never shows a commit that a standby has still to confirm.
	Horizon(ctx context.Context, x driver.Executor) (int64, error)
}

// Traits are the facts about a database that change how the store works with it.
type Traits struct {
	// SingleWriter means that a transaction which writes locks the whole database.
	SingleWriter bool
	// Prepare means that the store should prepare the statements that it runs most.
	Prepare bool
	// Schemas means that tables can be qualified with the name of a schema.
	Schemas bool
	// SearchPath means that a session or a transaction can change which table a name stands
	// for. [Dialect.InsertClaim] then returns one row, with the [Place].Table that it used.
	SearchPath bool
	// ReuseTokens means that the marks of transactions should have few distinct tokens.
	ReuseTokens bool
	// ShowsUnconfirmed means that a commit can be visible before a standby has confirmed it.
	ShowsUnconfirmed bool
	// Embedded means that a connection is not a server's session. It may hold the only copy
	// of a database in memory, and no other connection can end it.
	Embedded bool
	// ErrorsAbort means that a statement which fails spoils the rest of its transaction.
	ErrorsAbort bool
	// Arrays means that a statement can take many rows in a fixed number of parameters.
	Arrays bool
	// IndexBuild is how to build an index on a table that is in use.
	IndexBuild IndexBuild
}

// IndexBuild is a way to build an index.
type IndexBuild int

const (
	// BuildBlocking makes writers wait.
	BuildBlocking IndexBuild = iota
	// BuildOnline needs the table to itself only for a moment at each end.
	BuildOnline
	// BuildConcurrently blocks no writer, and cannot run in a transaction.
	BuildConcurrently
)

// Snippets are statements and parts of statements. Each is empty where a database needs none.
type Snippets struct {
	// Isolation selects any text, and then the level of a transaction that was begun with the default.
	Isolation string
	// LimitLockWait is a format, which takes milliseconds. It limits a transaction's waits for a
	// lock, where the database has no such limit by default.
	LimitLockWait string
	// WriteCounters selects names and numbers, of which one grows whenever the session writes.
	WriteCounters string
	// HasStandby is true if a row can be visible before a synchronous standby has it.
	HasStandby string

	// Tables selects the schema and the name of each table that a service can have made.
	Tables string
	// KeysTable and LaneIndex are each a table of the catalogue with a WHERE clause. The first has a
	// row if the table of keys exists, and the second if the outbox's index of lanes can be used.
	KeysTable, LaneIndex string
	// OutboxIdentity has the same result in two sessions if the outbox is the same table in both.
	// Its columns are a number, a name and a text, and only the row with the name "main" counts.
	OutboxIdentity string

	// PlanByIndex begins a transaction whose statements must use their indexes.
	PlanByIndex string
	// IndexHint is a format, which takes the name of an index. It follows a table's name, and makes
	// the statement use that index. SeqHint does so for a primary key that is a number, and KeyHint
	// for that of the table of keys.
	IndexHint, SeqHint, KeyHint string
	// LettersInState is a format, which takes a state. It is the condition and the order with which
	// an index yields the oldest dead letters in that state.
	LettersInState string
	// DeleteOutboxRows returns the statement that deletes n rows by their numbers.
	DeleteOutboxRows func(n int) string
}

// Placeholders returns a list of n parameters, in brackets.
func Placeholders(n int) string { return "(?" + strings.Repeat(", ?", n-1) + ")" }

const lettersInState = "state = '%[1]s' ORDER BY seq"

func deleteOutboxRows(n int) string {
	return "DELETE FROM belay_outbox WHERE seq IN " + Placeholders(n)
}

// Named returns the dialect with a name, or nil.
func Named(name string) Dialect {
	for _, d := range []Dialect{Postgres, MySQL, SQLite} {
		if d.Name() == name {
			return d
		}
	}
	return nil
}

// Place is what the store learns about a pool's sessions, before an effect can change it.
type Place struct {
	// Table identifies the table of keys, and Schema is where it is. They are set only
	// where the database has a search path.
	Table  int64
	Schema string
	// HasStandby means that a commit had to wait for a synchronous standby at the time.
	HasStandby bool

	role, application string // PostgreSQL's settings
	readOnly          string // the name of MySQL's variable
}

// scanOne reads the only row of a query into dest. If there is no row, dest is unchanged.
func scanOne(ctx context.Context, x driver.Executor, query string, args []any, dest ...any) error {
	return x.Query(ctx, func(r driver.Row) error { return r.Scan(dest...) }, query, args...)
}
