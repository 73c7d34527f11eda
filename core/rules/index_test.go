package rules

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// walk decides a request by reading the rules in order, with none of the package's
// normalising or indexing.
func walk(set RuleSet, r Request, mode missingMode) Decision {
	digits := func(s string) string {
		return strings.Map(func(c rune) rune {
			if c < '0' || c > '9' {
				return -1
			}
			return c
		}, s)
	}
	sameText := func(a string) func(string) bool {
		return func(b string) bool { return strings.EqualFold(strings.TrimSpace(a), strings.TrimSpace(b)) }
	}
	hasIP := func(s string) bool {
		addr := r.IP.Unmap().WithZone("")
		if one, err := netip.ParseAddr(s); err == nil {
			return one.Unmap().WithZone("") == addr
		}
		p := netip.MustParsePrefix(s)
		if p.Addr().Is4In6() {
			return addr.Is4() && p.Contains(netip.AddrFrom16(addr.As16()))
		}
		return p.Contains(addr)
	}
	hasRoute := func(pattern string) bool {
		expr := strings.NewReplacer("{id}", "[^/]+", "/*", "(/.*)?").Replace(pattern)
		return r.Path != "" && regexp.MustCompile("^"+expr+"$").MatchString(r.Path)
	}
	hasMethod := func(m string) bool {
		return strings.EqualFold(m, r.Method) || m == http.MethodGet && r.Method == http.MethodHead
	}

	// judge returns ReasonDenied, ReasonMissingSignal or ReasonNoMatch for one rule.
	judge := func(rule Rule) Reason {
		expired := !rule.Expires.IsZero() && !r.Time.Before(rule.Expires)
		if expired || len(rule.Methods) > 0 && !slices.ContainsFunc(rule.Methods, hasMethod) {
			return ReasonNoMatch
		}
		othersMatch, lacks := true, false
		test := func(list []string, signal Signals, empty bool, match func(string) bool) {
			switch {
			case len(list) == 0:
			case r.Unknown&signal != 0 || empty && mode != missingNeverMatches:
				lacks = true
			case !slices.ContainsFunc(list, match):
				othersMatch = false
			}
		}
		test(rule.Accounts, SignalAccount, r.Account == "", func(s string) bool { return s == r.Account })
		test(rule.Nicknames, SignalNickname, strings.TrimSpace(r.Nickname) == "", sameText(r.Nickname))
		test(rule.IPs, SignalIP, !r.IP.IsValid(), hasIP)
		test(rule.Locations, SignalLocation, strings.TrimSpace(r.Location) == "", sameText(r.Location))
		test(rule.BankCards, SignalBankCard, digits(r.BankCard) == "", func(s string) bool { return digits(s) == digits(r.BankCard) })
		switch {
		case !othersMatch && (!lacks || mode != missingDenies), len(rule.Routes) > 0 && !slices.ContainsFunc(rule.Routes, hasRoute):
			return ReasonNoMatch
		case lacks:
			return ReasonMissingSignal
		}
		return ReasonDenied
	}

	allowed := Decision{Allowed: true, Reason: ReasonNoMatch}
	lists := []AllowEntry{{Accounts: set.Allow.Accounts}, {Nicknames: set.Allow.Nicknames}, {IPs: set.Allow.IPs}}
	for _, e := range slices.Backward(slices.Concat(set.Allow.Entries, lists)) {
		switch {
		case judge(Rule{Accounts: e.Accounts, Nicknames: e.Nicknames, IPs: e.IPs, Expires: e.Expires}) != ReasonDenied:
		case len(e.Accounts) > 0:
			allowed.Reason, allowed.RuleID = ReasonAllowedAccount, e.ID
		case len(e.Nicknames) > 0:
			allowed.Reason, allowed.RuleID = ReasonAllowedNickname, e.ID
		case len(e.IPs) > 0:
			allowed.Reason, allowed.RuleID = ReasonAllowedIP, e.ID
		}
	}

	deny := slices.SortedStableFunc(slices.Values(set.Deny), func(a, b Rule) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.ID, b.ID))
	})
	var found []Decision
	for _, absolute := range []bool{true, false} {
		for _, rule := range deny {
			if rule.Absolute == absolute && (absolute || allowed.Reason == ReasonNoMatch) {
				found = append(found, Decision{Allowed: rule.DryRun, DryRun: rule.DryRun, Reason: judge(rule), RuleID: rule.ID})
			}
		}
	}
	for _, dryRun := range []bool{false, true} {
		for _, reason := range []Reason{ReasonDenied, ReasonMissingSignal} {
			for _, d := range found {
				if d.DryRun == dryRun && d.Reason == reason {
					return d
				}
			}
		}
	}
	return allowed
}

