package storetests

import (
	"context"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
)

func TestCommitIsInDoubtUntilTheStandbyConfirmsIt(t *testing.T) {
	t.Parallel()
	pair := testenv.StartPostgresPair(t)
	primary := &fixture{Database: pair.Primary.Database, conns: 4}
	primary.db = primary.Migrated(t)
	primary.exec(t, "CREATE TABLE ledger (op text)")
	native, viaPQ := *primary, *primary
	native.native, viaPQ.Database = true, primary.WithLibPQ()

	timeout := sqlstore.WithTimeout(2 * time.Second)
	type trial struct {
		key    string
		store  *sqlstore.Store
		effect effect
		finish func() error
	}
	trials := []*trial{
		{key: "database/sql", store: primary.store(t, timeout), effect: primary.post("k", nil)},
		{key: "single", store: primary.store(t, timeout, sqlstore.WithSingleTx()), effect: primary.post("k", nil)},
		{key: "pgxpool", store: native.store(t, timeout), effect: native.post("k", nil)},
		{key: "lib/pq", store: viaPQ.store(t, timeout), effect: viaPQ.post("k", nil)},
		// The commits of the step were confirmed, which says nothing about that of the result.
		{key: "after a step", store: primary.store(t, timeout), effect: func(ctx context.Context) ([]byte, error) {
			if _, err := idempotent.Step(ctx, "charge", func(context.Context) (int, error) { return 1, nil }); err != nil {
				return nil, err
			}
			return primary.post("k", nil)(ctx)
		}},
		{key: "no transaction", store: primary.store(t, timeout), effect: returning("k")},
		// An operator cancels this one's wait, and PostgreSQL then reports a success.
		{key: "cancelled", store: primary.store(t, sqlstore.WithTimeout(time.Hour)), effect: primary.post("k", nil)},
	}
	for _, tr := range trials {
		wantResult(t, tr.store, op("before "+tr.key), tr.effect, "k", false)
		tr.finish = hold(t, tr.store, op(tr.key), tr.effect)
	}

	pair.StopStandby()
	g, other := together{t: t}, primary.store(t, timeout)
	for _, tr := range trials {
		g.run(tr.key, func(t *testing.T) {
			wantError(t, tr.finish(), idempotent.ErrOutcomeUnknown, idempotent.ErrUnavailable)
			for _, s := range []*sqlstore.Store{other, tr.store} {
				eventually(t, func() error {
					ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second) // One store's time-out is an hour.
					defer cancel()
					res, err := s.Do(ctx, op(tr.key), returning("again"))
					if err == nil {
						t.Errorf("a retry got %q, which the standby does not have", res.Value)
						return nil
					}
					return is(err, idempotent.ErrOutcomeUnknown)
				})
			}
			wantResult(t, tr.store, op("before "+tr.key), returning("again"), "k", true)
		})
	}
	const cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND statement_timestamp() - state_change > '2.5 s'"
	cancelling, stop := context.WithCancel(t.Context())
	go func() {
		for ; cancelling.Err() == nil; time.Sleep(100 * time.Millisecond) {
			_, _ = primary.db.ExecContext(cancelling, cancel)
		}
	}()
	g.wg.Wait()
	stop()

	pair.StartStandby()
	for _, tr := range trials {
		wantResult(t, other, op(tr.key), returning("again"), "k", true)
	}
	// What has been replayed survives a fail-over.
	pair.Promote()
	promoted := &fixture{db: pair.Standby.Open(t)}
	promoted.wantRows(t, "belay_idempotency WHERE state = 'success'", 2*len(trials))
	promoted.wantRows(t, "ledger", 2*(len(trials)-1))
}

// After a slow commit the store asks about the standby. Here the database goes away before that.
func TestSlowCommitWithNoStandbyIsNotInDoubt(t *testing.T) {
	each(t, []backend{pgxStdlib}, func(t *testing.T, f *fixture) {
		var standbys string
		must(t, f.db.QueryRowContext(t.Context(), "SHOW synchronous_standby_names").Scan(&standbys))
		if standbys != "" {
			t.Skip("the server has a synchronous standby")
		}
		f.exec(t, "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.15); RETURN NULL; END $$")
		f.exec(t, "CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON ledger DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION slow()")
		via, p := f.proxied(t)
		p.trap.Store(&trap{text: "txid_snapshot_xmin", then: func() { p.down.Store(true) }})
		wantResult(t, via.store(t), op("k"), via.post("k", nil), "k", false)
		p.sprang(t)
	})
}
