package outboxtests

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
)

var pgxOnly = []backend{{"pgxstore", testenv.Postgres}}

// sleepyRelay starts a relay that would not look at the table again for a minute. The function
// that it returns waits much less than that for the next message.
func (f *fixture) sleepyRelay() (o *sqlstore.Outbox, wantPublished func(id string)) {
	t := f.t
	o = sqlstore.NewOutbox(f.store(sqlstore.WithLease(time.Hour)), sqlstore.WithRelayInterval(time.Minute))
	published := make(chan string, 16)
	relay(t, o, func(_ context.Context, m message) error {
		published <- m.ID
		return nil
	})
	await(t, "an active relay", o.Active, true)
	return o, func(id string) {
		t.Helper()
		select {
		case got := <-published:
			equal(t, "published", got, id)
		case <-time.After(20 * time.Second):
			t.Fatalf("the commit of %s did not wake the relay", id)
		}
		f.awaitCount("belay_outbox", 0)
		time.Sleep(50 * time.Millisecond) // The relay looks once more, and goes to sleep.
	}
}

func TestACommitInThisProcessWakesTheRelay(t *testing.T) {
	each(t, backends, func(t *testing.T, f *fixture) {
		own, wantPublished := f.sleepyRelay()
		store := f.store()
		for name, o := range map[string]*sqlstore.Outbox{"same-": own, "other-": sqlstore.NewOutbox(store)} {
			commit, _ := f.begin(o, events(name+"own")...)
			time.Sleep(50 * time.Millisecond)
			commit()
			wantPublished(name + "own")

			_, err := store.Do(t.Context(), idempotent.Op{Key: name}, func(ctx context.Context) ([]byte, error) {
				err := o.Enqueue(ctx, events(name+"effect")...)
				time.Sleep(50 * time.Millisecond)
				return nil, err
			})
			must(t, err)
			wantPublished(name + "effect")
		}
	})
}

// Releases that run side by side share the channel and its payloads, so both ends are tested
// against plain SQL: this one, and the next.
func TestANotificationWakesTheRelayEvenAfterItsConnectionWasCut(t *testing.T) {
	each(t, pgxOnly, func(t *testing.T, f *fixture) {
		if f.Pooled() {
			t.Skip("LISTEN does not work through a pooler")
		}
		const listeners = "pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%' AND state = 'idle'"
		_, wantPublished := f.sleepyRelay()
		for range 2 {
			f.awaitCount(listeners, 1)
			for range 2 {
				f.fillOutbox("events", 2, 2)
				f.exec("NOTIFY belay_outbox, '0'")
				wantPublished("id")
				wantPublished("id")
			}
			f.exec("SELECT pg_terminate_backend(pid, 10000) FROM " + listeners)
		}
	})
}

func TestEnqueuingOnPgxNotifiesOtherProcesses(t *testing.T) {
	each(t, pgxOnly, func(t *testing.T, f *fixture) {
		if f.Pooled() {
			t.Skip("LISTEN does not work through a pooler")
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		conn, err := pgx.Connect(ctx, f.DSN)
		must(t, err)
		defer conn.Close(ctx)
		_, err = conn.Exec(ctx, "LISTEN belay_outbox")
		must(t, err)
		wantPayload := func(want string) {
			t.Helper()
			notification, err := conn.WaitForNotification(ctx)
			must(t, err)
			equal(t, "the payload", notification.Payload, want)
		}

		store := f.store()
		o := sqlstore.NewOutbox(store)
		commit, _ := f.begin(o, events("a1", "a2")...)
		wantPayload("2") // rows to expect
		commit()

		_, err = store.Do(ctx, idempotent.Op{Key: "k"}, func(ctx context.Context) ([]byte, error) { return nil, o.Enqueue(ctx, events("a3")...) })
		must(t, err)
		wantPayload("0") // They are committed.
	})
}