// world draws rules and requests from few enough values that they often meet.
type world struct {
	*rand.Rand
	values, longest, leastFields int
}

func newWorld(seed uint64) world {
	rng := rand.New(rand.NewPCG(seed, 7)) //nolint:gosec // Seeded on purpose.
	return world{rng, 2 << rng.IntN(6), 1 << rng.IntN(7), 1 + rng.IntN(4)}
}

func (w world) spell(forms ...string) string {
	return fmt.Sprintf(forms[w.IntN(len(forms))], w.IntN(w.values))
}

func (w world) account() string { return w.spell("a%d", "a%d", "A%d") }
func (w world) nickname() string {
	return w.spell("kösσ%d", " KÖSΣ%d\t", "\u212aöſς%d", "kosσ%d")
}
func (w world) location() string { return w.spell("l%d", " L%d ") }
func (w world) card() string     { return w.spell("4000 0000 0000 %04d", "400000000000-%04d") }
func (w world) addr() string {
	return w.spell("10.0.0.%d", "::ffff:10.0.0.%d", "fe80::%x", "fe80::%x%%eth0")
}

func (w world) prefix() string {
	if w.IntN(2) == 0 {
		return w.addr()
	}
	return w.spell("10.0.0.%d/31", "10.0.0.%d/30", "::ffff:10.0.0.%d/125", "fe80::%x/127", "fe80::%x/125")
}

func (w world) oneOf(choices ...string) func() string {
	return func() string { return choices[w.IntN(len(choices))] }
}

func (w world) day() time.Time { return time.Date(2200, 1, 1+w.IntN(5), 0, 0, 0, 0, time.UTC) }

func (w world) expiry() time.Time {
	if w.IntN(2) == 0 {
		return time.Time{}
	}
	return w.day()
}

func (w world) list(longest int, draw func() string) []string {
	list := make([]string, 1+w.IntN(longest))
	for i := range list {
		list[i] = draw()
	}
	return list
}

func (w world) set(rules int) (set RuleSet) {
	if w.IntN(2) == 0 {
		set.Allow = Allowlist{Accounts: w.list(2, w.account)[1:], Nicknames: w.list(2, w.nickname)[1:], IPs: w.list(2, w.prefix)[1:]}
		for i := range w.IntN(3) {
			entry := AllowEntry{ID: fmt.Sprint("e", i), Accounts: w.list(2, w.account)[1:], IPs: w.list(2, w.prefix), Expires: w.expiry()}
			set.Allow.Entries = append(set.Allow.Entries, entry)
		}
	}
	plain := w.IntN(2) == 0
	for _, id := range w.Perm(rules) {
		r := Rule{ID: fmt.Sprint("r", id), Priority: w.IntN(3) - 1, Absolute: w.IntN(8) == 0}
		lists := []*[]string{&r.Accounts, &r.Nicknames, &r.IPs, &r.Locations, &r.BankCards}
		draws := []func() string{w.account, w.nickname, w.prefix, w.location, w.card}
		for _, f := range w.Perm(5)[:w.leastFields+w.IntN(2)] {
			*lists[f] = w.list(1+w.IntN(w.longest), draws[f])
		}
		if !plain {
			r.Expires, r.DryRun = w.expiry(), w.IntN(6) == 0
			r.Methods = w.list(3, w.oneOf("GET", "post", "PUT"))[1:]
			r.Routes = w.list(3, w.oneOf("/a", "/a/{id}", "/a/1", "/a/*", "/{id}/1", "/b", "/*"))[1:]
		}
		set.Deny = append(set.Deny, r)
	}
	return set
}

func (w world) request() (r Request) {
	maybe := func(s string) string {
		if w.IntN(8) == 0 {
			return ""
		}
		return s
	}
	r.IP, _ = netip.ParseAddr(maybe(w.addr()))
	r.Account, r.Nickname, r.Location, r.BankCard = maybe(w.account()), maybe(w.nickname()), maybe(w.location()), maybe(w.card())
	r.Method, r.Path = w.oneOf("GET", "HEAD", "POST", "")(), w.oneOf("/a", "/a/1", "/a/2", "/a/1/x", "/b/1", "/b", "")()
	r.Time = w.day()
	if w.IntN(4) == 0 {
		r.Unknown = Signals(w.IntN(32) & w.IntN(32))
	}
	return r
}

