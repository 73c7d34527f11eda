package outboxtests

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	belayotel "github.com/belay/belay/contrib/otel"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
)

// logBuffer keeps an outbox's log.
type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) option() sqlstore.OutboxOption {
	return sqlstore.WithRelayLogger(slog.New(slog.NewTextHandler(l, nil)))
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), text)
}

func (l *logBuffer) await(t *testing.T, text string) {
	t.Helper()
	await(t, "a record with "+text, func() bool { return l.count(text) > 0 }, true)
}

func TestOnePublishThatHangsHoldsUpOnlyItsKey(t *testing.T) {
	each(t, sqlite, func(t *testing.T, f *fixture) {
		var b broker
		o := newOutbox(f.store(), sqlstore.WithPublishTimeout(time.Hour))
		f.enqueue(o, numbered("hangs", 200, 100)...) // More keys than there are publishers.
		relay(t, o, func(ctx context.Context, m message) error {
			if strings.HasPrefix(m.Key, "hangs") {
				<-ctx.Done()
				return ctx.Err()
			}
			return b.publish(ctx, m)
		})
		for _, m := range events("a1", "b1", "a2") {
			f.enqueue(o, m)
			f.awaitCount("belay_outbox", 200)
		}
		equal(t, "published", b.ids(), []string{"a1", "b1", "a2"})
	})
}

func TestAHotKeyHoldsUpNoOther(t *testing.T) {
	each(t, measurable, func(t *testing.T, f *fixture) {
		f.fillOutbox("hot", 3000, 1)
		o := newOutbox(f.store())
		f.enqueue(o, events("a1")...)
		var hot atomic.Int32
		waitedFor := make(chan int32, 1)
		relay(t, o, func(_ context.Context, m message) error {
			time.Sleep(5 * time.Millisecond)
			if m.ID == "a1" {
				waitedFor <- hot.Load()
			}
			hot.Add(1)
			return nil
		})
		if n := <-waitedFor; n > 500 {
			t.Errorf("it waited for %d messages", n)
		}
	})
}

func TestAMessageThatKeepsBeingRefusedIsGivenUpAndCanReturn(t *testing.T) {
	each(t, dialects, func(t *testing.T, f *fixture) {
		var b broker
		var log logBuffer
		var mended atomic.Bool
		store := f.store()
		letters := sqlstore.NewDeadLetters(store, nil)
		o := newOutbox(store, sqlstore.WithRelayDeadLetter(4, letters.Add), log.option())
		f.enqueue(o, events("a1", "a2", "b1", "b2")...)
		relay(t, o, func(ctx context.Context, m message) error {
			switch {
			case m.ID == "a1" && !mended.Load():
				return errRefused
			case m.ID == "b1":
				return idempotent.Permanent(errors.New("too large"))
			}
			return b.publish(ctx, m)
		})
		f.awaitCount("belay_outbox", 0)
		given := make(map[string]sqlstore.DeadLetter)
		for l, err := range letters.All(t.Context(), "belay.outbox") {
			must(t, err)
			given[l.Message.ID] = l
		}
		equal(t, "the attempts", []int{given["a1"].Attempts, given["b1"].Attempts}, []int{4, 3})
		equal(t, "the cause", given["a1"].Cause, "refused the card ************1111")
		equal(t, "records of a dead letter", log.count("gave a message up"), 1)
		equal(t, "records of a refusal", log.count("could not be published"), 1)
		equal(t, "cards in the log", log.count(card), 0)

		mended.Store(true)
		must(t, letters.Retry(t.Context(), given["a1"].ID))
		f.awaitCount("belay_outbox", 0)
		equal(t, "published", firstsByKey(b.messages()), map[string][]string{"a": {"a2", "a1"}, "b": {"b2"}})
		equal(t, "letters left", f.count("belay_dead_letters"), 1)
	})
}

