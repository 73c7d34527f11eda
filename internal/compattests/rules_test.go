package compattests

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/belay/belay/contrib/redisstore"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/internal/testenv"
)

func TestBesideTheOldestRelease(t *testing.T) {
	t.Parallel()
	program := testenv.BuildReleased(t, "testdata/released")
	wantOutput := func(t *testing.T, want string, args ...string) {
		t.Helper()
		if got := run(t, program, args...); got != want {
			t.Errorf("%v: got %q, want %q", args, got, want)
		}
	}

	t.Run("it refuses a rule set with a new field", func(t *testing.T) {
		dir := t.TempDir()
		save := func(name string, data []byte) string {
			path := filepath.Join(dir, name)
			if err := os.WriteFile(path, data, 0o600); err != nil {
				t.Fatal(err)
			}
			return path
		}
		for name, change := range map[string]func(*rules.RuleSet){
			"none":    func(*rules.RuleSet) {},
			"note":    func(s *rules.RuleSet) { s.Deny[0].Note = "why" },
			"expires": func(s *rules.RuleSet) { s.Deny[0].Expires = time.Now() },
			"dry_run": func(s *rules.RuleSet) { s.Deny[0].DryRun = true },
			"methods": func(s *rules.RuleSet) { s.Deny[0].Methods = []string{"POST"} },
			"routes":  func(s *rules.RuleSet) { s.Deny[0].Routes = []string{"/pay"} },
			"entries": func(s *rules.RuleSet) { s.Allow.Entries = []rules.AllowEntry{{ID: "e", Accounts: []string{"bob"}}} },
		} {
			set := rules.RuleSet{Allow: rules.Allowlist{Accounts: []string{"ann"}}, Deny: []rules.Rule{{ID: "r", Accounts: []string{"eve"}}}}
			change(&set)
			want := "false false"
			if name == "none" {
				want = "true true"
			}
			wantOutput(t, want, "read", save(name+".json", rules.Marshal(set)))
		}
		wantOutput(t, "false false", "read", save("list.yaml", []byte("allow: [{id: e, accounts: [bob]}]\ndeny: []\n")))
	})

	t.Run("it shares counters, through refunds", func(t *testing.T) {
		c, prefix := testenv.Redis(t)
		wantOutput(t, "[17 17 17]", "spend", c.Options().Addr, prefix)
		var charges []*ratelimit.Charge
		const month = 30 * 24 * time.Hour
		counters := redisstore.NewCounters(c, redisstore.WithPrefix(prefix))
		for _, limit := range []ratelimit.Limit{ratelimit.Window(20, month), ratelimit.Lockout(20, month), ratelimit.Smooth(20, month, 20)} {
			l, err := ratelimit.New("api", limit, ratelimit.WithStore(counters, ratelimit.FailClosed), ratelimit.WithTimeout(time.Minute))
			if err != nil {
				t.Fatal(err)
			}
			charges = append(charges, l.Charge(t.Context(), ratelimit.Key{Tenant: "acme", Name: "ann"}, 5))
		}
		wantOutput(t, "[9 9 9]", "spend", c.Options().Addr, prefix)
		for _, charge := range charges {
			if err := charge.Settle(t.Context(), 1); err != nil {
				t.Fatal(err)
			}
		}
		wantOutput(t, "[10 10 10]", "spend", c.Options().Addr, prefix)
	})
}
