package rulestests

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// denying returns rules that deny eve under an ID.
func denying(id string) rules.RuleSet {
	return rules.RuleSet{Deny: []rules.Rule{{ID: id, Accounts: []string{"eve"}}}}
}

const denyingV1 = `{"version":1,"deny":[{"id":"v1","accounts":["eve"]}]}`

var eve = rules.Request{Tenant: "acme", Account: "eve"}

func TestSQLRuleStore(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		db := d.Migrated(t)
		s := sqlstore.NewRuleStore(db, d.Dialect)
		t.Run("tenants and text are exact", func(t *testing.T) { testExactText(t, s) })
		t.Run("a bad save changes nothing", func(t *testing.T) { testBadSaves(t, s) })
		t.Run("no concurrent edit is lost", func(t *testing.T) { testConcurrentEdits(t, s) })

		ctx, e := t.Context(), rules.NewEngine(s, rules.WithLogger(discard))
		want := func(want rules.Decision) {
			t.Helper()
			must(t, e.Invalidate(ctx, "acme"))
			got := e.Check(ctx, eve)
			if want.Reason == rules.ReasonUnavailable {
				want.Err = got.Err
			}
			if got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
		}
		want(rules.Decision{Allowed: true, Reason: rules.ReasonNoMatch})
		_, err := db.ExecContext(ctx, `INSERT INTO belay_rules (tenant, revision, rules, updated_at) VALUES ('acme', 7, '`+denyingV1+`', 0)`)
		must(t, err)
		want(rules.Decision{Reason: rules.ReasonDenied, RuleID: "v1"})

		_, err = db.ExecContext(ctx, `UPDATE belay_rules SET rules = '{"version":2}' WHERE tenant = 'acme'`)
		must(t, err)
		want(rules.Decision{Reason: rules.ReasonUnavailable})
		_, revision, _ := s.Get(ctx, "acme")
		_, err = s.Save(ctx, "acme", denying("v1"), revision)
		must(t, err)
		var row string
		must(t, db.QueryRowContext(ctx, `SELECT rules FROM belay_rules WHERE tenant = 'acme' AND revision = 8 AND updated_at > 0`).Scan(&row))
		if row != denyingV1 {
			t.Errorf("the row has %s", row)
		}

		must(t, db.Close())
		want(rules.Decision{Reason: rules.ReasonUnavailable})
	})
}

func testExactText(t *testing.T, s *sqlstore.RuleStore) {
	tenants := []string{"", "a", "A", "a ", "á", "a\x00b", "\xff", `'; --\`, strings.Repeat("x", rules.MaxTenantLen)}
	setOf := func(i int) rules.RuleSet {
		return rules.RuleSet{Allow: rules.Allowlist{Nicknames: []string{fmt.Sprint(i, "😈\x00'\\")}}}
	}
	for i, tenant := range tenants {
		_, err := s.Save(t.Context(), tenant, setOf(i), 0)
		must(t, err)
	}
	for i, tenant := range tenants {
		if got, revision, err := s.Get(t.Context(), tenant); !reflect.DeepEqual(got, setOf(i)) || revision != 1 {
			t.Errorf("%q: got %+v, %d, %v", tenant, got, revision, err)
		}
	}
}

func testBadSaves(t *testing.T, s *sqlstore.RuleStore) {
	save := func(tenant string, set rules.RuleSet, revision int64) error {
		_, err := s.Save(t.Context(), tenant, set, revision)
		return err
	}
	must(t, save("bad", denying("v1"), 0))
	if _, ok := errors.AsType[*rules.CompileError](save("bad", rules.RuleSet{Deny: []rules.Rule{{}}}, 1)); !ok {
		t.Error("rules that do not compile were not refused")
	}
	for _, revision := range []int64{-1, 0, 2} {
		if err := save("bad", denying("v2"), revision); !errors.Is(err, sqlstore.ErrConflict) {
			t.Errorf("revision %d: got %v", revision, err)
		}
	}
	if err := save(strings.Repeat("y", 256), denying("v2"), 0); err == nil || !strings.Contains(err.Error(), "the limit is 255") {
		t.Errorf("a long name: got %v", err)
	}
	if got, err := s.Load(t.Context(), "bad"); !reflect.DeepEqual(got, denying("v1")) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func testConcurrentEdits(t *testing.T, s *sqlstore.RuleStore) {
	const editors = 8
	var edits sync.WaitGroup
	for i := range editors {
		edits.Go(func() {
			for {
				set, revision, err := s.Get(t.Context(), "busy")
				set.Deny = append(set.Deny, denying(fmt.Sprint(i)).Deny...)
				if err == nil {
					_, err = s.Save(t.Context(), "busy", set, revision)
				}
				if !errors.Is(err, sqlstore.ErrConflict) {
					if err != nil {
						t.Error(err)
					}
					return
				}
			}
		})
	}
	edits.Wait()
	if set, revision, err := s.Get(t.Context(), "busy"); len(set.Deny) != editors || revision != editors {
		t.Errorf("%d rules at revision %d, %v", len(set.Deny), revision, err)
	}
}
