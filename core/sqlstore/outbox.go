package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/ctxval"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/sqlstore/driver"
)

// Outbox publishes a message if and only if the transaction that enqueued it commits.
// It is safe for concurrent use. A database has one, however many values refer to it.
type Outbox struct {
	store *Store
	db    *sqldb.DB // the store's

	maxSize                int // zero for what a broker's defaults take
	poll, timeout          time.Duration
	publishers, stragglers int
	giveUpAfter            int
	deadLetter             func(context.Context, idempotent.Message, error) error
	redactor               *redact.Redactor
	enqueueHooks           []func(context.Context, *idempotent.Message)
	relayHooks             []func(context.Context, RelayEvent)

	log          jobLog
	identity     identity
	notifier     notifier
	activeRelays atomic.Int32
}

// NewOutbox returns the outbox in s's database. It does not connect.
func NewOutbox(s *Store, opts ...OutboxOption) *Outbox {
	if s == nil {
		panic("sqlstore: NewOutbox: the store is nil")
	}
	o := &Outbox{
		store:      s,
		db:         s.db,
		poll:       100 * time.Millisecond,
		timeout:    10 * time.Second,
		publishers: 64,
		stragglers: 4096,
		identity:   identity{db: s.db},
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
// accepts. [WithMaxMessageSize] limits the whole. If the effect's store is on another
// database than the outbox, the error is [ErrWrongDatabase].
func (o *Outbox) Enqueue(ctx context.Context, messages ...idempotent.Message) error {
	ctx = ctxval.Request(ctx)
	messages, err := o.prepare(ctx, messages)
	if err != nil {
		return err
	}
	err = writeInTx(ctx, func(tx driver.Tx) error {
		bind := func(query string) string { return o.store.bindIn(ctx, query) }
		if effectTxOf(ctx).store != o.store {
			if err := o.checkDatabase(ctx, tx, bind); err != nil {
				return err
			}
		}
		return insertMessages(ctx, tx, bind, messages...)
	})
	if err != nil {
		return err
	}
	return AfterCommit(ctx, func(context.Context) { o.announce(0) })
}

// EnqueueTx is [Outbox.Enqueue] in a transaction of the caller's own.
func (o *Outbox) EnqueueTx(ctx context.Context, tx *sql.Tx, messages ...idempotent.Message) error {
	return o.EnqueueDriverTx(ctx, &sqldb.SQLTx{Tx: tx}, messages...)
}

// EnqueueDriverTx is [Outbox.EnqueueTx] on a [driver.Pool]. It is only for the authors of adapters.
func (o *Outbox) EnqueueDriverTx(ctx context.Context, tx driver.Executor, messages ...idempotent.Message) error {
	ctx = ctxval.Request(ctx)
	messages, err := o.prepare(ctx, messages)
	if err != nil || len(messages) == 0 {
		return err
	}
	if err := o.checkDatabase(ctx, tx, o.db.Bind); err != nil {
		return err
	}
	if err := insertMessages(ctx, tx, o.db.Bind, messages...); err != nil {
		return err
	}
	o.announce(len(messages))
	return nil
}

// prepare returns copies of the messages, as they are to be stored.
func (o *Outbox) prepare(ctx context.Context, messages []idempotent.Message) ([]idempotent.Message, error) {
	messages = slices.Clone(messages)
	for i := range messages {
		m := &messages[i]
		m.Headers = slices.Clone(m.Headers)
		for _, hook := range o.enqueueHooks {
			hook(ctx, m)
		}
		if err := o.check(*m); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrInvalidMessage, err)
		}
		if m.ID == "" {
			m.ID = newID(time.Now())
		}
	}
	return messages, nil
}

// binder turns portable SQL into that of one transaction.
type binder func(query string) string

func insertMessages(ctx context.Context, tx driver.Executor, bind binder, messages ...idempotent.Message) error {
	const insert = "INSERT INTO belay_outbox (" + messageColumns + ", lane, created_at, attempts) VALUES (" + messagePlaceholders + ", ?, {now}, 0)"
	for _, m := range messages {
		lane := idempotent.Key("lane", cmp.Or(m.Key, m.ID))
		if _, err := tx.Exec(ctx, bind(insert), messageArgs(m, []byte(lane))...); err != nil {
			return fmt.Errorf("sqlstore: enqueuing a message: %w", err)
		}
	}
	return nil
}

const (
	maxNameSize = 1024

	// By default, a message must fit in franz-go's batch of 1,000,012 bytes, which is less than
	// a Kafka broker or NATS takes. What is left over is for the batch's framing and a new ID.
	defaultMaxSize = 999_000
	// headerFraming is the most that either broker adds to a header.
	headerFraming = 16
)

// check refuses what a broker would, since the relay could only try it for ever.
func (o *Outbox) check(m idempotent.Message) error {
	size := len(m.Topic) + len(m.ID) + len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		nameIsToken := h.Name != "" && !strings.ContainsFunc(h.Name, notInToken)
		if !nameIsToken || strings.ContainsFunc(h.Value, isControl) {
			return fmt.Errorf("the header %.64q has a name that is not a token, or a control character in its value", h.Name)
		}
		size += len(h.Name) + len(h.Value)
	}
	maxSize := cmp.Or(o.maxSize, defaultMaxSize-headerFraming*len(m.Headers))
	switch {
	case m.Topic == "" || strings.Contains(m.Topic, " ") || strings.ContainsFunc(m.Topic, isControl):
		return fmt.Errorf("the topic %.64q is empty, or has a space or a control character", m.Topic)
	case max(len(m.Topic), len(m.ID), len(m.Key)) > maxNameSize:
		return fmt.Errorf("its topic, ID or key has more than %d bytes", maxNameSize)
	case size > maxSize:
		return fmt.Errorf("it has %d bytes, more than %d; if the broker takes more, use WithMaxMessageSize", size, maxSize)
	}
	return nil
}

func isControl(r rune) bool { return r < ' ' || r == 0x7f }

// notInToken follows RFC 9110, section 5.6.2.
func notInToken(r rune) bool {
	return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
}
