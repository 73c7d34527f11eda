package sqlstore

import (
	"strings"

	"github.com/belay/belay/core/internal/dialect"
	"github.com/belay/belay/core/internal/sqldb"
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
	// leaseMillis is how far in the future lease_until is. With 0, the row is an intent.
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

func newBatchSQL(db *sqldb.DB) batchSQL {
	if db.Traits.Arrays {
		return arrayBatchSQL{}
	}
	return listBatchSQL{dialect: db.Dialect, hint: db.SQL.KeyHint}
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
	return dialect.Placeholders(len(rows)), keys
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
