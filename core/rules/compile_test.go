package rules

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"reflect"
	"strings"
	"testing"
)

func texts(values ...string) []string { return values }

func from(addr string) Request { return Request{IP: netip.MustParseAddr(addr)} }

func TestNormalising(t *testing.T) {
	long := strings.Repeat("x", maxValueLen)
	for _, c := range []struct {
		rule    Rule
		request Request
		denied  bool
	}{
		{Rule{Accounts: texts("ann")}, Request{Account: "Ann"}, false},
		{Rule{Nicknames: texts(" Émile ")}, Request{Nickname: "\u00a0éMILE\n"}, true},
		{Rule{Nicknames: texts("E\u0301mile")}, Request{Nickname: "émile"}, true},
		{Rule{Nicknames: texts("Émile")}, Request{Nickname: "e\u0301mile"}, true},
		{Rule{Nicknames: texts("Émile")}, Request{Nickname: "emile"}, false},
		{Rule{Nicknames: texts("bob")}, Request{Nickname: strings.Repeat(" ", 1000) + "bob"}, true},
		{Rule{Nicknames: texts(long)}, Request{Nickname: long}, true},
		{Rule{Nicknames: texts(long)}, Request{Nickname: long + "x"}, false},
		{Rule{Nicknames: texts("\ufffd")}, Request{Nickname: "\xff"}, false},
		{Rule{Locations: texts("no")}, Request{Location: "NO "}, true},
		{Rule{BankCards: texts("4111-1111-1111-1111")}, Request{BankCard: "4111 1111 1111 1111"}, true},
		{Rule{IPs: texts("::ffff:10.0.0.0/104")}, from("10.9.9.9"), true},
		{Rule{IPs: texts("10.0.0.0/8")}, from("::ffff:10.9.9.9"), true},
		{Rule{IPs: texts("fe80::1%eth0")}, from("fe80::1%eth1"), true},
		{Rule{IPs: texts("fe80::%eth0/64")}, from("fe80::9"), true},
		{Rule{IPs: texts("::/0")}, from("::ffff:10.0.0.1"), false},
		{Rule{IPs: texts("0.0.0.0/0")}, from("::1"), false},
		{Rule{IPs: texts("0.0.0.0/0", "::/0")}, Request{}, false},
	} {
		if d := mustCompile(t, RuleSet{Deny: []Rule{c.rule}}).Check(c.request); d.Allowed == c.denied {
			t.Errorf("%+v on %v: got %+v", c.rule, c.request, d)
		}
	}
}

func messages(problems []Problem) string {
	var text strings.Builder
	for _, p := range problems {
		fmt.Fprintf(&text, "%d/%s/%d %s\n", p.Rule, p.Field, p.Value, p.Message)
	}
	return text.String()
}

func TestCompileReportsEveryError(t *testing.T) {
	_, err := Compile(RuleSet{
		Allow: Allowlist{IPs: texts("10.0.0.1", "10.0.0.0/33")},
		Deny: []Rule{
			{ID: "a"},
			{ID: "a", Priority: 9, Accounts: texts("x "), Nicknames: texts(" ", "\xff"), BankCards: texts("none", "hmac1:00")},
			{IPs: texts("::ffff:1.2.3.4/24", "4111 1111 1111 1111", "4111.1111.1111.1111"), Locations: texts(strings.Repeat("x", 257))},
			{ID: "stolen-4111-1111-1111-1111", BankCards: texts("4111111111111111")},
			{ID: "a\nb", Accounts: texts("x")},
		},
	})
	const want = `-1/ips/1 the allowlist, ips: "10.0.0.0/33" is not an IP address or a CIDR prefix
0//0 rule "a": has no condition: list accounts, nicknames, ips, locations or bank_cards
1/id/0 rule "a", id: is also the ID of an earlier rule
1/accounts/0 rule "a", accounts: "x " begins or ends with a space, and accounts are compared exactly
1/bank_cards/0 rule "a", bank_cards: value 1 has no digits
1/bank_cards/1 rule "a", bank_cards: value 2 is not a card hash of the form hmac1:<8 hex digits>:<32 hex digits>
1/nicknames/0 rule "a", nicknames: " " is empty
1/nicknames/1 rule "a", nicknames: "\xff" is not UTF-8
2/ips/0 rule 3, ips: "::ffff:1.2.3.4/24" is IPv4-mapped, so its length must be 96 to 128
2/ips/1 rule 3, ips: "[REDACTED]" is not an IP address or a CIDR prefix
2/ips/2 rule 3, ips: "[REDACTED]" is not an IP address or a CIDR prefix
2/locations/0 rule 3, locations: value 1 is longer than 256 bytes
3/id/0 rule 4, id: holds one of the rule's card numbers, and IDs are logged
4/id/0 rule "a\nb", id: is not printable text
`
	compileErr, ok := errors.AsType[*CompileError](err)
	if !ok {
		t.Fatalf("got %v, want a CompileError", err)
	}
	if got := messages(compileErr.Problems); got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}

