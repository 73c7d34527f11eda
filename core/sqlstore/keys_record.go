package sqlstore

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/sqlstore/driver"
)

// State is how far a record has got.
type State string

// The states.
const (
	Pending State = "pending" // claimed, and not settled
	Success State = "success" // completed, with a value to replay
	Failed  State = "failed"  // free for another attempt
)

// Record is what the database holds for a key. Its times are by the database's clock.
type Record struct {
	// ID is a UUIDv7. It stays the same from attempt to attempt.
	ID    string
	Key   string
	State State
	// OutcomeUnknown marks a Pending record that is held until it expires.
	OutcomeUnknown bool
	Fingerprint    []byte
	Value          []byte
	Attempts       int
	// TraceID is that of the last attempt.
	TraceID string
	Created time.Time
	// LeaseUntil is when the holder of a Pending record is taken for dead.
	LeaseUntil time.Time
	Expires    time.Time

	// Stuck marks a Pending record that nothing is working on: its holder died, its outcome is
	// unknown, or it failed after some of its steps had finished.
	Stuck bool
	// Source and RequestID are those of the last attempt's [idempotent.Op], and Cause is the last
	// error, redacted and cut to 1,024 bytes. They are kept until the record is completed, and only
	// if the Op has one of the first two, as those of the middleware and the consumer do, or steps.
	Source, RequestID, Cause string
	// Steps are those of an unfinished record that have acted or may have, in order.
	Steps []idempotent.StepInfo
}

// ErrNotFound means that the database has no record for a key.
var ErrNotFound = errors.New("sqlstore: the key has no record")

// Lookup returns key's record, even if it has expired, or [ErrNotFound].
func (s *Store) Lookup(ctx context.Context, key string) (Record, error) {
	if _, err := (idempotent.Op{Key: key}).Normalize(); err != nil {
		return Record{}, err
	}
	var r row
	err := s.db.Step(ctx, sqldb.FewTries, func(ctx context.Context) (err error) {
		r, err = s.read(ctx, s.db.Pool, key)
		return err
	})
	switch {
	case err != nil:
		return Record{}, sqldb.Unavailable(err)
	case !r.found:
		return Record{}, ErrNotFound
	}
	return r.Record, nil
}

// row is a record as it was at the time now.
type row struct {
	Record
	found  bool
	holder int64
	// table and writer are from dialect.Dialect.RowOrigin.
	table, writer int64
	now           time.Time

	progress progress
	stored   []byte // the value of an unfinished record, as it is in the table
	bound    bool   // It has the format boundFormat.
}

func (s *Store) read(ctx context.Context, x driver.Executor, key string) (row, error) {
	var r row
	err := x.Query(ctx, func(columns driver.Row) error {
		var format, created, leaseUntil, expires, now int64
		err := columns.Scan(&r.ID, &format, (*string)(&r.State), &r.OutcomeUnknown, &r.Fingerprint, &r.Value, &r.Attempts,
			&r.TraceID, &r.holder, &created, &leaseUntil, &expires, &now, &r.table, &r.writer)
		if err != nil {
			return err
		}
		r.found, r.Key, r.now = true, key, time.UnixMilli(now)
		r.Created, r.LeaseUntil, r.Expires = time.UnixMilli(created), time.UnixMilli(leaseUntil), time.UnixMilli(expires)
		return r.readProgress(format)
	}, s.db.Bind(s.queries.read), []byte(key))
	return r, err
}

func (r row) running() bool { return r.State == Pending && !r.OutcomeUnknown }
func (r row) leased() bool  { return r.running() && !r.now.After(r.LeaseUntil) }
func (r row) expired() bool { return !r.leased() && !r.now.Before(r.Expires) }

// newID returns a UUID of version 7 (RFC 9562).
func newID(now time.Time) string {
	var id [16]byte
	binary.BigEndian.PutUint64(id[:], uint64(now.UnixMilli())<<16)
	rand.Read(id[6:])
	id[6] = id[6]&0x0f | 0x70
	id[8] = id[8]&0x3f | 0x80

	text := make([]byte, 0, 37)
	for _, group := range [][]byte{id[:4], id[4:6], id[6:8], id[8:10], id[10:]} {
		text = append(hex.AppendEncode(text, group), '-')
	}
	return string(text[:36])
}
