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
			eventually(t, func() error {
				res, err := other.Do(t.Context(), op(tr.key), returning("again"))
				if err == nil {
					t.Errorf("a retry got %q, which the standby does not have", res.Value)
					return nil
				}
				return is(err, idempotent.ErrOutcomeUnknown)
			})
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
