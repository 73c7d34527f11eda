package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/sqlstore/driver"
)

// Outbox publishes a message if and only if the transaction that enqueued it commits.
// It is safe for concurrent use. A database has one, however many values refer to it.
type Outbox struct {
	store         *Store
	insert        string
	maxSize       int
	poll, timeout time.Duration
	publishers    int
	redactor      *redact.Redactor
	enqueueHooks  []func(context.Context, *idempotent.Message)
	relayHooks    []func(context.Context, RelayEvent)
}

// NewOutbox returns the outbox in s's database. It does not connect.
func NewOutbox(s *Store, opts ...OutboxOption) *Outbox {
	if s == nil {
		panic("sqlstore: NewOutbox: the store is nil")
	}
	o := &Outbox{
		store: s, maxSize: 1_000_000, poll: 100 * time.Millisecond, timeout: 10 * time.Second, publishers: 64, redactor: redact.Default(),
		insert: s.db.Bind("INSERT INTO belay_outbox (" + messageColumns + ", lane, created_at, attempts) VALUES (" + messagePlaceholders + ", ?, {now}, 0)"),
	}
	for _, opt := range opts {
		opt(o)
	}
	return o
}

// ErrInvalidMessage means that a message is outside the limits of [Outbox.Enqueue].
// None of the call's messages was enqueued. It is [idempotent.Permanent].
var ErrInvalidMessage = idempotent.Permanent(errors.New("sqlstore: the message is not valid"))

// Enqueue adds messages in the transaction of the effect that ctx belongs to, as [Tx]
// finds it. A message with no ID is given a UUIDv7.
//
// Messages with the same Key are published in the order in which they were enqueued,
// unless their transactions overlap. To order those too, update or lock the row that
// they are about before enqueuing.
//
// A message needs a Topic, with no space or control character. That, its ID and its Key
// have up to 1,024 bytes each. Its headers follow HTTP's rules, which every broker
// accepts. [WithMaxMessageSize] limits the whole.
func (o *Outbox) Enqueue(ctx context.Context, messages ...idempotent.Message) error {
	tx, err := DriverTx(ctx)
	if err != nil {
		return err
	}
	return o.EnqueueDriverTx(ctx, tx, messages...)
}

// EnqueueTx is [Outbox.Enqueue] in a transaction of the caller's own.
func (o *Outbox) EnqueueTx(ctx context.Context, tx *sql.Tx, messages ...idempotent.Message) error {
	return o.EnqueueDriverTx(ctx, &sqldb.SQLTx{Tx: tx}, messages...)
}

// EnqueueDriverTx is [Outbox.EnqueueTx] for packages that implement [driver.Pool].
func (o *Outbox) EnqueueDriverTx(ctx context.Context, tx driver.Executor, messages ...idempotent.Message) error {
	messages = slices.Clone(messages)
	for i := range messages {
		m := &messages[i]
		m.Headers = slices.Clone(m.Headers)
		for _, hook := range o.enqueueHooks {
			hook(ctx, m)
		}
		if err := o.check(*m); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalidMessage, err)
		}
	}
	for _, m := range messages {
		if m.ID == "" {
			m.ID = newID(time.Now())
		}
		lane := idempotent.Key("lane", cmp.Or(m.Key, m.ID))
		if _, err := tx.Exec(ctx, o.insert, messageArgs(m, []byte(lane))...); err != nil {
			return fmt.Errorf("sqlstore: enqueuing a message: %w", err)
		}
	}
	return nil
}

// check refuses what a broker would, since the relay could only try it for ever.
func (o *Outbox) check(m idempotent.Message) error {
	const maxName = 1024
	size := len(m.Topic) + len(m.ID) + len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		if h.Name == "" || strings.ContainsFunc(h.Name, notInToken) || strings.ContainsFunc(h.Value, isControl) {
			return fmt.Errorf("the header %.64q has a name that is not a token, or a control character in its value", h.Name)
		}
		size += len(h.Name) + len(h.Value)
	}
	switch {
	case m.Topic == "" || strings.Contains(m.Topic, " ") || strings.ContainsFunc(m.Topic, isControl):
		return fmt.Errorf("the topic %.64q is empty, or has a space or a control character", m.Topic)
	case max(len(m.Topic), len(m.ID), len(m.Key)) > maxName:
		return fmt.Errorf("its topic, ID or key has more than %d bytes", maxName)
	case size > o.maxSize:
		return fmt.Errorf("it has %d bytes, more than %d", size, o.maxSize)
	}
	return nil
}

func isControl(r rune) bool { return r < ' ' || r == 0x7f }

// notInToken follows RFC 9110, section 5.6.2.
func notInToken(r rune) bool {
	return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
}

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
	rows, err := sqldb.Select(ctx, o.store.db, func(r driver.Row, b *Backlog) (int, error) {
		var lag int64
		err := r.Scan(&b.Messages, &b.Failing, &lag)
		b.Lag = time.Duration(lag) * time.Millisecond
		return 0, err
	}, "SELECT COUNT(*), COUNT(retry_at), COALESCE({now} - MIN(created_at), 0) FROM belay_outbox")
	if err != nil {
		return Backlog{}, o.store.db.Diagnose(ctx, err)
	}
	return rows[0], nil
}