func TestTooManyValues(t *testing.T) {
	set, accounts := RuleSet{Deny: make([]Rule, 1001)}, make([]string, 10_000)
	for i := range set.Deny {
		set.Deny[i].Accounts = accounts
	}
	if _, err := Compile(set); err == nil || !strings.Contains(err.Error(), "the limit is 10000000") {
		t.Errorf("got %.100v", err)
	}
}

func TestLint(t *testing.T) {
	problems, err := Lint(RuleSet{
		Allow: Allowlist{Accounts: texts("boss"), IPs: texts("192.0.2.7/24")},
		Deny: []Rule{
			{ID: "net", Priority: 1, IPs: texts("10.0.0.0/8")},
			{ID: "subnet", IPs: texts("10.1.0.0/16"), Locations: texts("FR")},
			{ID: "wider", IPs: texts("10.0.0.0/7")},
			{ID: "boss", Accounts: texts("boss")},
			{ID: "boss-abroad", Accounts: texts("boss"), Locations: texts("KP"), Absolute: true},
			{ID: "two", IPs: texts("10.0.0.1", "192.0.2.1")},
			{BankCards: texts("4111 **** **** 1111"), Locations: texts("uk")},
			{ID: "pasted", Nicknames: texts("ann lee\t", "👩\u200d💻", "ann\u00a0lee")},
		},
	})
	const want = `-1/ips/0 the allowlist, ips: "192.0.2.7/24" has bits past its length, and means all of 192.0.2.0/24
1//0 rule "subnet": never decides: it is shadowed by rule "net"
3//0 rule "boss": never decides: it is shadowed by the allowlist
5//0 rule "two": never decides: it is shadowed by the allowlist and rule "net"
6/bank_cards/0 rule 7, bank_cards: value 1 can never match: it has 8 digits, and a card has 12 to 19
6/locations/0 rule 7, locations: "uk" can never match an ISO 3166 code: the United Kingdom is GB
6/id/0 rule 7, id: is empty, so decisions cannot name the rule
7/nicknames/2 rule "pasted", nicknames: "ann\u00a0lee" has a character that does not show, and matches only a request that has it too
`
	if got := messages(problems); err != nil || got != want {
		t.Errorf("got %v:\n%swant:\n%s", err, got, want)
	}
}

func TestRequestPrintsNoCard(t *testing.T) {
	r := Request{Account: "ann", BankCard: "4111111111111111"}
	var out bytes.Buffer
	fmt.Fprintf(&out, "%v %+v %#v %s %v", r, &r, r, []Request{r}, mustCompile(t, RuleSet{Deny: []Rule{{BankCards: texts(r.BankCard)}}}))
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "request", r)
	if strings.Contains(out.String(), "41111111") || strings.Count(out.String(), "ann") != 5 {
		t.Error(out.String())
	}
}

func TestZeroValuesDeny(t *testing.T) {
	if d := (*Policy)(nil).Check(Request{}); d.Allowed || d.Reason != ReasonUnavailable || d != (Decision{}) {
		t.Errorf("got %+v", d)
	}
}

