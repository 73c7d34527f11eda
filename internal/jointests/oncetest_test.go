package jointests

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/oncetest"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
	"github.com/belay/belay/nethttpmw"
)

// reportRecorder keeps the first failure that a check reports, and ends the check.
type reportRecorder struct {
	testing.TB
	report string
}

func (r *reportRecorder) Errorf(format string, args ...any) { r.Fatalf(format, args...) }

func (r *reportRecorder) Fatalf(format string, args ...any) {
	r.report = fmt.Sprintf(format, args...)
	panic(r)
}

func reportOf(t *testing.T, check oncetest.Check) (report string) {
	recorder := &reportRecorder{TB: t}
	defer func() {
		if value := recover(); value != nil && value != any(recorder) {
			panic(value)
		}
		report = recorder.report
	}()
	oncetest.CheckOnce(recorder, check)
	return ""
}

func TestCheckOnce(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		f, charges := newFixture(t, database), int64(0)
		f.must(exec(t.Context(), f.pool, "CREATE TABLE orders (n INTEGER)"))
		const order = "INSERT INTO orders VALUES (1)"
		charged := map[string]bool{}
		charge := func(ctx context.Context) error {
			charges++
			charged[idempotent.ScopedKey(ctx)] = true
			return nil
		}

		for name, c := range map[string]struct {
			handle func(context.Context, oncetest.Process) error
			want   string
		}{
			"the service's own pool": {want: "doubled: the rows of orders changed by 2, not 1", handle: func(ctx context.Context, _ oncetest.Process) error {
				return exec(ctx, f.pool, order)
			}},
			"the store's pool": {want: "doubled", handle: func(ctx context.Context, p oncetest.Process) error {
				return exec(ctx, p.Pool, order)
			}},
			"a call that is no step": {want: "doubled: charges", handle: func(ctx context.Context, p oncetest.Process) error {
				return errors.Join(charge(ctx), exec(ctx, sqlstore.Join(p.Store), order))
			}},
			"an ignored error": {want: "lost", handle: func(ctx context.Context, p oncetest.Process) error {
				_ = exec(ctx, sqlstore.Join(p.Store), order)
				return nil
			}},
			"nothing to see": {want: "Measure", handle: func(context.Context, oncetest.Process) error { return nil }},
			"corrected": {handle: func(ctx context.Context, p oncetest.Process) error {
				err := idempotent.RecoverStep(ctx, "charge", func(ctx context.Context) (string, bool, error) {
					return "", charged[idempotent.ScopedKey(ctx)], nil
				})
				if err == nil {
					err = stepThat(ctx, "charge", charge)
				}
				if err == nil {
					err = exec(ctx, sqlstore.Join(p.Store), order)
				}
				return err
			}},
		} {
			report := reportOf(t, oncetest.Check{
				DB: f.pool, Dialect: database.Dialect,
				Handler: func(p oncetest.Process) http.Handler {
					return nethttpmw.Idempotent(p.Store)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
						if err := c.handle(r.Context(), p); err != nil {
							http.Error(w, err.Error(), http.StatusInternalServerError)
						}
					}))
				},
				Request: func(int) *http.Request { return httptest.NewRequest(http.MethodPost, "/orders", nil) },
				Measure: func() map[string]int64 { return map[string]int64{"charges": charges} },
			})
			if !strings.Contains(report, c.want) || c.want == "" && report != "" {
				t.Errorf("%s: the report is %q, want %q", name, report, c.want)
			}
		}
	})
}

func TestCheckOnceOfAnEffect(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.SQLite(t))
	oncetest.CheckOnce(t, oncetest.Check{DB: f.pool, Dialect: sqlstore.SQLite, Effect: func(ctx context.Context, p oncetest.Process, run int) error {
		if err := add(ctx, sqlstore.Join(p.Store), fmt.Sprint(run)); err != nil {
			return err
		}
		return sqlstore.NewOutbox(p.Store).Enqueue(ctx, idempotent.Message{Topic: "t"})
	}})
}

func TestATestsContextIsRolledBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.SQLite(t))
	t.Run("a user's test", func(t *testing.T) {
		ctx := oncetest.Context(t, f.store)
		f.must(add(ctx, f.db, "a"))
		if got := f.items(ctx, f.db); len(got) != 1 || idempotent.ScopedKey(ctx) == "" {
			t.Errorf("it sees %v, under the key %q", got, idempotent.ScopedKey(ctx))
		}
	})
	f.wantItems("")
}
