package sqlstore

import "github.com/belay/belay/core/internal/dialect"

// queries are the statements about a key's row, in portable SQL.
//
// Each UPDATE changes the row that it matches, and an INSERT that finds its key taken
// matches none, so the counts are the same under MySQL's CLIENT_FOUND_ROWS.
type queries struct {
	insert, insertInTx, read, takeOver, fence, settle string
}

// rowFormat is the version of what a row means. A row of a later one is not touched.
const rowFormat = 1

// sameProgress ends a WHERE clause, and takes the row's stored progress. A holder whose lease has run out
// can still save a step, which a claim must not overwrite with what it read before.
const sameProgress = " AND (state = 'success' OR value IS NULL OR value = ?)"

func newQueries(d dialect.Dialect) queries {
	const (
		insert = `INSERT INTO belay_idempotency
			(op_key, id, format, state, outcome_unknown, fingerprint, value, attempts, trace_id, holder, created_at, lease_until, expires_at) `
		values = "?, ?, ?, 'pending', ?, ?, ?, 1, ?, ?, {now}, {now} + ?, {now} + ?"

		// The fence matches only while the key is still this holder's to settle. It moves
		// lease_until so that it changes even a row that is already pending and unknown.
		fence = `UPDATE belay_idempotency
			SET format = ?, state = ?, outcome_unknown = ?, value = ?, trace_id = ?, expires_at = COALESCE({now} + ?, expires_at),
				lease_until = lease_until - 1
			WHERE op_key = ? AND holder = ? AND state = 'pending'`
	)
	return queries{
		insert:     insert + d.InsertClaim(values, false),
		insertInTx: insert + d.InsertClaim(values, true),

		read: `SELECT id, format, state, outcome_unknown, fingerprint, value, attempts, trace_id, holder, created_at,
			COALESCE((SELECT l.lease_until FROM belay_leases l WHERE l.holder = r.holder), r.lease_until), expires_at, {now}, ` +
			d.RowOrigin() + " FROM belay_idempotency r WHERE op_key = ?",

		// It matches only if the row is still as it was read.
		takeOver: `UPDATE belay_idempotency
			SET id = ?, format = ?, state = 'pending', outcome_unknown = ?, fingerprint = ?, value = ?, attempts = ?, trace_id = ?,
				holder = ?, created_at = ?, lease_until = {now} + ?, expires_at = {now} + ?
			WHERE op_key = ? AND holder = ? AND state = ? AND outcome_unknown = ?` + sameProgress,

		fence: fence,
		// Outside the effect's transaction, a key that is held stays held.
		settle: fence + " AND NOT outcome_unknown",
	}
}
