package storetests

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/sqlstore"
)

func TestTablesInASchemaAndBehindAPrefix(t *testing.T) {
	each(t, dialects, func(t *testing.T, f *fixture) {
		options, table := []sqlstore.Option{sqlstore.WithTablePrefix("shop_")}, "shop_belay_idempotency"
		switch f.Dialect {
		case sqlstore.Postgres:
			options, table = append(options, sqlstore.WithSchema("Ops-1")), `"Ops-1".`+table
		case sqlstore.MySQL: // A schema is a database, which the whole server shares.
			var schema string
			must(t, f.db.QueryRowContext(t.Context(), "SELECT CONCAT(DATABASE(), '_ops')").Scan(&schema))
			t.Cleanup(func() { _, _ = f.db.ExecContext(context.Background(), "DROP DATABASE IF EXISTS "+schema) })
			options, table = append(options, sqlstore.WithSchema(schema)), schema+"."+table
		}
		// A statement that forgot the names would now fail.
		for _, name := range []string{"idempotency", "leases", "rules", "outbox", "dead_letters", "leaders", "migrations"} {
			f.exec(t, "DROP TABLE belay_"+name)
		}
		s := f.store(t, options...)
		must(t, s.Migrate(t.Context()))
		must(t, s.Migrate(t.Context()))
		for _, m := range s.Migrations() {
			if regexp.MustCompile(`\sbelay_`).MatchString(m.SQL) {
				t.Errorf("%s has a name without the prefix:\n%s", m.Name, m.SQL)
			}
		}

		for name, s := range map[string]*sqlstore.Store{"lease": s, "single": f.store(t, append(options, sqlstore.WithSingleTx())...)} {
			wantResult(t, s, op(name), func(ctx context.Context) ([]byte, error) {
				return []byte("v"), sqlstore.NewOutbox(s).Enqueue(ctx, idempotent.Message{Topic: "orders"})
			}, "v", false)
			wantResult(t, s, op(name), nil, "v", true)
		}
		f.wantRows(t, table, 2)

		relaying, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		err := sqlstore.NewOutbox(s).Relay(relaying, func(context.Context, idempotent.Message) error {
			stop()
			return nil
		})
		wantError(t, err, context.Canceled)

		_, err = s.Rules().Save(t.Context(), "acme", rules.RuleSet{}, 0)
		must(t, err)
		if _, revision, err := s.Rules().Get(t.Context(), "acme"); revision != 1 {
			t.Errorf("the rules have the revision %d, with error %v", revision, err)
		}

		f.exec(t, "UPDATE "+table+" SET state = 'pending', lease_until = 0, expires_at = 0")
		counts, err := s.Reconcile(t.Context(), func(_ context.Context, r sqlstore.Record) (sqlstore.Resolution, error) {
			if r.Key == "single" {
				return sqlstore.Resolution{}, nil
			}
			return sqlstore.Free(), nil
		})
		if counts != (sqlstore.Reconciled{Freed: 1, Left: 1}) {
			t.Errorf("reconciled %+v, with error %v", counts, err)
		}
		if deleted, err := s.Purge(t.Context()); deleted != 1 {
			t.Errorf("purged %d records, with error %v", deleted, err)
		}
	})
}

// A service can give each tenant a schema with Belay's tables, and choose it for each connection.
func TestTablesFollowTheSessionsSearchPath(t *testing.T) {
	each(t, postgreses, func(t *testing.T, f *fixture) {
		if f.Pooled() {
			t.Skip("a session's settings do not last behind a pooler")
		}
		f.conns = 1
		must(t, f.store(t, sqlstore.WithSchema("tenant_7")).Migrate(t.Context()))
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			f.exec(t, "DELETE FROM tenant_7.belay_idempotency")
			s := f.instance(t, mode...)
			for _, path := range []string{"public", "tenant_7, public"} {
				must(t, s.onPool(t.Context(), "SET search_path = "+path))
				wantResult(t, s, op("k"), f.post("k", nil), "k", false)
				schema, _, _ := strings.Cut(path, ",")
				f.wantRows(t, schema+".belay_idempotency WHERE state = 'success'", 1)
			}
		})
	})
}
