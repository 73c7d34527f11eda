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
	return Traits{Schemas: true, SearchPath: true, ReuseTokens: true, ShowsUnconfirmed: true}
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

// postgresTable is the [Place].Table, by the session's search path.
const postgresTable = "CAST(CAST(to_regclass('belay_idempotency') AS oid) AS bigint)"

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
	return postgresTable + ", CASE WHEN current_setting('synchronous_standby_names') = '' THEN 0 ELSE CAST(CAST(xmin AS text) AS bigint) END"
}

func (postgres) Locate(ctx context.Context, x driver.Executor, b *Binder) (Place, error) {
	const query = `SELECT CAST(c.oid AS bigint), CAST(n.nspname AS text), current_setting('role'), current_setting('application_name')
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass('belay_idempotency')`
	var p Place
	err := scanOne(ctx, x, b.Bind(query), nil, &p.Table, &p.Schema, &p.role, &p.application)
	p.application, _, _ = strings.Cut(p.application, " belay:")
	p.application = notInTag.ReplaceAllString(p.application[:min(len(p.application), 17)], "_")
	return p, err
}

var (
	// postgresTag ends the application_name of a marked transaction. It has the table, the
	// token and the lease in milliseconds, and leaves 17 of the 63 bytes to the service's name.
	postgresTag = regexp.MustCompile(` belay:(\d+):(\d+):(\d+)$`)
	// notInTag is what could not stand in a literal as it is.
	notInTag = regexp.MustCompile(`[^\w .:/@-]`)
)

func (postgres) NewMark(m Marking) Mark { return postgresMark{m} }

// postgresMark is two settings that last as long as the transaction. belay.tx is the mark
// itself, and application_name shows the transaction to other sessions.
//
// They are set with SET and not with a query, so that the effect's first statement can still
// be SET TRANSACTION. pg_stat_statements keeps an entry for each distinct SET, which is why
// tokens are reused.
//
// PostgreSQL never rolls a transaction back and goes on. So if the mark is gone, the effect
// ended the transaction, and even after a ROLLBACK its later statements have committed.
type postgresMark struct{ Marking }

func (m postgresMark) tagEnd() string {
	return ":" + strconv.FormatInt(m.Token, 10) + ":" + strconv.FormatInt(m.Lease.Milliseconds(), 10)
}

// committed is the session's own value of belay.tx, which the local one hides. It outlasts
// the transaction only if that is committed. Seal empties it before the store's own COMMIT.
func (m postgresMark) committed() string { return "committed " + strconv.FormatInt(m.Token, 10) }

func (m postgresMark) Set() []driver.Statement {
	if m.Claims {
		return nil
	}
	tag := m.Place.application + " belay:" + strconv.FormatInt(m.Place.Table, 10) + m.tagEnd()
	return []driver.Statement{plain("SET belay.tx = '" + m.committed() + "'; SET LOCAL belay.tx = 'open'; SET LOCAL application_name = '" + tag + "'")}
}

func (m postgresMark) ClaimArgs(lock int64) []any { return []any{lock, m.tagEnd()} }

// Checkpoint is empty, because a savepoint would cost every effect a round trip and a
// subtransaction. The claim takes an advisory lock, which Undo carries into a new transaction.
func (postgresMark) Checkpoint() string { return "" }

// Undo is one message, so that the session's lock never outlives it, even behind a pooler.
func (postgresMark) Undo(lock int64) Step {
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

	requireRows = `WITH fenced AS (%s RETURNING 1) SELECT CAST(CASE WHEN count(*) = %d THEN '1'
		ELSE 'belay: the key has passed to another holder' END AS integer),
		CASE WHEN current_setting('belay.role', true) <> '' THEN set_config('role', current_setting('belay.role'), true) END FROM fenced`
)

// raises judges a statement that fails on purpose to mean verdict.
func raises(verdict error) func(int64, error) error {
	return func(_ int64, err error) error {
		if sqlerr.Is(err, sqlerr.BadCast) {
			return verdict
		}
		return err
	}
}

func (postgresMark) Check() Step { return Step{plain(requireMark), raises(ErrEnded)} }

func (postgresMark) Seal(place Place, fence Fence) []Step {
	if fence.Query == "" {
		return []Step{{plain(requireMark + clearMark), raises(ErrEnded)}}
	}
	return []Step{
		{driver.Statement{Query: requireMark + clearMark + takePoolRole, Args: []any{place.role}}, raises(ErrEnded)},
		{driver.Statement{Query: fmt.Sprintf(requireRows, fence.Query, fence.Rows), Args: fence.Args}, raises(ErrFenced)},
	}
}

func (m postgresMark) Inspect(ctx context.Context, tx driver.Executor) Finding {
	const query = "SELECT COALESCE(current_setting('belay.tx', true), '')"
	var mark string
	err := scanOne(ctx, tx, query, nil, &mark)
	switch {
	case err == nil && mark == "open":
		return Uncommitted
	case err == nil:
		return Ended
	case !sqlerr.Is(err, sqlerr.Aborted):
		return Unknown
	}
	// An aborted transaction answers no query, and it may not be the first one. AND CHAIN
	// keeps a pooler from giving the session away before its own value has been read.
	if _, err := tx.Exec(ctx, "ROLLBACK AND CHAIN"); err != nil {
		return Unknown
	}
	if err := scanOne(ctx, tx, query, nil, &mark); err == nil && mark == m.committed() {
		return Ended
	}
	return Unknown
}

func (postgresMark) Witness() driver.Statement { return driver.Statement{} }

func (postgresMark) Clear(context.Context, driver.Executor) error { return nil }

// markedSessions leaves out a session that has committed and waits for a standby. To end it
// would only make its commit visible.
const markedSessions = ` FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE '% belay:%'
	AND xact_start IS NOT NULL AND wait_event IS DISTINCT FROM 'SyncRep'`

func (postgres) Overdue(ctx context.Context, conn driver.Conn, b *Binder, _ []byte) (tokens []int64, err error) {
	const query = "SELECT application_name, CAST(date_part('epoch', statement_timestamp() - xact_start) * 1000 AS bigint), " +
		"COALESCE(" + postgresTable + ", 0)" + markedSessions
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
	const query = "SELECT txid_snapshot_xmin(txid_current_snapshot()) WHERE current_setting('synchronous_standby_names') <> ''"
	err = scanOne(ctx, x, query, nil, &horizon)
	return horizon, err
}
