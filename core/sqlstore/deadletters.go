package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/sqlstore/driver"
)

// DeadLetters keeps the messages that consumers gave up, until they are retried or
// dropped. Give its Add method to [idempotent.WithDeadLetter], or the whole of it to
// [idempotent.WithParking], and run [DeadLetters.Redeliver] beside the consumer. It is
// safe for concurrent use, and serves any number of consumers.
type DeadLetters struct {
	db       *sqldb.DB
	redactor *redact.Redactor
}

var _ idempotent.Parking = (*DeadLetters)(nil)

// NewDeadLetters returns the dead letters in s's database. It does not connect. Causes
// are redacted by r, or if that is nil by [redact.Default]. Messages are kept as they
// came, so that they can run again.
func NewDeadLetters(s *Store, r *redact.Redactor) *DeadLetters {
	if s == nil {
		panic("sqlstore: NewDeadLetters: the store is nil")
	}
	return &DeadLetters{db: s.db, redactor: r}
}

// LetterState is what a [DeadLetter] waits for.
type LetterState string

// The states.
const (
	LetterDead   LetterState = "dead"   // to be retried or dropped
	LetterParked LetterState = "parked" // for the earlier ones with its key to go
	LetterRetry  LetterState = "retry"  // for [DeadLetters.Redeliver]
)

// DeadLetter is a message that a consumer gave up or parked.
type DeadLetter struct {
	// ID rises in the order in which the letters came.
	ID int64
	// Consumer is the consumer's name, or "belay.outbox" if a relay gave the message up.
	Consumer string
	State    LetterState
	Message  idempotent.Message
	// Key is that of the message's [Record], if it has one.
	Key string
	// Attempts, Cause and Failed are about the last time that it was given up. Cause is
	// redacted, and cut to 4,096 bytes.
	Attempts int
	Cause    string
	Failed   time.Time

	revision int
}

// ErrNoLetter means that there is no dead letter with an ID.
var ErrNoLetter = errors.New("sqlstore: there is no such dead letter")

const selectLetters = "SELECT " + messageSelection + `, seq, consumer, state, op_key, from_partition, from_offset,
	attempts, cause, failed_at, revision FROM belay_dead_letters`

func scanLetter(r driver.Row, l *DeadLetter) (int, error) {
	var consumer, key []byte
	var failed int64
	size, err := scanMessage(r, &l.Message, &l.ID, &consumer, (*string)(&l.State), &key, &l.Message.Partition, &l.Message.Offset,
		&l.Attempts, &l.Cause, &failed, &l.revision)
	l.Consumer, l.Key, l.Failed = string(consumer), string(key), time.UnixMilli(failed)
	if l.revision == 0 {
		l.State = LetterParked // Its turn has come: see [DeadLetters.unpark].
	}
	return size, err
}

// letterLane is NULL for a message with no key.
func letterLane(consumer, key string) []byte {
	if key == "" {
		return nil
	}
	return []byte(idempotent.Key("lane", consumer, key))
}

// Add keeps m, whose cause must be an [*idempotent.MessageError]. A message that it has
// already keeps its ID and its place.
func (d *DeadLetters) Add(ctx context.Context, m idempotent.Message, cause error) error {
	failure, ok := errors.AsType[*idempotent.MessageError](cause)
	if !ok || failure.Key == "" {
		return errors.New("sqlstore: a dead letter's cause is not from a consumer")
	}
	return d.db.Diagnose(ctx, d.add(ctx, m, failure, storedCause(ctx, d.redactor, m, cause)))
}

func (d *DeadLetters) add(ctx context.Context, m idempotent.Message, failure *idempotent.MessageError, cause string) error {
	const failedAgain = "UPDATE belay_dead_letters SET state = 'dead', revision = revision + 1, attempts = ?, cause = ?, failed_at = {now} WHERE "
	if from, ok := m.Raw.(*DeadLetter); ok { // If it has been dropped meanwhile, it stays so.
		_, err := d.db.Exec(ctx, failedAgain+"seq = ?", failure.Attempts, cause, from.ID)
		return err
	}
	state := LetterDead
	if failure.Err == idempotent.ErrParked { //nolint:errorlint // A handler's error that wraps it is a failure.
		state = LetterParked
	}
	lane := letterLane(failure.Consumer, m.Key)
	inserted, err := d.db.InsertIfNew(ctx, "INSERT INTO belay_dead_letters ("+messageColumns+`, consumer, op_key, lane, state,
		from_partition, from_offset, attempts, cause, failed_at, revision) VALUES (`+messagePlaceholders+", ?, ?, ?, ?, ?, ?, ?, ?, {now}, 1)",
		messageArgs(m, []byte(failure.Consumer), []byte(failure.Key), lane, string(state),
			int64(m.Partition), m.Offset, failure.Attempts, cause)...)
	switch {
	case err != nil:
		return err
	case state == LetterParked:
		return d.unparkFirst(ctx, lane) // The letters before it may have just gone.
	case !inserted:
		_, err = d.db.Exec(ctx, failedAgain+"op_key = ?", failure.Attempts, cause, []byte(failure.Key))
	}
	return err
}

