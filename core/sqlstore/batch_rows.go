package sqlstore

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/belay/belay/core/internal/dialect"
	"github.com/belay/belay/core/sqlstore/driver"
)

// batchColumns are those of a new key's row. The first five differ from key to key.
const batchColumns = "op_key, id, fingerprint, trace_id, expires_at, format, attempts, created_at, state, outcome_unknown, holder, lease_until"

// batchRow is what a batch writes for one key.
type batchRow struct {
	key, fingerprint []byte
	id, traceID      string
	lifeMillis       int64
	lock             int64 // see holder.lockID
}

// rowStatus is the state that a batch gives to several rows at once.
type rowStatus struct {
	state   State
	unknown bool
	holder  int64
	// leaseMillis is how far in the future lease_until is. With 0, the row is a trace.
	leaseMillis int64
}

// leaseUntil is the expression for the column. Its parameter is rowStatus.leaseMillis.
func (s rowStatus) leaseUntil() string {
	if s.leaseMillis == 0 {
		return "0 + ?"
	}
	return "{now} + ?"
}

func (s rowStatus) args() []any { return []any{string(s.state), s.unknown, s.holder, s.leaseMillis} }

// batchSQL makes the statements about several keys' rows, in portable SQL.
type batchSQL interface {
	// existing selects the op_key of each row that exists.
	existing(rows []*batchRow) driver.Statement
	// lock returns the query that begins a batch's transaction, if there is one. Its one
	// column is false if another transaction is claiming one of the keys.
	lock(rows []*batchRow) driver.Statement
	// insert affects each row that was new, or fails with a unique violation.
	insert(rows []*batchRow, status rowStatus) driver.Statement
	// update affects each row whose holder is from.
	update(rows []*batchRow, from int64, status rowStatus) driver.Statement
}

var batchSQLs = dialect.Variants[batchSQL]{
	Postgres: postgresBatchSQL{},
	MySQL:    listBatchSQL{dialect: dialect.MySQL, hint: " FORCE INDEX (PRIMARY)"},
	SQLite:   listBatchSQL{dialect: dialect.SQLite},
}

// listBatchSQL has parameters for each row.
type listBatchSQL struct {
	dialect dialect.Dialect
	// hint keeps the database from a scan, which would wait for every row that is locked.
	hint string
}

// keyList returns "(?, ?)" and the keys for it.
func keyList(rows []*batchRow) (placeholders string, keys []any) {
	for _, r := range rows {
		keys = append(keys, r.key)
	}
	return "(?" + strings.Repeat(", ?", len(rows)-1) + ")", keys
}

func (listBatchSQL) existing(rows []*batchRow) driver.Statement {
	list, keys := keyList(rows)
	return driver.Statement{Query: "SELECT op_key FROM belay_idempotency WHERE op_key IN " + list, Args: keys}
}

func (listBatchSQL) lock([]*batchRow) driver.Statement { return driver.Statement{} }

func (l listBatchSQL) insert(rows []*batchRow, status rowStatus) driver.Statement {
	values := "(?, ?, ?, ?, {now} + ?, 1, 1, {now}, ?, ?, ?, " + status.leaseUntil() + ")"
	var args []any
	for _, r := range rows {
		args = append(args, r.key, r.id, r.fingerprint, r.traceID, r.lifeMillis)
		args = append(args, status.args()...)
	}
	query := "INSERT INTO belay_idempotency (" + batchColumns + ") VALUES " + values + strings.Repeat(", "+values, len(rows)-1)
	return driver.Statement{Query: query + l.dialect.IfNew(), Args: args}
}

func (l listBatchSQL) update(rows []*batchRow, from int64, status rowStatus) driver.Statement {
	list, keys := keyList(rows)
	query := "UPDATE belay_idempotency" + l.hint + " SET state = ?, outcome_unknown = ?, holder = ?, lease_until = " + status.leaseUntil() +
		" WHERE holder = ? AND op_key IN " + list
	return driver.Statement{Query: query, Args: append(append(status.args(), from), keys...)}
}

// deleteBatchRows removes each row whose holder is from.
func deleteBatchRows(d dialect.Dialect, rows []*batchRow, from int64) driver.Statement {
	list, keys := keyList(rows)
	return driver.Statement{Query: d.DeleteByKey("belay_idempotency") + " WHERE op_key IN " + list + " AND holder = ?", Args: append(keys, from)}
}