func TestAnOutageOfTheBrokerGivesNoMessageUp(t *testing.T) {
	each(t, sqlite, func(t *testing.T, f *fixture) {
		var b broker
		failures := []error{idempotent.ErrUnavailable, fmt.Errorf("producing: %w", context.DeadlineExceeded), &net.OpError{Err: errRefused}, errRefused}
		o := newOutbox(f.store(), sqlstore.WithRelayDeadLetter(2, func(_ context.Context, m message, cause error) error {
			t.Errorf("%s was given up for %v", m.ID, cause)
			return nil
		}))
		f.enqueue(o, events("a1")...)
		var tries atomic.Int32
		relay(t, o, func(ctx context.Context, m message) error {
			if try := int(tries.Add(1)); try <= len(failures) {
				return failures[try-1]
			}
			return b.publish(ctx, m)
		})
		f.awaitCount("belay_outbox", 0)
		equal(t, "published", b.ids(), []string{"a1"})
	})
}

func TestAMessageStaysUntilItsDeadLetterIsWritten(t *testing.T) {
	each(t, sqlite, func(t *testing.T, f *fixture) {
		o := newOutbox(f.store(), sqlstore.WithRelayDeadLetter(1, func(context.Context, message, error) error { panic("no room") }))
		f.enqueue(o, events("a1", "a2")...)
		relay(t, o, func(context.Context, message) error { return errRefused })
		f.awaitCount("belay_outbox WHERE attempts > 1 AND last_error LIKE 'refused%could not be written: panic: no room'", 1)
		equal(t, "rows", f.count("belay_outbox"), 2)
	})
}

func TestAnOperatorSeesRetriesAndDropsWhatIsStuck(t *testing.T) {
	each(t, dialects, func(t *testing.T, f *fixture) {
		var b broker
		ctx := t.Context()
		o, operator := newOutbox(f.store()), sqlstore.NewOutbox(f.store())
		f.enqueue(o, events("a1", "b1", "a2", "a3")...)
		f.exec("UPDATE belay_outbox SET held_lane = lane, attempts = 7, last_error = 'no topic', retry_at = 4000000000000 WHERE seq < 3")
		relay(t, o, b.publish)

		var failing []string
		for row, err := range operator.Failing(ctx) {
			must(t, err)
			failing = append(failing, fmt.Sprintf("%d %s %d %s %d", row.ID, row.Message.ID, row.Attempts, row.Cause, row.Behind))
		}
		equal(t, "failing", failing, []string{"1 a1 7 no topic 2", "2 b1 7 no topic 0"})
		row, err := operator.Lookup(ctx, 4)
		must(t, err)
		equal(t, "what a3 waits for", row.WaitsFor, 1)
		wantErr(t, operator.Retry(ctx, 4), idempotent.ErrParked)

		must(t, operator.Retry(ctx, 2))
		await(t, "published", b.ids, []string{"b1"})
		must(t, operator.Drop(ctx, 1))
		await(t, "published", b.ids, []string{"b1", "a2", "a3"})
		wantErr(t, operator.Drop(ctx, 1), sqlstore.ErrNoOutboxRow)
	})
}

// readOnlySessions is how a session is made read-only, and writable again.
var readOnlySessions = map[sqlstore.Dialect][2]string{
	sqlstore.Postgres: {"SET default_transaction_read_only = on", "SET default_transaction_read_only = off"},
	sqlstore.MySQL:    {"SET SESSION TRANSACTION READ ONLY", "SET SESSION TRANSACTION READ WRITE"},
	sqlstore.SQLite:   {"PRAGMA query_only = on", "PRAGMA query_only = off"},
}

// A job returns at its fifth refusal if it has never worked, so it is enough to outlast five.
func TestJobsWaitOutAReadOnlyDatabase(t *testing.T) {
	each(t, dialects, func(t *testing.T, f *fixture) {
		if f.Pooled() {
			t.Skip("a session's setting does not last behind a pooler")
		}
		s := f.service("ledger", false)
		s.failing.Store("b1", errRefused)
		s.deliver(events("b1")...)
		s.failing.Clear()
		s.retryFirst()
		f.enqueue(newOutbox(f.store()), events("a1")...)

		db := f.Open(t)
		db.SetMaxOpenConns(1)
		set := func(db *sql.DB, statement string) {
			_, err := db.ExecContext(t.Context(), statement)
			must(t, err)
		}
		set(db, readOnlySessions[f.Dialect][0])
		var b broker
		var log logBuffer
		var failures atomic.Int32
		store := sqlstore.New(db, f.Dialect)
		letters := sqlstore.NewDeadLetters(store, nil)
		wantErr(t, letters.Add(t.Context(), message{}, &idempotent.MessageError{Key: "k", Err: errRefused}), idempotent.ErrUnavailable)
		background(t, func(ctx context.Context) error { return letters.Redeliver(ctx, s.consumer) })
		relay(t, newOutbox(store, log.option(), sqlstore.WithRelayHook(func(_ context.Context, e sqlstore.RelayEvent) {
			if errors.Is(e.Err, idempotent.ErrUnavailable) {
				failures.Add(1)
			}
		})), b.publish)
		await(t, "six failures", func() bool { return failures.Load() > 5 }, true)
		equal(t, "records", log.count("cannot use the database"), 1)

		set(db, readOnlySessions[f.Dialect][1])
		await(t, "published", b.ids, []string{"a1"})
		await(t, "redelivered", s.handled.ids, []string{"b1"})
	})
}

