package outboxtests

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/belay/belay/contrib/kafka"
	"github.com/belay/belay/contrib/pgxstore"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
)

func TestPublishedIfAndOnlyIfCommitted(t *testing.T) {
	each(t, backends, func(t *testing.T, f *fixture) {
		var b broker
		o := newOutbox(f.store())
		relay(t, o, b.publish)

		for mode, s := range map[string]*sqlstore.Store{"lease": f.store(), "single": f.store(sqlstore.WithSingleTx())} {
			for _, outcome := range []error{errRefused, idempotent.ErrOutcomeUnknown, nil, nil} { // The last is a replay.
				key := mode
				if outcome != nil {
					key += outcome.Error()
				}
				_, err := s.Do(t.Context(), idempotent.Op{Key: key}, func(ctx context.Context) ([]byte, error) {
					must(t, o.Enqueue(ctx, events(map[bool]string{true: "a-kept", false: "a-lost"}[outcome == nil])...))
					return nil, outcome
				})
				wantErr(t, err, outcome)
			}
		}
		_, rollback := f.begin(o, events("a-lost")...)
		rollback()
		f.enqueue(o, events("a-own")...)

		f.awaitCount("belay_outbox", 0)
		equal(t, "published", b.ids(), []string{"a-kept", "a-kept", "a-own"})
		wantErr(t, o.Enqueue(t.Context(), events("a")...), sqlstore.ErrNoTx)
	})
}

func TestAMessageComesOutAsItWentIn(t *testing.T) {
	each(t, backends, func(t *testing.T, f *fixture) {
		const key = "k\x00\xff'?é"
		sent := []message{
			{Topic: "t.é", ID: "tombstone", Key: key},
			{Topic: "t", ID: "empty", Key: key, Value: []byte{}},
			{Topic: "t", ID: "bytes", Key: key, Value: []byte("\x00\xff{now}?"), Headers: idempotent.Headers{{Name: "B&", Value: "x=y&z %"}, {Name: "a"}, {Name: "B&", Value: "é"}}},
		}
		var b broker
		o := newOutbox(f.store())
		f.enqueue(o, sent...)
		relay(t, o, b.publish)
		await(t, "published", b.messages, sent)
	})
}

