package dialect

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/belay/belay/core/internal/sqlerr"
	"github.com/belay/belay/core/sqlstore/driver"
)

// Postgres is PostgreSQL.
var Postgres Dialect = postgres{}

type postgres struct{}

func (postgres) Name() string { return "postgres" }

// Traits leaves prepared statements to the driver. pgx keeps them by itself, unless it has
// been told not to because of a pooler.
func (postgres) Traits() Traits {
	return Traits{
		Schemas: true, SearchPath: true, ReuseTokens: true, ShowsUnconfirmed: true,
		ErrorsAbort: true, Arrays: true, IndexBuild: BuildConcurrently,
	}
}

func (postgres) Snippets(Names) Snippets {
	return Snippets{
		Isolation:     "SELECT 'level', current_setting('transaction_isolation')",
		LimitLockWait: "SET LOCAL lock_timeout = %d",
		WriteCounters: "SELECT 'rows', CAST(COALESCE(SUM(n_tup_ins + n_tup_upd + n_tup_del), 0) AS bigint) FROM pg_catalog.pg_stat_xact_user_tables",
		HasStandby:    hasStandby,

		Tables: `SELECT table_schema, table_name FROM information_schema.tables
			WHERE table_type = 'BASE TABLE' AND table_schema NOT IN ('pg_catalog', 'information_schema')`,
		KeysTable: "pg_class WHERE oid = to_regclass('belay_idempotency')",
		LaneIndex: "pg_index WHERE indexrelid = to_regclass('belay_outbox_lane') AND indisvalid",
		OutboxIdentity: `SELECT 0, 'main', concat(current_database(), ' of cluster ', system_identifier,
			', with table ', CAST(to_regclass('belay_outbox') AS oid)) FROM pg_control_system()`,

		PlanByIndex: "SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), " +
			"set_config('enable_sort', 'off', true), set_config('jit', 'off', true)",
		// With a range of states, only one index gives the order.
		LettersInState:   "state BETWEEN '%[1]s' AND '%[1]s' ORDER BY state, seq",
		DeleteOutboxRows: deleteOutboxRows,
	}
}

func (postgres) Now() string {
	return "CAST(floor(date_part('epoch', statement_timestamp()) * 1000) AS bigint)"
}

func (postgres) Placeholder(position int) string { return "$" + strconv.Itoa(position) }

func (postgres) Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func (postgres) NameValue(name string) any { return []byte(name) }

func (postgres) IfNew() string { return " ON CONFLICT DO NOTHING" }

func (postgres) OrUpdate(key, column string) string {
	return " ON CONFLICT (" + key + ") DO UPDATE SET " + column + " = excluded." + column
}

func (postgres) DeleteByKey(table string) string { return "DELETE FROM " + table }

func (postgres) LockSchema(ctx context.Context, conn driver.Executor) (string, error) {
	// At a higher level, what the last holder of the lock did would stay hidden.
	if _, err := conn.Exec(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED"); err != nil {
		return "", err
	}
	_, err := conn.Exec(ctx, "SELECT pg_advisory_xact_lock(422608396665)") // "belay" in ASCII
	return "COMMIT", err
}

// postgresTable is the [Place].Table, by the session's search path. The server looks it up once,
// when it prepares the statement.
const postgresTable = "CAST(CAST(regclass 'belay_idempotency' AS oid) AS bigint)"

// hasStandby is true while commits wait for a synchronous standby.
const hasStandby = "current_setting('synchronous_standby_names') <> ''"

// InsertClaim, in a transaction, also locks the key and sets the mark. That saves a round trip.
func (p postgres) InsertClaim(values string, inTx bool) string {
	source := "VALUES (" + values + ")"
	if inTx {
		source = "SELECT " + values + ` FROM (SELECT pg_advisory_xact_lock(?), set_config('belay.tx', 'open', true),
			set_config('application_name', left(current_setting('application_name'), 17) || ' belay:' || ` + postgresTable + ` || CAST(? AS text), true)) AS mark`
	}
	return source + p.IfNew() + " RETURNING " + postgresTable
}

func (postgres) RowOrigin() string {
	return postgresTable + ", CASE WHEN " + hasStandby + " THEN CAST(CAST(xmin AS text) AS bigint) ELSE 0 END"
}

func (postgres) Locate(ctx context.Context, x driver.Executor, b *Binder) (Place, error) {
	const query = `SELECT CAST(c.oid AS bigint), CAST(n.nspname AS text), current_setting('role'), current_setting('application_name'), ` + hasStandby + `
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass('belay_idempotency')`
	var p Place
	err := scanOne(ctx, x, b.Bind(query), nil, &p.Table, &p.Schema, &p.role, &p.application, &p.HasStandby)
	p.application = serviceName(p.application)
	return p, err
}

// serviceName returns the part of an application_name that goes before the tag.
func serviceName(application string) string {
	name, _, _ := strings.Cut(application, " belay:")
	return notInTag.ReplaceAllString(name[:min(len(name), 17)], "_")
}

