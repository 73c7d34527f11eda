package sqlstore

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/core/internal/dialect"
	"github.com/belay/belay/core/internal/relay"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/sqlstore/driver"
)

// outboxTable is belay_outbox as a [relay.Table].
type outboxTable struct {
	db      *sqldb.DB
	indexed bool

	// Usually no lane is held, and knowing that saves a query for each batch. The knowledge
	// can be out of date, as when a rival relay has held a lane. That lane's refused row is
	// then only tried a little early.
	anyHeld     bool
	heldChecked time.Time
}

// heldCheckInterval is how often a busy relay asks whether any lane is held.
const heldCheckInterval = time.Second

var _ relay.Table = (*outboxTable)(nil)

const laneIndex = "belay_outbox_lane"

func (t *outboxTable) Indexed() bool { return t.indexed }

// checkIndex finds out whether the migration that adds the index of lanes has run.
func (t *outboxTable) checkIndex(ctx context.Context) error {
	indexed, err := exists(ctx, t.db, t.db.SQL.LaneIndex)
	if err == nil {
		t.indexed = indexed
	}
	return err
}

func (t *outboxTable) Read(ctx context.Context, read func(context.Context, relay.Reader) error) error {
	return byIndex(ctx, t.db, func(ctx context.Context, x driver.Executor) error {
		return read(ctx, outboxReader{t, x})
	})
}

func (t *outboxTable) Delete(ctx context.Context, seqs []int64) error {
	return t.write(ctx, seqs, t.db.SQL.DeleteOutboxRows)
}

func (t *outboxTable) Hold(ctx context.Context, seqs []int64, why relay.Refusal, delay time.Duration) error {
	t.anyHeld = true
	update := func(n int) string {
		return "UPDATE belay_outbox" + t.db.SQL.SeqHint +
			" SET held_lane = lane, attempts = ?, retry_at = {now} + ?, last_error = ? WHERE seq IN " + dialect.Placeholders(n)
	}
	return t.write(ctx, seqs, update, why.Attempts, sqldb.Millis(delay), why.Cause)
}

// write runs a statement that takes args and then some of seqs, until it has had them all.
func (t *outboxTable) write(ctx context.Context, seqs []int64, statement func(n int) string, args ...any) error {
	return byIndex(ctx, t.db, func(ctx context.Context, x driver.Executor) error {
		for chunk := range slices.Chunk(seqs, maxList) {
			list := padded(chunk)
			if _, err := x.Exec(ctx, t.db.Bind(statement(len(list))), slices.Concat(args, list)...); err != nil {
				return err
			}
		}
		return nil
	})
}

// outboxReader is the [relay.Reader] of an [outboxTable].
type outboxReader struct {
	*outboxTable
	x driver.Executor
}

// The columns of a [relay.Entry], without and with its size.
const (
	selectEntry = "SELECT seq, lane, 0 FROM belay_outbox o"
	selectSized = "SELECT seq, lane, LENGTH(headers) + LENGTH(order_key) + COALESCE(LENGTH(value), 0) FROM belay_outbox o"
)

func (r outboxReader) bySeq() string          { return r.db.SQL.SeqHint }
func (r outboxReader) by(index string) string { return indexHint(r.db, index) }

func (r outboxReader) entries(ctx context.Context, query string, args ...any) ([]relay.Entry, error) {
	return sqldb.ReadBatch(ctx, r.x, func(row driver.Row, e *relay.Entry) (int, error) {
		var lane []byte
		err := row.Scan(&e.Seq, &lane, &e.Size)
		e.Lane = string(lane)
		return 0, err
	}, r.db.Bind(query), args...)
}

func (r outboxReader) After(ctx context.Context, seq int64, limit int) ([]relay.Entry, error) {
	return r.entries(ctx, selectEntry+r.bySeq()+" WHERE seq > ? ORDER BY seq LIMIT ?", seq, limit)
}

func (r outboxReader) Within(ctx context.Context, spans []relay.Span) ([]relay.Entry, error) {
	n := paddedLength(len(spans))
	args := slices.Repeat([]any{int64(0)}, 2*n) // No row has the number 0.
	for i, span := range spans {
		args[2*i], args[2*i+1] = span.First, span.Last
	}
	one := selectEntry + r.bySeq() + " WHERE seq BETWEEN ? AND ?"
	return r.entries(ctx, one+strings.Repeat(" UNION ALL "+one, n-1), args...)
}

func (r outboxReader) Last(ctx context.Context) (int64, error) {
	last, err := r.entries(ctx, selectEntry+r.bySeq()+" ORDER BY seq DESC LIMIT 1")
	if len(last) == 0 {
		return 0, err
	}
	return last[0].Seq, nil
}

