package sqlstore

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/belay/belay/core/sqlstore/driver"
)

// arrayBatchSQL is for PostgreSQL. It passes each column as one text, with a line for each row, so
// that one prepared statement serves batches of every size.
//
// It leaves the planner no choice but the primary key. A plan for a list of keys that was made
// while the table was small would scan the table, and would be kept as the table grew.
type arrayBatchSQL struct{}

// textLines is the rows of such a text. The line break before the first row keeps a lone
// empty value from being taken for no rows.
const textLines = "(string_to_array(?, chr(10)))[2:]"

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

func (arrayBatchSQL) existing(rows []*batchRow) driver.Statement {
	const query = "SELECT decode(k, 'hex') FROM unnest(" + textLines + `) AS k
		WHERE (SELECT TRUE FROM belay_idempotency WHERE op_key = decode(k, 'hex'))`
	return driver.Statement{Query: query, Args: []any{hexKeys(rows)}}
}

// batchLockTimeout is how long a statement in a batch waits for a lock, in milliseconds.
// PostgreSQL would take a second to notice a deadlock, while every lane waited behind it.
const batchLockTimeout = 100

// lock takes the advisory locks that a claim in a transaction takes.
func (arrayBatchSQL) lock(rows []*batchRow) driver.Statement {
	query := fmt.Sprintf(`SELECT bool_and(pg_try_advisory_xact_lock(CAST(id AS bigint))) AND set_config('lock_timeout', '%d', true) <> ''
		FROM unnest(%s) AS id`, batchLockTimeout, textLines)
	locks := linesOf(rows, func(text []byte, r *batchRow) []byte { return strconv.AppendInt(text, r.lock, 10) })
	return driver.Statement{Query: query, Args: []any{locks}}
}

func (p arrayBatchSQL) insert(rows []*batchRow, status rowStatus) driver.Statement {
	statement := p.write(rows, status)
	statement.Query += " ON CONFLICT DO NOTHING"
	return statement
}

// update is an INSERT that meets each row, which always goes by the index.
func (p arrayBatchSQL) update(rows []*batchRow, from int64, status rowStatus) driver.Statement {
	statement := p.write(rows, status)
	statement.Query += ` ON CONFLICT (op_key) DO UPDATE SET state = excluded.state, outcome_unknown = excluded.outcome_unknown,
		holder = excluded.holder, lease_until = excluded.lease_until WHERE r.holder = ?`
	statement.Args = append(statement.Args, from)
	return statement
}

func (arrayBatchSQL) write(rows []*batchRow, status rowStatus) driver.Statement {
	// The time is a subquery so that it is computed once.
	const now = "(SELECT {now})"
	query := "INSERT INTO belay_idempotency AS r (" + batchColumns + `)
		SELECT decode(k, 'hex'), CAST(i AS uuid), decode(f, 'hex'), t, ` + now + " + CAST(life AS bigint), 1, 1, " + now + `,
			?, ?, ?, (SELECT CAST(` + status.leaseUntil() + ` AS bigint))
		FROM unnest(` + textLines + strings.Repeat(", "+textLines, 4) + ") AS line (k, i, f, t, life)"
	return driver.Statement{Query: query, Args: append(status.args(),
		hexKeys(rows),
		linesOf(rows, func(text []byte, r *batchRow) []byte { return append(text, r.id...) }),
		linesOf(rows, func(text []byte, r *batchRow) []byte { return hex.AppendEncode(text, r.fingerprint) }),
		linesOf(rows, func(text []byte, r *batchRow) []byte { return append(text, r.traceID...) }), // It has no line break.
		linesOf(rows, func(text []byte, r *batchRow) []byte { return strconv.AppendInt(text, r.lifeMillis, 10) }),
	)}
}