// ShowsEnded reports whether the last things that PostgreSQL told a client show that the marked
// transaction had ended. The server sends the transaction's status after every statement, and
// application_name whenever that changes, so they are known even after the connection is lost.
func (p Place) ShowsEnded(status byte, application string) bool {
	const idle, inTransaction = 'I', 'T'
	hasOwnNameAgain := !postgresTag.MatchString(application) && serviceName(application) == p.application
	return status == idle || status == inTransaction && hasOwnNameAgain
}

var (
	// postgresTag ends the application_name of a marked transaction. It has the table, the
	// token and the lease in milliseconds, and leaves 17 of the 63 bytes to the service's name.
	postgresTag = regexp.MustCompile(` belay:(\d+):(\d+):(\d+)$`)
	// notInTag is what could not stand in a literal as it is.
	notInTag = regexp.MustCompile(`[^\w .:/@-]`)
)

func (postgres) MarkQueries() []string { return nil }

func (postgres) NewMark(m Marking) Mark { return &postgresMark{Marking: m} }

// postgresMark is two settings that last as long as the transaction. belay.tx is the mark
// itself, and application_name shows the transaction to other sessions. PostgreSQL never rolls
// a transaction back and goes on. So if the mark is gone, the effect ended the transaction, and
// even after a ROLLBACK its later statements have committed.
//
// The transaction's ID would be a simpler mark, but only a query can read it. After a query,
// the effect's first statement could no longer be SET TRANSACTION. So the mark is made with SET.
// pg_stat_statements keeps an entry for each distinct SET, which is why tokens are reused.
//
// A statement that fails aborts the transaction, and takes both settings away. Two more things
// then tell whether the aborted transaction is still the marked one:
//
//   - The marked transaction is DEFERRABLE, which has no effect on one that can write. It inherits
//     that from an empty transaction, through COMMIT AND CHAIN, and what a transaction has
//     inherited outlasts an abort. A transaction that the effect began with BEGIN lacks it.
//   - A transaction that the effect began with COMMIT AND CHAIN has it too. But that commit also
//     keeps a value of belay.tx that was set for the session, and that the local value had hidden.
//
// Neither depends on a session between transactions, so both work behind a pooler. A transaction
// that claims its key needs neither, because the key's row shows whether it was committed.
type postgresMark struct {
	Marking
	cleared bool // whether BeforeCommit has found the mark, and removed it
}

func (m *postgresMark) tagEnd() string {
	return ":" + strconv.FormatInt(m.Token, 10) + ":" + strconv.FormatInt(m.Lease.Milliseconds(), 10)
}

// committed is the session's own value of belay.tx, which the local one hides. It outlasts
// the transaction only if that is committed. BeforeCommit empties it before the store's own COMMIT.
func (m *postgresMark) committed() string { return "committed " + strconv.FormatInt(m.Token, 10) }

func (m *postgresMark) Set() []driver.Statement {
	if m.Claims {
		return nil
	}
	tag := m.Place.application + " belay:" + strconv.FormatInt(m.Place.Table, 10) + m.tagEnd()
	return []driver.Statement{plain("SET TRANSACTION DEFERRABLE; COMMIT AND CHAIN; SET belay.tx = '" + m.committed() +
		"'; SET LOCAL belay.tx = 'open'; SET LOCAL application_name = '" + tag + "'")}
}

func (m *postgresMark) ClaimArgs(lock int64) []any { return []any{lock, m.tagEnd()} }

// Checkpoint is empty, because a savepoint would cost every effect a round trip and a
// subtransaction. The claim takes an advisory lock, which Undo carries into a new transaction.
func (*postgresMark) Checkpoint() string { return "" }

// Undo is one message, so that the session's lock never outlives it, even behind a pooler.
func (*postgresMark) Undo(lock int64) Step {
	const restart = "; SELECT pg_advisory_lock(%[1]d); ROLLBACK AND CHAIN; SELECT pg_advisory_xact_lock(%[1]d), pg_advisory_unlock(%[1]d)"
	return Step{plain(requireMark + fmt.Sprintf(restart, lock)), raises(ErrEnded)}
}

// These statements fail when their condition does not hold, by casting a message to a number.
// A COMMIT that was sent together with them is then not carried out.
const (
	requireMark = `SELECT CAST(CASE WHEN current_setting('belay.tx', true) = 'open' THEN '1'
		ELSE 'belay: the effect ended its transaction' END AS integer)`
	clearMark = ", set_config('belay.tx', '', false)"

	// The effect's role may have no right to Belay's table, so the fence runs under the pool's.
	// The effect gets its role back afterwards, for the triggers that run at COMMIT.
	takePoolRole = `, CASE WHEN current_setting('role') <> $1
		THEN set_config('belay.role', current_setting('role'), true) || set_config('role', $1, true) END`
	restoreRole = `CASE WHEN current_setting('belay.role', true) <> '' THEN set_config('role', current_setting('belay.role'), true) END`

	requireRows = `WITH fenced AS (%s RETURNING 1) SELECT CAST(CASE WHEN count(*) = %d THEN '1'
		ELSE 'belay: the key has passed to another holder' END AS integer), ` + restoreRole + " FROM fenced"
)