// Parked implements [idempotent.Parking].
func (d *DeadLetters) Parked(ctx context.Context, consumer string, m idempotent.Message) (bool, error) {
	if _, redelivered := m.Raw.(*DeadLetter); redelivered || m.Key == "" {
		return false, nil
	}
	parked, err := exists(ctx, d.db, "belay_dead_letters WHERE lane = ?", letterLane(consumer, m.Key))
	return parked, d.db.Diagnose(ctx, err)
}

// All returns the letters of a consumer, or for "" of all, oldest first. It ends after
// an error. It holds no connection while the loop's body runs.
func (d *DeadLetters) All(ctx context.Context, consumer string) iter.Seq2[DeadLetter, error] {
	id := func(l DeadLetter) int64 { return l.ID }
	if consumer == "" {
		return inPages(ctx, d.db, scanLetter, id, selectLetters+" WHERE ")
	}
	return inPages(ctx, d.db, scanLetter, id, selectLetters+" WHERE consumer = ? AND ", []byte(consumer))
}

// Lookup returns one letter, or [ErrNoLetter].
func (d *DeadLetters) Lookup(ctx context.Context, id int64) (DeadLetter, error) {
	found, err := sqldb.Select(ctx, d.db, scanLetter, selectLetters+" WHERE seq = ?", id)
	switch {
	case err != nil:
		return DeadLetter{}, d.db.Diagnose(ctx, err)
	case len(found) == 0:
		return DeadLetter{}, fmt.Errorf("%w: %d", ErrNoLetter, id)
	}
	return found[0], nil
}

// Retry asks [DeadLetters.Redeliver] to run a letter again. It refuses a parked one,
// which runs by itself when its turn comes. A letter that a relay gave up goes back into
// the outbox, behind the messages that its key has there.
func (d *DeadLetters) Retry(ctx context.Context, id int64) error {
	l, err := d.Lookup(ctx, id)
	switch {
	case err != nil:
		return err
	case l.State == LetterParked:
		return fmt.Errorf("%w: retry or drop what is before letter %d", idempotent.ErrParked, id)
	case l.Consumer == outboxConsumer && strings.HasPrefix(l.Key, outboxLetters+":"):
		err = d.db.Step(ctx, sqldb.FewTries, func(ctx context.Context) error { return d.returnToOutbox(ctx, l) })
	default:
		_, err = d.db.Exec(ctx, "UPDATE belay_dead_letters SET state = 'retry' WHERE seq = ?", id)
	}
	return d.db.Diagnose(ctx, err)
}

// returnToOutbox moves a letter in one transaction, unless another caller has moved it.
func (d *DeadLetters) returnToOutbox(ctx context.Context, l DeadLetter) error {
	tx, err := d.db.Pool.Begin(ctx, sql.LevelDefault)
	if err != nil {
		return err
	}
	deleted, err := tx.Exec(ctx, d.db.Bind("DELETE FROM belay_dead_letters WHERE seq = ?"), l.ID)
	if deleted > 0 {
		err = insertMessages(ctx, tx, d.db.Bind, l.Message)
	}
	if err != nil {
		_ = tx.Rollback(ctx) // If this fails, so has the connection.
		return err
	}
	return tx.Commit(ctx)
}

// Drop deletes a letter, or returns [ErrNoLetter]. What was parked behind it then runs.
func (d *DeadLetters) Drop(ctx context.Context, id int64) error {
	l, err := d.Lookup(ctx, id)
	if err != nil {
		return err
	}
	if _, err := d.db.Exec(ctx, "DELETE FROM belay_dead_letters WHERE seq = ?", id); err != nil {
		return d.db.Diagnose(ctx, err)
	}
	_ = d.unparkFirst(ctx, letterLane(l.Consumer, l.Message.Key)) // If this fails, Redeliver's sweep does it.
	return nil
}