func TestTheEnqueueHookChangesACopy(t *testing.T) {
	each(t, sqlite, func(t *testing.T, f *fixture) {
		var b broker
		o := newOutbox(f.store(), sqlstore.WithEnqueueHook(func(_ context.Context, m *idempotent.Message) {
			m.Topic, m.Headers[0].Value = "hooked", "changed"
		}))
		sent := []message{{Headers: idempotent.Headers{{Name: "Trace", Value: "mine"}}}} // Not valid until the hook has run.
		f.enqueue(o, sent...)
		equal(t, "the caller's", sent, []message{{Headers: idempotent.Headers{{Name: "Trace", Value: "mine"}}}})

		relay(t, o, b.publish)
		f.awaitCount("belay_outbox", 0)
		m := b.messages()[0]
		equal(t, "published", m.Topic+" "+m.Headers.Get("Trace"), "hooked changed")
		if !regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f-]{21}$`).MatchString(m.ID) {
			t.Errorf("the ID %q is not a UUIDv7", m.ID)
		}
	})
}

func TestABadMessageEnqueuesNothing(t *testing.T) {
	each(t, sqlite, func(t *testing.T, f *fixture) {
		o, long := newOutbox(f.store(), sqlstore.WithMaxMessageSize(2000)), strings.Repeat("x", 1025)
		tx, err := f.db.BeginTx(t.Context(), nil)
		must(t, err)
		for _, bad := range []message{
			{},
			{Topic: "a b"},
			{Topic: "a\n"},
			{Topic: long},
			{Topic: "t", ID: long},
			{Topic: "t", Key: long},
			{Topic: "t", Value: make([]byte, 2000)},
			{Topic: "t", Headers: idempotent.Headers{{Name: long, Value: long}}},
			{Topic: "t", Headers: idempotent.Headers{{Name: ""}}},
			{Topic: "t", Headers: idempotent.Headers{{Name: "a:b"}}},
			{Topic: "t", Headers: idempotent.Headers{{Name: "a", Value: "b\r\nc: d"}}},
		} {
			wantErr(t, o.EnqueueTx(t.Context(), tx, message{Topic: "good"}, bad), sqlstore.ErrInvalidMessage)
		}
		must(t, o.EnqueueTx(t.Context(), tx, message{Topic: "t", Value: make([]byte, 1999)}))
		must(t, tx.Commit())
		equal(t, "rows", f.count("belay_outbox"), 1)
	})
}

func TestAnotherDatabasesTransactionIsRefused(t *testing.T) {
	each(t, backends, func(t *testing.T, f *fixture) {
		other := &fixture{t: t, native: f.native, Database: f.create(t)}
		other.db = other.Migrated(t)
		o := newOutbox(f.store())
		enqueueIn := func(s *sqlstore.Store) error {
			_, err := s.Do(t.Context(), idempotent.Op{Key: "k"}, func(ctx context.Context) ([]byte, error) { return nil, o.Enqueue(ctx, events("a1")...) })
			return err
		}
		wantErr(t, enqueueIn(other.store()), sqlstore.ErrWrongDatabase)
		tx, err := other.db.BeginTx(t.Context(), nil)
		must(t, err)
		wantErr(t, o.EnqueueTx(t.Context(), tx, events("a2")...), sqlstore.ErrWrongDatabase)
		must(t, tx.Commit())

		must(t, enqueueIn(f.store())) // Another pool on the same database.
		equal(t, "rows here and there", []int{f.count("belay_outbox"), other.count("belay_outbox")}, []int{1, 0})
	})
}

func TestEnqueuingNeedsNoSecondConnection(t *testing.T) {
	each(t, backends, func(t *testing.T, f *fixture) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if f.native {
			pool := f.pgxPool()
			for range pool.Config().MaxConns - 1 {
				conn, err := pool.Acquire(ctx)
				must(t, err)
				defer conn.Release()
			}
			must(t, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
				return pgxstore.EnqueueTx(ctx, newOutbox(pgxstore.New(pool)), tx, events("a1")...)
			}))
			return
		}
		var log logBuffer
		db := f.Open(t)
		db.SetMaxOpenConns(1)
		tx, err := db.BeginTx(ctx, nil)
		must(t, err)
		must(t, newOutbox(sqlstore.New(db, f.Dialect), log.option()).EnqueueTx(ctx, tx, events("a1")...))
		must(t, tx.Commit())
		equal(t, "warnings", log.count("could not check"), 0)
	})
}

// Each of these is the largest message of its shape that Enqueue takes by default.
func TestWhatIsAcceptedByDefaultFitsKafkasDefaults(t *testing.T) {
	each(t, sqlite, func(t *testing.T, f *fixture) {
		topic := testenv.Kafka(t, 1)
		o := newOutbox(f.store())
		tx, err := f.db.BeginTx(t.Context(), nil)
		must(t, err)
		wantErr(t, o.EnqueueTx(t.Context(), tx, message{Topic: topic.Name, Value: make([]byte, 999_950)}), sqlstore.ErrInvalidMessage)
		for _, headers := range []int{0, 5000} {
			m := message{Topic: topic.Name, Headers: slices.Repeat(idempotent.Headers{{Name: "A", Value: "b"}}, headers)}
			m.Value = make([]byte, 999_001-len(topic.Name)-18*headers)
			wantErr(t, o.EnqueueTx(t.Context(), tx, m), sqlstore.ErrInvalidMessage)
			m.Value = m.Value[1:]
			must(t, o.EnqueueTx(t.Context(), tx, m))
		}
		must(t, tx.Commit())
		relay(t, o, kafka.Publisher(topic.Client(t)))
		f.awaitCount("belay_outbox", 0)
	})
}

// The role is not a superuser, which the check of the database must not need.
func TestAnEffectThatChangesItsSearchPathCanEnqueue(t *testing.T) {
	each(t, servers[:2], func(t *testing.T, f *fixture) {
		f.exec("GRANT ALL ON ALL TABLES IN SCHEMA public TO pg_read_all_data")
		store := f.store()
		for key, o := range map[string]*sqlstore.Outbox{"own": newOutbox(store), "other": newOutbox(f.store())} {
			_, err := store.Do(t.Context(), idempotent.Op{Key: key}, func(ctx context.Context) ([]byte, error) {
				must(t, testenv.ExecInEffect(ctx, f.native, "SET LOCAL search_path = tenant_7; SET LOCAL ROLE pg_read_all_data"))
				return nil, o.Enqueue(ctx, events(key)...)
			})
			must(t, err)
		}
		equal(t, "rows", f.count("belay_outbox"), 2)
	})
}