// raises interprets a statement that fails on purpose to mean meaning.
func raises(meaning error) func(int64, error) error {
	return func(_ int64, err error) error {
		if sqlerr.Is(err, sqlerr.BadCast) {
			return meaning
		}
		return err
	}
}

func (*postgresMark) Check() Step { return Step{plain(requireMark), raises(ErrEnded)} }

func (m *postgresMark) BeforeCommit(place Place, fence Fence, _ bool) []Step {
	if fence.Query == "" {
		return []Step{{plain(requireMark + clearMark), raises(ErrEnded)}}
	}
	statement := driver.Statement{Query: requireMark + clearMark + takePoolRole, Args: []any{place.role}}
	check := Step{statement, func(affected int64, err error) error {
		m.cleared = err == nil
		return raises(ErrEnded)(affected, err)
	}}
	if !m.Pipelined {
		fence.Query += " RETURNING " + restoreRole
		return []Step{check, fence.step()}
	}
	fence.Query = fmt.Sprintf(requireRows, fence.Query, fence.Rows)
	return []Step{check, {fence.Statement, raises(ErrFenced)}}
}

func (m *postgresMark) Inspect(ctx context.Context, tx driver.Executor) TxState {
	if m.cleared {
		return Uncommitted
	}
	const query = "SELECT COALESCE(current_setting('belay.tx', true), ''), current_setting('transaction_deferrable') = 'on'"
	var mark string
	var deferrable bool
	err := scanOne(ctx, tx, query, nil, &mark, &deferrable)
	switch {
	case err == nil && mark == "open":
		return Uncommitted
	case err == nil:
		return Ended
	case !sqlerr.Is(err, sqlerr.Aborted):
		return Unreachable
	case m.Claims:
		return Unknown
	}

	// An aborted transaction answers no query. AND CHAIN begins one that does, with the same
	// modes, and keeps a pooler from giving the session away.
	if _, err := tx.Exec(ctx, "ROLLBACK AND CHAIN"); err != nil {
		return Unknown
	}
	if err := scanOne(ctx, tx, query, nil, &mark, &deferrable); err != nil {
		return Unknown
	}
	if !deferrable || mark == m.committed() {
		return Ended
	}
	return Uncommitted
}

func (*postgresMark) Witness() driver.Statement { return driver.Statement{} }

func (*postgresMark) Clear(context.Context, driver.Executor) error { return nil }

// markedSessions leaves out a session that has committed and waits for a standby. To end it
// would only make its commit visible.
const markedSessions = ` FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE '% belay:%'
	AND xact_start IS NOT NULL AND wait_event IS DISTINCT FROM 'SyncRep'`

func (postgres) Overdue(ctx context.Context, conn driver.Conn, b *Binder, _ []byte) (tokens []int64, err error) {
	const query = "SELECT application_name, CAST(date_part('epoch', statement_timestamp() - xact_start) * 1000 AS bigint), " +
		postgresTable + markedSessions
	err = conn.Query(ctx, func(r driver.Row) error {
		var name string
		var age, table int64
		if err := r.Scan(&name, &age, &table); err != nil {
			return err
		}
		// A transaction of a store with other tables has its lease in those.
		tag := postgresTag.FindStringSubmatch(name)
		if tag == nil || tag[1] != strconv.FormatInt(table, 10) {
			return nil
		}
		token, tokenErr := strconv.ParseInt(tag[2], 10, 64)
		lease, leaseErr := strconv.ParseInt(tag[3], 10, 64)
		if tokenErr == nil && leaseErr == nil && lease > 0 && age > lease {
			tokens = append(tokens, token)
		}
		return nil
	}, b.Bind(query))
	return tokens, err
}

func (postgres) Terminate(ctx context.Context, x driver.Executor, token int64) (found bool, err error) {
	const query = "SELECT pg_terminate_backend(pid)" + markedSessions + " AND application_name LIKE $1"
	err = scanOne(ctx, x, query, []any{fmt.Sprintf("%% belay:%%:%d:%%", token)}, &found)
	return found, err
}

// Horizon is not 0 with synchronous replication. A commit that waits for a standby is already
// durable on the primary, and becomes visible there if the wait is cancelled.
func (postgres) Horizon(ctx context.Context, x driver.Executor) (horizon int64, err error) {
	const query = "SELECT txid_snapshot_xmin(txid_current_snapshot()) WHERE " + hasStandby
	err = scanOne(ctx, x, query, nil, &horizon)
	return horizon, err
}