func (r outboxReader) LanesAfter(ctx context.Context, lane string, limit int) ([]relay.Entry, error) {
	return r.entries(ctx, selectEntry+r.by(laneIndex)+" WHERE lane > ? ORDER BY lane, seq LIMIT ?", laneCursor(lane), limit)
}

// noLane sorts before every lane, and is none. It is not empty, as some drivers send that as NULL.
const noLane = "\x00"

// laneCursor is the argument for a sweep's position.
func laneCursor(lane string) []byte { return []byte(cmp.Or(lane, noLane)) }

// laneList returns the arguments for a list of lanes. A single lane gets noLane for company.
// Otherwise a planner takes the lane for a constant, and then MariaDB sorts all its rows, and
// PostgreSQL may look for them in the primary key.
func laneList(lanes []string) []any {
	values := make([][]byte, len(lanes))
	for i, lane := range lanes {
		values[i] = []byte(lane)
	}
	if len(values) == 1 {
		values = append(values, []byte(noLane))
	}
	return padded(values)
}

func (r outboxReader) Held(ctx context.Context, lanes []string) (held []string, err error) {
	if time.Since(r.heldChecked) > heldCheckInterval {
		first, err := r.entries(ctx, selectEntry+r.by("belay_outbox_held")+" WHERE held_lane IS NOT NULL ORDER BY held_lane LIMIT 1")
		if err != nil {
			return nil, err
		}
		r.anyHeld, r.heldChecked = len(first) > 0, time.Now()
	}
	if !r.anyHeld {
		return nil, nil
	}
	for chunk := range slices.Chunk(lanes, maxList) {
		list := laneList(chunk)
		refused, err := r.entries(ctx, selectEntry+r.by("belay_outbox_held")+" WHERE held_lane IN "+dialect.Placeholders(len(list)), list...)
		if err != nil {
			return nil, err
		}
		for _, e := range refused {
			held = append(held, e.Lane)
		}
	}
	return held, nil
}

func (r outboxReader) InLanes(ctx context.Context, lanes []string, limit int) ([]relay.Entry, error) {
	list := laneList(lanes)
	query := selectSized + r.by(laneIndex) + " WHERE lane IN " + dialect.Placeholders(len(list)) + " ORDER BY lane, seq LIMIT ?"
	return r.entries(ctx, query, append(list, limit)...)
}

func (r outboxReader) Due(ctx context.Context, limit int) ([]relay.Entry, error) {
	return r.entries(ctx, selectSized+r.by("belay_outbox_retry")+" WHERE retry_at <= {now} ORDER BY retry_at LIMIT ?", limit)
}

// Unheld has a scalar subquery, which every planner runs as one look-up for each row. Oracle
// MySQL would run a NOT EXISTS by reading the whole table.
func (r outboxReader) Unheld(ctx context.Context, limit int) ([]relay.Entry, error) {
	holder := "SELECT 1 FROM belay_outbox h" + r.by("belay_outbox_held") + " WHERE h.held_lane = o.lane LIMIT 1"
	return r.entries(ctx, selectSized+r.bySeq()+" WHERE COALESCE(("+holder+"), 0) = 0 ORDER BY seq LIMIT ?", limit)
}

func (r outboxReader) Load(ctx context.Context, seqs []int64) (rows []relay.Row, err error) {
	var hasStandby bool
	scan := func(from driver.Row, row *relay.Row) (int, error) {
		var age int64
		_, err := scanMessage(from, &row.Message, &row.Seq, &row.Attempts, &age, &hasStandby)
		row.Enqueued = time.Now().Add(-time.Duration(age) * time.Millisecond)
		return 0, err // The scheduler has limited the size, and needs every row.
	}
	for chunk := range slices.Chunk(seqs, maxList) {
		list := padded(chunk)
		query := "SELECT " + messageSelection + ", seq, attempts, {now} - created_at, " + r.db.SQL.HasStandby +
			" FROM belay_outbox" + r.bySeq() + " WHERE seq IN " + dialect.Placeholders(len(list))
		loaded, err := sqldb.ReadBatch(ctx, r.x, scan, r.db.Bind(query), list...)
		if err != nil {
			return nil, err
		}
		rows = append(rows, loaded...)
	}
	if hasStandby {
		err = r.awaitStandby(ctx)
	}
	return rows, err
}

// awaitStandby returns once the synchronous standby has every row that has been read. If a
// commit's wait for the standby is cancelled, PostgreSQL shows its rows although a fail-over
// would lose them, and a message cannot be taken back. The standby receives commits in order,
// so it is enough to commit a write of the relay's own.
func (r outboxReader) awaitStandby(ctx context.Context) error {
	if _, err := r.x.Exec(ctx, r.db.Bind("UPDATE belay_leaders SET holder = holder WHERE job = ?"), []byte(relayLease)); err != nil {
		return err
	}
	return cmp.Or(r.x.(*lazyTx).commit(ctx), ctx.Err())
}
