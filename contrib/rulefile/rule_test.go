package rulefile

import (
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/core/rules"
)

const everySetting = `allow:
  - {id: monitor, ips: [192.0.2.1]}
tenants:
  acme:
    allow:
      accounts: [ann]
      entries:
        - {id: auditor, accounts: [carol], ips: [10.0.0.0/8], expires: 2127-06-30, note: Until the audit ends.}
    deny:
      - id: refunds
        note: |
          Chargebacks, in March.
        accounts: [mallory]
        methods: POST
        routes:
          - /orders/{id}/refund
          - /admin/*
        expires: 2127-03-25 15:30 +01:00
        Dry run: yes
`

func TestEverySettingIsRead(t *testing.T) {
	want := rules.RuleSet{
		Allow: rules.Allowlist{Accounts: []string{"ann"}, Entries: []rules.AllowEntry{
			{
				ID: "auditor", Note: "Until the audit ends.", Accounts: []string{"carol"}, IPs: []string{"10.0.0.0/8"},
				Expires: time.Date(2127, 6, 30, 0, 0, 0, 0, time.UTC),
			},
			{ID: "monitor", IPs: []string{"192.0.2.1"}},
		}},
		Deny: []rules.Rule{{
			ID: "refunds", Note: "Chargebacks, in March.\n", Accounts: []string{"mallory"}, DryRun: true,
			Methods: []string{"POST"}, Routes: []string{"/orders/{id}/refund", "/admin/*"},
			Expires: time.Date(2127, 3, 25, 14, 30, 0, 0, time.UTC),
		}},
	}
	for _, file := range []string{everySetting, string(rules.Marshal(want))} {
		if got, err := readTexts(t, file, ""); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v %s", got, err)
		}
	}
}

func TestMistakesInSettingsNameTheirLine(t *testing.T) {
	for _, c := range []struct{ old, mistake, want string }{
		{"10.0.0.0/8", "10.0.0.0/80", `rules.yaml:8: allowlist entry "auditor", ips: "10.0.0.0/80" is not an IP`},
		{"192.0.2.1", "here", `rules.yaml:2: allowlist entry "monitor", ips:`},
		{"id: refunds", "id: monitor", `rules.yaml:10: a rule for every tenant has the id "monitor" too`},
		{"id: auditor,", "id: auditor, routes: [/a],", `rules.yaml:8: unknown field "routes"`},
		{"POST", "GET, POST", "rules.yaml:14: methods seems to have several values"},
		{"POST", "[]", "rules.yaml:14: methods is empty"},
		{"/admin/*", "/admin/", `rules.yaml:17: rule "refunds", routes: "/admin/" ends in "/"`},
		{"methods: POST", "methods: [/a/{id}]", "rules.yaml:14: put a route that has braces in quotes"},
		{"yes", "maybe", "rules.yaml:19: dry_run must be true or false"},
		{"2127-06-30", "4111 1111 1111 1111", `rules.yaml:8: expires: "**** **** **** ****"`},
	} {
		if _, err := readTexts(t, strings.Replace(everySetting, c.old, c.mistake, 1), ""); !strings.HasPrefix(err, c.want) {
			t.Errorf("%s: got %q, want %q", c.mistake, err, c.want)
		}
	}
}

func TestLintFindsExpiredRulesAndLookAlikeTenants(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rules.yaml")
	write(t, path, strings.ReplaceAll(everySetting, "2127", "2020")+"  ACME: {deny: []}\n")
	f, err := Read(path)
	must(t, err)
	want := []Problem{
		{path, 8, `allowlist entry "auditor", expires: has passed: it expired at 2020-06-30T00:00:00Z`},
		{path, 18, `rule "refunds", expires: has passed: it expired at 2020-03-25T14:30:00Z`},
		{path, 20, `the tenants "acme" and "ACME" differ only in letter case, and share no rules`},
	}
	if got := f.Lint(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}
