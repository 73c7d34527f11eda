package compattests

import (
	"context"
	"errors"
	"testing"

	"github.com/belay/belay/contrib/redisstore"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
)

func TestAnOldInstanceDoesNotRepeatAStep(t *testing.T) {
	testenv.Redis(t) // Without a server, the test ends before it compiles anything.
	released := testenv.BuildReleased(t, "testdata/retrier")
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		db := database.Migrated(t)
		client, prefix := testenv.Redis(t)
		stores := []idempotent.Store{sqlstore.New(db, database.Dialect), redisstore.New(client, redisstore.WithPrefix(prefix))}

		for _, c := range []struct {
			outcome error
			want    string
		}{
			{errors.New("the effect fails after its step"), "refused\nrefused\n"},
			{nil, "charged once <nil>\ncharged once <nil>\n"},
		} {
			for _, store := range stores {
				_, err := store.Do(t.Context(), idempotent.Op{Key: "order"}, func(ctx context.Context) ([]byte, error) {
					result, err := idempotent.Step(ctx, "charge", func(context.Context) ([]byte, error) {
						if c.outcome == nil {
							t.Error("the step ran again")
						}
						return []byte("charged once"), nil
					})
					return result, errors.Join(err, c.outcome)
				})
				if !errors.Is(err, c.outcome) {
					t.Fatal(err)
				}
			}
			if _, err := db.ExecContext(t.Context(), "UPDATE belay_idempotency SET lease_until = 0"); err != nil {
				t.Fatal(err)
			}
			if got := run(t, released, database.Driver, database.DSN, string(database.Dialect), client.Options().Addr, prefix); got != c.want {
				t.Errorf("the old instance printed %q, want %q", got, c.want)
			}
		}
	})
}