func TestAStandbyAndAStuckPublishAreLogged(t *testing.T) {
	each(t, sqlite, func(t *testing.T, f *fixture) {
		var first, second logBuffer
		active := newOutbox(f.store(), first.option(), sqlstore.WithPublishTimeout(time.Millisecond))
		f.enqueue(active, events("a1")...)
		thaw := make(chan struct{})
		stop := relay(t, active, func(context.Context, message) error {
			<-thaw
			return nil
		})
		first.await(t, "has ignored its time-out")
		close(thaw)

		standby := newOutbox(f.store(), second.option())
		relay(t, standby, new(broker).publish)
		second.await(t, "stands by")
		equal(t, "which is active", []bool{active.Active(), standby.Active()}, []bool{true, false})
		stop()
		second.await(t, "has taken over")
		equal(t, "which is active", []bool{active.Active(), standby.Active()}, []bool{false, true})
	})
}

func TestTroubleShowsInTheMetrics(t *testing.T) {
	each(t, sqlite, func(t *testing.T, f *fixture) {
		reader := sdkmetric.NewManualReader()
		tel, err := belayotel.New(belayotel.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))))
		must(t, err)
		o := newOutbox(f.store(), tel.Outbox(), sqlstore.WithRelayDeadLetter(1, func(context.Context, message, error) error { return nil }))
		f.enqueue(o, events("a1", "b1")...)
		relay(t, o, func(_ context.Context, m message) error {
			return map[string]error{"a1": errRefused, "b1": idempotent.ErrUnavailable}[m.ID]
		})
		await(t, "the metrics", func() []float64 {
			var collected metricdata.ResourceMetrics
			must(t, reader.Collect(t.Context(), &collected))
			values := make(map[string]float64)
			for _, m := range collected.ScopeMetrics[0].Metrics {
				switch data := m.Data.(type) {
				case metricdata.Gauge[float64]:
					values[m.Name] = data.DataPoints[0].Value
				case metricdata.Histogram[float64]:
					for _, point := range data.DataPoints {
						values[point.Attributes.Encoded(attribute.DefaultEncoder())] = float64(point.Count)
					}
				}
			}
			return []float64{values["belay.outbox.failing"], values["belay.outbox.relay.active"], values["outcome=dead_lettered"]}
		}, []float64{1, 1, 1})
	})
}

func TestAMessageIsNotPublishedBeforeTheStandbyHasIt(t *testing.T) {
	t.Parallel()
	pair := testenv.StartPostgresPair(t)
	f := &fixture{Database: pair.Primary.Database, t: t, db: pair.Primary.Migrated(t)}
	var b broker
	o := newOutbox(f.store(sqlstore.WithLease(time.Hour)))
	f.enqueue(o, events("a1")...)
	relay(t, o, b.publish)
	f.awaitCount("belay_outbox", 0)

	pair.StopStandby()
	tx, err := f.db.BeginTx(t.Context(), nil)
	must(t, err)
	_, err = tx.ExecContext(t.Context(), "SET LOCAL synchronous_commit = local") // As if its wait were cancelled.
	must(t, err)
	must(t, o.EnqueueTx(t.Context(), tx, events("a2")...))
	must(t, tx.Commit())
	f.awaitCount("pg_stat_activity WHERE wait_event = 'SyncRep'", 1)
	equal(t, "published without the standby", b.ids(), []string{"a1"})

	pair.StartStandby()
	await(t, "published", b.ids, []string{"a1", "a2"})
}
