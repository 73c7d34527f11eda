package rules

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnUnknownAddress(t *testing.T) {
	office := Allowlist{Accounts: []string{"boss"}, IPs: []string{"0.0.0.0/0"}}
	botnet := Rule{ID: "botnet", IPs: []string{"203.0.113.0/24"}}
	eveAbroad := Rule{ID: "eve", Accounts: []string{"eve"}, IPs: botnet.IPs}
	for _, c := range []struct {
		why     string
		rule    Rule
		account string
		want    Decision
	}{
		{"a rule on addresses might have matched", botnet, "ann", Decision{Reason: ReasonMissingSignal, RuleID: "botnet"}},
		{"the account is still allowlisted", botnet, "boss", Decision{Allowed: true, Reason: ReasonAllowedAccount}},
		{"the rule is for another account", eveAbroad, "ann", Decision{Allowed: true, Reason: ReasonNoMatch}},
		{"the rule is for this account", eveAbroad, "eve", Decision{Reason: ReasonMissingSignal, RuleID: "eve"}},
		{"no allowlisted range matches", Rule{ID: "eve", Accounts: []string{"eve"}}, "eve", Decision{Reason: ReasonDenied, RuleID: "eve"}},
	} {
		policy := mustCompile(t, RuleSet{Allow: office, Deny: []Rule{c.rule}})
		got := policy.Check(Request{Account: c.account, IP: netip.MustParseAddr("10.0.0.1"), Unknown: SignalIP})
		if got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.why, got, c.want)
		}
	}
}

