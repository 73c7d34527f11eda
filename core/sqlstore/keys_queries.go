package sqlstore

import (
	"github.com/belay/belay/core/internal/dialect"
)

// queries are a Store's statements, in portable SQL.
//
// Each UPDATE changes the row that it matches, and an INSERT that finds its key taken
// matches none, so the counts are the same under MySQL's CLIENT_FOUND_ROWS.
type queries struct {
	insert, read, takeOver, settle, lock string
}

// rowFormat is the version of what a row means. A row of a later one is not touched.
const rowFormat = 1

func newQueries(d dialect.Dialect, singleTx bool) queries {
	const row = "?, ?, 1, 'pending', FALSE, ?, 1, ?, ?, {now}, {now} + ?, {now} + ?"
	values := "VALUES (" + row + ")"
	if d == dialect.Postgres && singleTx {
		values = "SELECT " + row + " FROM pg_advisory_xact_lock(?)" // See holder.undo.
	}
	return queries{
		insert: `INSERT INTO belay_idempotency
			(op_key, id, format, state, outcome_unknown, fingerprint, attempts, trace_id, holder, created_at, lease_until, expires_at)
			` + values + d.IfNew(),

		read: `SELECT id, format, state, outcome_unknown, fingerprint, value, attempts, trace_id, holder, created_at,
			COALESCE((SELECT l.lease_until FROM belay_leases l WHERE l.holder = r.holder), r.lease_until), expires_at, {now}
			FROM belay_idempotency r WHERE op_key = ?`,

		// It matches only if the row is still as it was read.
		takeOver: `UPDATE belay_idempotency
			SET id = ?, state = 'pending', outcome_unknown = FALSE, fingerprint = ?, value = NULL, attempts = ?, trace_id = ?,
				holder = ?, created_at = ?, lease_until = {now} + ?, expires_at = {now} + ?
			WHERE op_key = ? AND holder = ? AND state = ? AND outcome_unknown = ?`,

		// The fence: it matches only while the key is still this holder's to settle.
		settle: `UPDATE belay_idempotency
			SET state = ?, outcome_unknown = ?, value = ?, trace_id = ?, expires_at = COALESCE({now} + ?, expires_at)
			WHERE op_key = ? AND holder = ? AND state = 'pending' AND NOT outcome_unknown`,

		// It takes SQLite's write lock, and writes nothing.
		lock: `UPDATE belay_leases SET lease_until = 0 WHERE 0`,
	}
}