var everyField = RuleSet{
	Allow: Allowlist{Accounts: texts("007"), Nicknames: texts("Émile"), IPs: texts("10.0.0.0/8")},
	Deny: []Rule{{
		ID: "all", Priority: -2, Absolute: true,
		Accounts: texts("a"), Nicknames: texts("n"), IPs: texts("::1"), Locations: texts("NO"), BankCards: texts("4111111111111111"),
	}},
}

const everyFieldV1 = `{"version":1,"allow":{"accounts":["007"],"nicknames":["Émile"],"ips":["10.0.0.0/8"]},` +
	`"deny":[{"id":"all","priority":-2,"accounts":["a"],"nicknames":["n"],"ips":["::1"],"locations":["NO"],` +
	`"bank_cards":["4111111111111111"],"absolute":true}]}`

func TestStoredFormat(t *testing.T) {
	for golden, set := range map[string]RuleSet{everyFieldV1: everyField, `{"version":1,"deny":[]}`: {}} {
		if got := string(Marshal(set)); got != golden {
			t.Errorf("Marshal gives %s", got)
		}
		if got, err := Unmarshal([]byte(golden)); err != nil || !reflect.DeepEqual(got, set) {
			t.Errorf("Unmarshal gives %+v, %v", got, err)
		}
	}
	for data, want := range map[string]string{
		``:                                  "EOF",
		`null`:                              "version is 0",
		`{"version":2,"new":1}`:             "version is 2",
		`{"version":1,"deny":[{"asn":[]}]}`: `unknown field "asn"`,
		`{"version":1}{}`:                   "more after",
		everyFieldV1[:100]:                  "EOF",
	} {
		if _, err := Unmarshal([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", data, err, want)
		}
	}
}

// Two sets that shared a digest would share a policy.
func TestDigestCoversEveryField(t *testing.T) {
	seen := map[digest]bool{}
	set := RuleSet{Deny: make([]Rule, 1)}
	for _, part := range []reflect.Value{reflect.ValueOf(&set.Allow).Elem(), reflect.ValueOf(&set.Deny[0]).Elem()} {
		for info, field := range part.Fields() {
			for _, v := range []any{"x", 1, true, texts("ab"), texts("a", "b")} {
				if reflect.TypeOf(v) != info.Type {
					continue
				}
				seen[digestOf(set)] = true
				field.Set(reflect.ValueOf(v))
				if seen[digestOf(set)] {
					t.Errorf("%s = %v does not change the digest", info.Name, v)
				}
				seen[digestOf(set)] = true
				field.SetZero()
			}
		}
	}
}

// A value that compiles, in any field, matches itself and survives storage.
func FuzzValue(f *testing.F) {
	for _, s := range texts("10.0.0.1/8", "fe80::1%a/64", "::ffff:1.2.3.4/120", " ſ\u212a ", "4111 1111", "hmac1:00000000:"+strings.Repeat("0", 32), everyFieldV1) {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		_, _ = Unmarshal([]byte(s))
		prefix, _ := parsePrefix(s)
		r := Request{Account: s, Nickname: s, Location: s, BankCard: s, IP: prefix.Addr()}
		for _, rule := range []Rule{{Accounts: texts(s)}, {Nicknames: texts(s)}, {Locations: texts(s)}, {BankCards: texts(s)}, {IPs: texts(s)}} {
			set := RuleSet{Deny: []Rule{rule}}
			p, err := Compile(set)
			if err != nil {
				continue
			}
			if d := p.Check(r); d.Reason != ReasonDenied && len(p.cardKeys) == 0 {
				t.Errorf("%+v does not match its own value: %+v", rule, d)
			}
			if stored, err := Unmarshal(Marshal(set)); err != nil || !reflect.DeepEqual(stored, set) {
				t.Errorf("%+v is stored as %+v, %v", set, stored, err)
			}
		}
	})
}