func TestTheModesForMissingSignals(t *testing.T) {
	store := Static{"": {Deny: []Rule{{ID: "r", Accounts: []string{"eve"}, BankCards: []string{"4111111111111111"}, Routes: []string{"/pay"}}}}}
	requests := []Request{{Account: "eve", Path: "/pay"}, {Account: "ann", Path: "/pay"}, {Account: "eve", Path: "/help"}}
	for want, opts := range map[string][]Option{
		"[true true true]":   nil,
		"[false true true]":  {WithMissingSignalsMatch()},
		"[false false true]": {WithStrictSignals(), WithMissingSignalsMatch()},
	} {
		e := NewEngine(store, opts...)
		var got []bool
		for _, r := range requests {
			got = append(got, e.Check(t.Context(), r).Allowed)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestARuleExpiresWithNoReload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ban := Rule{ID: "ban", Priority: 1, Accounts: []string{"eve"}, Expires: time.Now().Add(time.Second)}
		longBan := Rule{ID: "long", Accounts: []string{"eve"}, Expires: time.Now().Add(2 * time.Second)}
		e := NewEngine(Static{"": {Deny: []Rule{ban, longBan}}})
		for _, want := range []string{"ban", "long", ""} {
			if d := e.Check(t.Context(), Request{Account: "eve"}); d.RuleID != want || d.Allowed != (want == "") {
				t.Errorf("got %+v, want the rule %q", d, want)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestARuleInADryRunIsLoggedAndDeniesNothing(t *testing.T) {
	key, err := NewCardKey(bytes.Repeat([]byte{1}, 32))
	if err != nil {
		t.Fatal(err)
	}
	hashed, _ := key.Hash("4111111111111111")
	var log bytes.Buffer
	e := NewEngine(Static{"": {Deny: []Rule{
		{ID: "trial", Accounts: []string{"eve"}, DryRun: true},
		{ID: "cards", BankCards: []string{hashed}, DryRun: true}, // The engine lacks its key.
	}}}, WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	d := e.Check(t.Context(), Request{Account: "eve", BankCard: "4111111111111111"})
	if d != (Decision{Allowed: true, DryRun: true, Reason: ReasonDenied, RuleID: "trial"}) {
		t.Errorf("got %+v", d)
	}
	if !strings.Contains(log.String(), "rule_id=trial") || !strings.Contains(log.String(), "cannot compare") {
		t.Errorf("the log is %s", &log)
	}
}

// listError cannot be compared with ==.
type listError []string

func (e listError) Error() string { return strings.Join(e, " ") }

func TestADecisionCarriesTheCause(t *testing.T) {
	down := StoreFunc(func(context.Context, string) (RuleSet, error) {
		return RuleSet{}, listError{"no row for", "4111111111111111"}
	})
	e := NewEngine(down, quiet)
	for i := range 2 * outageTenants { // The later ones meet the open breaker.
		r := Request{Tenant: fmt.Sprint(i)}
		first, again := e.Check(t.Context(), r), e.Check(t.Context(), r)
		if !errors.As(first.Err, new(listError)) || strings.Contains(first.Err.Error(), "4111") {
			t.Fatalf("tenant %d: got %+v", i, first)
		}
		if first != again && again.Err == nil {
			t.Fatalf("tenant %d: a second check got %+v", i, again)
		}
	}
	broken := NewEngine(Static{"": {Deny: []Rule{{ID: "empty"}}}}, quiet)
	if d := broken.Check(t.Context(), Request{}); !errors.As(d.Err, new(*CompileError)) {
		t.Errorf("got %+v", d)
	}
}

// everySetting returns one set for each field that the first release did not have.
func everySetting() map[string]RuleSet {
	with := func(r Rule) RuleSet {
		r.ID, r.Accounts = "r", []string{"eve"}
		return RuleSet{Deny: []Rule{r}}
	}
	entry := with(Rule{})
	entry.Allow.Entries = []AllowEntry{{ID: "e", Accounts: []string{"ann"}}}
	return map[string]RuleSet{
		`"accounts":["eve"]}`:              with(Rule{}),
		`"note":"why"`:                     with(Rule{Note: "why"}),
		`"dry_run":true`:                   with(Rule{DryRun: true}),
		`"methods":["POST"]`:               with(Rule{Methods: []string{"POST"}}),
		`"routes":["/pay"]`:                with(Rule{Routes: []string{"/pay"}}),
		`"expires":"2030-01-02T03:04:05Z"`: with(Rule{Expires: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)}),
		`"expires":"2031-01-02T03:04:05Z"`: with(Rule{Expires: time.Date(2031, 1, 2, 3, 4, 5, 0, time.UTC)}),
		`"entries":[{"id":"e",`:            entry,
	}
}

func TestEverySettingIsStoredAndTellsSetsApart(t *testing.T) {
	digests := map[digest]bool{}
	for want, set := range everySetting() {
		data := Marshal(set)
		back, err := Unmarshal(data)
		if err != nil || !reflect.DeepEqual(back, set) || !bytes.Contains(data, []byte(want)) {
			t.Errorf("%s lacks %s, or reads back as %+v, %v", data, want, back, err)
		}
		if digests[digestOf(set)] {
			t.Errorf("%s would be given another set's policy", data)
		}
		digests[digestOf(set)] = true
	}
}

func TestBadSettings(t *testing.T) {
	eve := []string{"eve"}
	for want, set := range map[string]RuleSet{
		"note: is longer than 4096":       {Deny: []Rule{{Accounts: eve, Note: strings.Repeat("x", 4097)}}},
		"expires: is not a time":          {Deny: []Rule{{Accounts: eve, Expires: time.Unix(1e12, 0)}}},
		`"GET,POST" is not one method`:    {Deny: []Rule{{Methods: []string{"GET,POST"}}}},
		`"any" is not one method`:         {Deny: []Rule{{Methods: []string{"any"}}}},
		`"POST /pay" does not begin with`: {Deny: []Rule{{Routes: []string{"POST /pay"}}}},
		`entry "e": has no condition`:     {Allow: Allowlist{Entries: []AllowEntry{{ID: "e"}}}},
		"is also the ID":                  {Allow: Allowlist{Entries: []AllowEntry{{ID: "e", Accounts: eve}}}, Deny: []Rule{{ID: "e", Accounts: eve}}},
	} {
		if _, err := Compile(set); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestLintKnowsExpiryAndDryRuns(t *testing.T) {
	eve, soon := []string{"eve"}, time.Now().Add(time.Hour)
	problems, err := Lint(RuleSet{Deny: []Rule{
		{ID: "a-old", Accounts: eve, Expires: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)},
		{ID: "b-trial", Accounts: eve, DryRun: true},
		{ID: "c-hour", Accounts: eve, Expires: soon},
		{ID: "d-minute", Accounts: eve, Expires: soon.Add(-time.Minute)},
		{ID: "e-typo", Accounts: eve, Methods: []string{"PSOT"}},
		{ID: "f-always", Accounts: eve},
	}})
	var got []string
	for _, p := range problems {
		got = append(got, p.Message)
	}
	want := []string{
		`rule "a-old", expires: has passed: it expired at 2020-01-01T00:00:00Z`,
		`rule "d-minute": never decides: it is shadowed by rule "c-hour"`,
		`rule "e-typo", methods: "PSOT" is not one of HTTP's usual methods`,
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAWarmCheckWithEverySettingAllocatesNothing(t *testing.T) {
	e := NewEngine(Static{"": {Deny: []Rule{
		{ID: "a", IPs: []string{"10.0.0.0/8"}, Accounts: []string{"eve"}, Expires: time.Now().Add(time.Hour)},
		{ID: "b", Nicknames: []string{"eve"}, Methods: []string{"POST"}, Routes: []string{"/orders/{id}/refund"}},
		{ID: "c", Accounts: []string{"bob"}, Locations: []string{"KP"}, DryRun: true},
	}}}, WithMissingSignalsMatch())
	r := Request{Account: "ann", Method: "POST", Path: "/Orders/7/pay/", Unknown: SignalIP}
	var d Decision
	allocs := testing.AllocsPerRun(100, func() { d = e.Check(t.Context(), r) })
	if allocs != 0 || !d.Allowed {
		t.Errorf("%v allocations, and %+v", allocs, d)
	}
}

func TestWhatTheEngineLogsIsRedacted(t *testing.T) {
	var log bytes.Buffer
	down := StoreFunc(func(context.Context, string) (RuleSet, error) {
		return RuleSet{}, errors.New(`Get "https://rules.example/acme?access_token=quince7204Lw": EOF`)
	})
	NewEngine(down, WithLogger(slog.New(slog.NewJSONHandler(&log, nil)))).Check(t.Context(), Request{})
	if !strings.Contains(log.String(), "rules.example") || strings.Contains(log.String(), "quince") {
		t.Errorf("the log is %s", &log)
	}
}

func TestANAT64AddressMatchesInBothItsForms(t *testing.T) {
	for prefix, denied := range map[string][]bool{"203.0.113.0/24": {true, false}, "64:ff9b::/96": {true, true}, "10.0.0.0/8": {false, false}} {
		policy := mustCompile(t, RuleSet{Deny: []Rule{{IPs: []string{prefix}}}})
		for i, addr := range []string{"64:ff9b::203.0.113.9", "64:ff9b::10.0.0.1"} {
			if d := policy.Check(Request{IP: netip.MustParseAddr(addr)}); d.Allowed == denied[i] {
				t.Errorf("under a rule on %s, %s gets %+v", prefix, addr, d)
			}
		}
	}
}
