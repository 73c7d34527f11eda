package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/sqlstore/driver"
)

// Backlog is what an [Outbox] has still to publish.
type Backlog struct {
	Messages int64
	// Failing counts the messages that have been tried and refused.
	Failing int64
	// Lag is the age of the oldest message, or zero.
	Lag time.Duration
}

// Backlog measures the outbox, by reading through it.
func (o *Outbox) Backlog(ctx context.Context) (Backlog, error) {
	rows, err := sqldb.Select(ctx, o.db, func(r driver.Row, b *Backlog) (int, error) {
		var lag int64
		err := r.Scan(&b.Messages, &b.Failing, &lag)
		b.Lag = time.Duration(lag) * time.Millisecond
		return 0, err
	}, "SELECT COUNT(*), COUNT(retry_at), COALESCE({now} - MIN(created_at), 0) FROM belay_outbox")
	if err != nil {
		return Backlog{}, o.db.Diagnose(ctx, err)
	}
	return rows[0], nil
}

// OutboxRow is a message that an [Outbox] has still to publish.
type OutboxRow struct {
	// ID rises in the order in which the messages were enqueued.
	ID       int64
	Message  idempotent.Message
	Enqueued time.Time

	// Attempts counts the times that publishing it has failed. If there are any, Cause is the
	// last error, redacted and cut to 4,096 bytes, and Behind counts the later messages with
	// its key, which wait for it.
	Attempts int
	Cause    string
	Behind   int64

	// WaitsFor is the ID of the refused message with the same key that holds this one back, or 0.
	WaitsFor int64
}

// ErrNoOutboxRow means that the outbox has no row with an ID. It may have been published.
var ErrNoOutboxRow = errors.New("sqlstore: there is no such message in the outbox")

const selectOutboxRows = "SELECT " + messageSelection + `, seq, created_at, attempts, COALESCE(last_error, ''),
	CASE WHEN held_lane IS NULL THEN 0 ELSE (SELECT COUNT(*) - 1 FROM belay_outbox b WHERE b.lane = o.lane) END,
	CASE WHEN held_lane IS NULL THEN COALESCE((SELECT h.seq FROM belay_outbox h WHERE h.held_lane = o.lane LIMIT 1), 0) ELSE 0 END
	FROM belay_outbox o WHERE `

func scanOutboxRow(r driver.Row, row *OutboxRow) (int, error) {
	var created int64
	size, err := scanMessage(r, &row.Message, &row.ID, &created, &row.Attempts, &row.Cause, &row.Behind, &row.WaitsFor)
	row.Enqueued = time.UnixMilli(created)
	return size, err
}

// All returns every row, oldest first. It ends after an error. It holds no connection while
// the loop's body runs.
func (o *Outbox) All(ctx context.Context) iter.Seq2[OutboxRow, error] {
	return o.rows(ctx, "")
}

// Failing is [Outbox.All] for the rows that have been tried and refused.
func (o *Outbox) Failing(ctx context.Context) iter.Seq2[OutboxRow, error] {
	return o.rows(ctx, "retry_at IS NOT NULL AND ")
}

func (o *Outbox) rows(ctx context.Context, condition string) iter.Seq2[OutboxRow, error] {
	return inPages(ctx, o.db, scanOutboxRow, func(row OutboxRow) int64 { return row.ID }, selectOutboxRows+condition)
}

// Lookup returns one row, or [ErrNoOutboxRow].
func (o *Outbox) Lookup(ctx context.Context, id int64) (OutboxRow, error) {
	found, err := sqldb.Select(ctx, o.db, scanOutboxRow, selectOutboxRows+"seq = ?", id)
	switch {
	case err != nil:
		return OutboxRow{}, o.db.Diagnose(ctx, err)
	case len(found) == 0:
		return OutboxRow{}, fmt.Errorf("%w: %d", ErrNoOutboxRow, id)
	}
	return found[0], nil
}

// Retry ends a refused message's pause, so that the relay tries it before any other that is
// due. It returns [idempotent.ErrParked] for a message that waits for another.
func (o *Outbox) Retry(ctx context.Context, id int64) error {
	row, err := o.Lookup(ctx, id)
	if err != nil {
		return err
	}
	if row.WaitsFor != 0 {
		return fmt.Errorf("%w: retry or drop message %d, for which %d waits", idempotent.ErrParked, row.WaitsFor, id)
	}
	_, err = o.db.Exec(ctx, "UPDATE belay_outbox SET retry_at = 0 WHERE seq = ? AND held_lane IS NOT NULL", id)
	return o.db.Diagnose(ctx, err)
}

// Drop deletes a message, or returns [ErrNoOutboxRow]. The messages behind it are then
// published. It cannot recall a message that the relay has already read.
func (o *Outbox) Drop(ctx context.Context, id int64) error {
	found, err := exists(ctx, o.db, "belay_outbox WHERE seq = ?", id)
	if err != nil {
		return o.db.Diagnose(ctx, err)
	}
	if !found {
		return fmt.Errorf("%w: %d", ErrNoOutboxRow, id)
	}
	_, err = o.db.Exec(ctx, "DELETE FROM belay_outbox WHERE seq = ?", id)
	o.announce(0)
	return o.db.Diagnose(ctx, err)
}