// postgresBatchSQL passes each column as one text, with a line for each row, so that one
// prepared statement serves batches of every size.
//
// It leaves the planner no choice but the primary key. A plan for a list of keys that was made
// while the table was small would scan the table, and would be kept as the table grew.
type postgresBatchSQL struct{}

// postgresLines is the rows of such a text. The line break before the first row keeps a lone
// empty value from being taken for no rows.
const postgresLines = "(string_to_array(?, chr(10)))[2:]"

func linesOf(rows []*batchRow, appendValue func([]byte, *batchRow) []byte) string {
	var text []byte
	for _, r := range rows {
		text = appendValue(append(text, '\n'), r)
	}
	return string(text)
}

func hexKeys(rows []*batchRow) string {
	return linesOf(rows, func(text []byte, r *batchRow) []byte { return hex.AppendEncode(text, r.key) })
}

func (postgresBatchSQL) existing(rows []*batchRow) driver.Statement {
	const query = "SELECT decode(k, 'hex') FROM unnest(" + postgresLines + `) AS k
		WHERE (SELECT TRUE FROM belay_idempotency WHERE op_key = decode(k, 'hex'))`
	return driver.Statement{Query: query, Args: []any{hexKeys(rows)}}
}

// batchLockTimeout is how long a statement in a batch waits for a lock, in milliseconds.
// PostgreSQL would take a second to notice a deadlock, while every lane waited behind it.
const batchLockTimeout = 100

// lock takes the advisory locks that a claim in a transaction takes.
func (postgresBatchSQL) lock(rows []*batchRow) driver.Statement {
	query := fmt.Sprintf(`SELECT bool_and(pg_try_advisory_xact_lock(CAST(id AS bigint))) AND set_config('lock_timeout', '%d', true) <> ''
		FROM unnest(%s) AS id`, batchLockTimeout, postgresLines)
	locks := linesOf(rows, func(text []byte, r *batchRow) []byte { return strconv.AppendInt(text, r.lock, 10) })
	return driver.Statement{Query: query, Args: []any{locks}}
}

func (p postgresBatchSQL) insert(rows []*batchRow, status rowStatus) driver.Statement {
	statement := p.write(rows, status)
	statement.Query += " ON CONFLICT DO NOTHING"
	return statement
}

// update is an INSERT that meets each row, which always goes by the index.
func (p postgresBatchSQL) update(rows []*batchRow, from int64, status rowStatus) driver.Statement {
	statement := p.write(rows, status)
	statement.Query += ` ON CONFLICT (op_key) DO UPDATE SET state = excluded.state, outcome_unknown = excluded.outcome_unknown,
		holder = excluded.holder, lease_until = excluded.lease_until WHERE r.holder = ?`
	statement.Args = append(statement.Args, from)
	return statement
}

func (postgresBatchSQL) write(rows []*batchRow, status rowStatus) driver.Statement {
	// The time is a subquery so that it is computed once.
	const now = "(SELECT {now})"
	query := "INSERT INTO belay_idempotency AS r (" + batchColumns + `)
		SELECT decode(k, 'hex'), CAST(i AS uuid), decode(f, 'hex'), t, ` + now + " + CAST(life AS bigint), 1, 1, " + now + `,
			?, ?, ?, (SELECT CAST(` + status.leaseUntil() + ` AS bigint))
		FROM unnest(` + postgresLines + strings.Repeat(", "+postgresLines, 4) + ") AS line (k, i, f, t, life)"
	return driver.Statement{Query: query, Args: append(status.args(),
		hexKeys(rows),
		linesOf(rows, func(text []byte, r *batchRow) []byte { return append(text, r.id...) }),
		linesOf(rows, func(text []byte, r *batchRow) []byte { return hex.AppendEncode(text, r.fingerprint) }),
		linesOf(rows, func(text []byte, r *batchRow) []byte { return append(text, r.traceID...) }), // It has no line break.
		linesOf(rows, func(text []byte, r *batchRow) []byte { return strconv.AppendInt(text, r.lifeMillis, 10) }),
	)}
}