func mustCompile(t testing.TB, set RuleSet) *Policy {
	t.Helper()
	p, err := Compile(set)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestIndexEqualsWalk(t *testing.T) {
	seen, refiled, tooWide := map[Decision]int{}, 0, 0
	for seed := range uint64(200) {
		w := newWorld(seed)
		set := w.set(w.IntN(1 << (seed % 8)))
		p := mustCompile(t, set)
		refiled += len(p.index.edges)
		for _, n := range p.index.nodes {
			if n.split != 0 {
				tooWide += len(n.scan)
			}
		}
		for i := range 40 {
			r, mode := w.request(), missingMode(i%3)
			got, want := p.decide(&r, mode, nil), walk(set, r, mode)
			if got != want {
				t.Fatalf("seed %d, mode %d, %v: the index gives %+v, and a walk %+v", seed, mode, r, got, want)
			}
			seen[Decision{Reason: got.Reason, DryRun: got.DryRun, RuleID: strings.TrimRight(got.RuleID, "0123456789")}]++
		}
	}
	// There are six reasons, two of them also in a dry run, and two also from an entry.
	if len(seen) != 10 || refiled == 0 || tooWide == 0 {
		t.Errorf("the cases miss a path: reasons %v, %d refiled, %d too wide to refile", seen, refiled, tooWide)
	}
}

func TestShadowedRulesNeverDecide(t *testing.T) {
	found := 0
	for seed := range uint64(100) {
		w := newWorld(seed)
		w.longest = min(w.longest, 4)
		set := w.set(20)
		problems, err := Lint(set)
		if err != nil {
			t.Fatal(err)
		}
		shadowed := map[string]bool{}
		for _, p := range problems {
			if p.Field == "" && p.Rule >= 0 {
				shadowed[set.Deny[p.Rule].ID] = true
			}
		}
		found += len(shadowed)
		policy := mustCompile(t, set)
		for range 200 {
			r := w.request()
			r.Unknown = 0
			if shadowed[policy.Check(r).RuleID] {
				t.Fatalf("seed %d: %s is called shadowed, but decides %v", seed, policy.Check(r).RuleID, r)
			}
		}
	}
	if found == 0 {
		t.Error("no case has a shadowed rule")
	}
}

func TestSharedValuesAreNotScanned(t *testing.T) {
	const n = 2500
	for name, rule := range map[string]func(i int) Rule{
		"one location": func(i int) Rule { return Rule{Accounts: []string{fmt.Sprint(i)}, Locations: []string{"US"}} },
		"one account":  func(i int) Rule { return Rule{Accounts: []string{"a"}, Locations: []string{fmt.Sprint(i)}} },
		"all the same": func(int) Rule { return Rule{Accounts: []string{"a"}, Locations: []string{"US"}} },
		"a grid": func(i int) Rule {
			return Rule{Accounts: []string{fmt.Sprint(i / 50)}, IPs: []string{fmt.Sprintf("10.%d.0.0/16", i%50)}, Locations: []string{"US"}}
		},
	} {
		var set RuleSet
		for i := range n {
			set.Deny = append(set.Deny, rule(i))
		}
		for _, node := range mustCompile(t, set).index.nodes {
			if len(node.scan) > maxScan {
				t.Fatalf("%s: a check can try %d rules one by one", name, len(node.scan))
			}
		}
	}
}

func TestRulesThatDifferInOneFieldNeedNoNodes(t *testing.T) {
	var set RuleSet
	for i := range 100 {
		set.Deny = append(set.Deny, Rule{Accounts: []string{fmt.Sprint(i)}, Locations: []string{"US", "CA"}})
	}
	for _, b := range mustCompile(t, set).index.root[account] {
		if b.node != lone {
			t.Fatalf("rule %d does not share the first rule's condition", b.sure)
		}
	}
}

func TestIndexGrowsWithTheRules(t *testing.T) {
	const rules, width = 40, 200
	var set RuleSet
	for r := range rules {
		var rule Rule
		for i := range width {
			rule.Accounts, rule.Nicknames = append(rule.Accounts, fmt.Sprint(i+r)), append(rule.Nicknames, fmt.Sprint(i+r))
		}
		set.Deny = append(set.Deny, rule)
	}
	if edges := len(mustCompile(t, set).index.edges); edges > rules*width {
		t.Errorf("%d values made %d entries: pairs of values were multiplied out", 2*rules*width, edges)
	}
}
