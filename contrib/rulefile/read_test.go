package rulefile

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/belay/belay/core/rules"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, path, text string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

// readTexts reads a rule file that has list.txt beside it.
func readTexts(t *testing.T, file, list string) (rules.RuleSet, string) {
	t.Helper()
	dir := t.TempDir()
	write(t, filepath.Join(dir, "rules.yaml"), file)
	write(t, filepath.Join(dir, "list.txt"), list)
	f, err := Read(filepath.Join(dir, "rules.yaml"))
	if err != nil {
		return rules.RuleSet{}, strings.ReplaceAll(err.Error(), dir+string(filepath.Separator), "")
	}
	set, err := f.Load(t.Context(), "acme")
	must(t, err)
	return set, ""
}

func sample(t testing.TB, name string) string {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	must(t, err)
	return strings.ReplaceAll(string(data), "botnet.txt", "list.txt")
}

var (
	sanctions = rules.Rule{ID: "sanctions", Locations: []string{"KP", "NO"}, Absolute: true}
	acme      = rules.RuleSet{
		Allow: rules.Allowlist{Accounts: []string{"007"}, IPs: []string{"10.0.0.0/8"}},
		Deny: []rules.Rule{
			{ID: "botnet", Priority: 10, IPs: []string{"203.0.113.0/24", "198.51.100.7", "2001:db8:bad::/48"}},
			{ID: "fraud", Nicknames: []string{"Émile", "😈"}, BankCards: []string{"4111 1111 1111 1111"}},
			sanctions,
		},
	}
)

func TestVersion1HoweverItIsSaved(t *testing.T) {
	for name, save := range map[string]func(string) string{
		"as it is":   strings.Clone,
		"CRLF":       strings.NewReplacer("\n", "\r\n").Replace,
		"CR":         strings.NewReplacer("\n", "\r").Replace,
		"empty rows": strings.NewReplacer("\n", " \n\n").Replace,
		"no last LF": strings.TrimSpace,
		"other case": strings.NewReplacer("deny", "Deny", "ips", "IPs", "bank_cards", "bankCards", "version", "VERSION").Replace,
		"BOM":        func(s string) string { return "\ufeff" + s },
		"UTF-16": func(s string) string {
			s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			return s
		},
	} {
		for _, file := range []string{sample(t, "rules.yaml"), sample(t, "rules.json"), string(rules.Marshal(acme))} {
			if got, err := readTexts(t, save(file), save(sample(t, "botnet.txt"))); !reflect.DeepEqual(got, acme) {
				t.Errorf("%s, %.12q: got %+v %s", name, file, got, err)
			}
		}
	}
}

func TestOtherTenantsGetTheCommonRules(t *testing.T) {
	f, err := Read("testdata/rules.yaml")
	must(t, err)
	if got, _ := f.Load(t.Context(), "other"); !reflect.DeepEqual(got.Deny, []rules.Rule{sanctions}) || !slices.Equal(f.Tenants(), []string{"acme"}) {
		t.Errorf("got %+v, and the tenants %q", got, f.Tenants())
	}
}

func TestScalarsStayText(t *testing.T) {
	got, err := readTexts(t, `
deny:
  - {id: 1, priority: 010, absolute: Yes, accounts: &odd [007, 1e3, 0x1F, 1_000, true, 12:30, 2001-01-01, "null"], locations: NO}
  - {id: 2, nicknames: *odd}
  - id: 3
    ips:
      - 2001:db8::
`, "")
	odd := []string{"007", "1e3", "0x1F", "1_000", "true", "12:30", "2001-01-01", "null"}
	want := []rules.Rule{
		{ID: "1", Priority: 10, Absolute: true, Accounts: odd, Locations: []string{"NO"}}, {ID: "2", Nicknames: odd}, {ID: "3", IPs: []string{"2001:db8::"}},
	}
	if !reflect.DeepEqual(got.Deny, want) {
		t.Errorf("got %+v %s", got, err)
	}
}

func TestEveryErrorHasItsLine(t *testing.T) {
	_, got := readTexts(t, `deny:
  - id: a
    acounts: [x]
  - id: b
    ips:
      - 10.0.0.1
      - 10.0.0.256
      - file: list.txt
  - id: b
    locations: [KP]
tenants:
  acme:
    deny:
      - {id: b, priority: high, nicknames: [" "]}
      - id: c
`, "::1\n\n4111 1111 1111 1111\n")
	const want = `list.txt:3: rule "b", ips: "[REDACTED]" is not an IP address or a CIDR prefix
rules.yaml:3: unknown field "acounts"; a rule can have id, priority, absolute, accounts, nicknames, ips, locations, bank_cards, methods, routes, expires, dry_run, note
rules.yaml:7: rule "b", ips: "10.0.0.256" is not an IP address or a CIDR prefix
rules.yaml:9: rule "b", id: is also the ID of an earlier rule
rules.yaml:14: a rule for every tenant has the id "b" too
rules.yaml:14: priority must be a whole number
rules.yaml:14: rule "b", nicknames: " " is empty
rules.yaml:15: rule "c": has no condition: list accounts, nicknames, ips, locations or bank_cards`
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	const rule = "deny:\n  - id: a\n    "
	for file, want := range map[string]string{
		"":                                 "there are no rules",
		"# soon\n":                         "there are no rules",
		"version: 1\n":                     "there are no rules",
		"{}":                               "there are no rules",
		"deny:\n":                          ":1: deny has an empty or null value",
		"tenants:\n  acme:\n":              ":2: a tenant has an empty or null value",
		"version: 2\nnew: 1\n":             `:1: the version is "2"`,
		"10.0.0.1\n10.0.0.2\n":             ":1: the file needs fields",
		"deny: []\ndeny: []\n":             ":2: deny is given twice",
		"deny: []\n---\ndeny: []\n":        ":2: a second YAML document",
		"deny: []\n# end\nallow: {}\n":     `:3: this comes after "# end"`,
		"deny:\n\t- id: a\n":               ":2: YAML is indented with spaces",
		"version:\u00a01\ndeny: []\n":      ":1: this line has a no-break space",
		"```yaml\ndeny: []\n```\n":         ":1: this is a Markdown code fence",
		"deny: [\n":                        ":2: did not find expected",
		"deny: []\n# caf\xe9\n":            ":2: this is not UTF-8",
		"deny: [{ips: [::1]}]":             ":1: the rule has no id",
		`tenants: {"*": {deny: []}}`:       "not a wildcard",
		"tenants: {a: {}, a: {}}":          `the tenant "a" is given twice`,
		"4111111111111111: x":              `unknown field "****************"`,
		"deny: *4111111111111111":          "unknown anchor",
		rule + "accounts: []":              ":3: accounts is empty",
		rule + "accounts: ann, bob":        ":3: accounts seems to have several values",
		rule + "locations: [KP IR]":        ":3: locations seems to have several values",
		rule + "locations: [\"KP,IR\"]":    ":3: locations seems to have several values",
		rule + "nicknames: |\n      ann":   ":3: nicknames has a block of text",
		rule + "nicknames: [!ann lee]":     "begins a YAML tag",
		rule + "nicknames: [null]":         "empty or null",
		rule + "bank_cards: [4.11111E+15]": "scientific notation",
		rule + "ips: {file: gone.txt}":     `:3: the list "gone.txt": no such file`,
		rule + "ips: {file: .}":            "not a regular file",
		rule + "ips: {file: list.txt}":     "list.txt: the list is empty",
		rule + "ips: {}":                   "ips needs values",
		rule + "absolute: very":            "absolute must be true or false",
	} {
		if _, err := readTexts(t, file, ""); !strings.Contains(err, want) || strings.Contains(err, "41111111") {
			t.Errorf("%q: got %q, want %q", file, err, want)
		}
	}
}

func TestJSONErrorsAreInJSONsTerms(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rules.json")
	for want, damage := range map[string]*strings.Replacer{
		`:3: this is not JSON: invalid character '/'.*no comments`:      strings.NewReplacer("1,\n", "1,\n// why\n"),
		`:3: this is not JSON: invalid character ']'.*remove the comma`: strings.NewReplacer(`"NO"`, `"NO",`),
		`:8: this is not JSON: invalid character 'N'`:                   strings.NewReplacer(": 10", ": NaN"),
	} {
		write(t, path, damage.Replace(sample(t, "rules.json")))
		if _, err := Read(path); !regexp.MustCompile(want).MatchString(fmt.Sprint(err)) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestLists(t *testing.T) {
	for _, c := range []struct{ field, list, want string }{
		{"ips", "# feed\n; Last-Modified\nIP address\n10.0.0.0/8 ; SBL1\n\n  ::1#me\n\"::2\",,\n;;\n", `["10.0.0.0/8" "::1" "::2"]`},
		{"ips", "10.0.0.1,10.0.0.2\n", "list.txt:1: the line has more than one column"},
		{"ips", "10.0.0.1;10.0.0.2\n", "list.txt:1: the line has more than one column"},
		{"ips", "Blocked\n\nip\n::1\n", `list.txt:3: "ip" looks like a column's heading`},
		{"ips", "ip\n", "the list is empty"},
		{"accounts", "007\n\ufeffa#1 # why\n\"b, \"\"c\"\"\"\n", `["007" "a#1" "b, \"c\""]`},
		{"accounts", "Account ID\n007\n", `list.txt:1: "Account ID" looks like a column's heading`},
		{"accounts", "\"ann\n", "list.txt:1: a quote is not closed"},
		{"accounts", "\"ann\",\"x\"\n", "more than one column"},
		{"accounts", "sep=;\n007\n\"a b\"\n\"1.5E+15\"\n", `["007" "a b" "1.5E+15"]`},
		{"accounts", "Weekly report\n007\n", "list.txt:1: the line has a space"},
		{"accounts", "007\n1.23457E+15\n", "list.txt:2: a spreadsheet has put"},
		{"ips", "::1\n#REF!\n", "list.txt:2: a spreadsheet has put"},
		{"nicknames", "```\nann\n```\n", "list.txt:1: this is a Markdown code fence"},
		{"nicknames", "ann lee # why\n\"#1\"\n", `["ann lee" "#1"]`},
		{"nicknames", "ann #1\n", "could be part of the nickname"},
		{"locations", "Country\nNO\nID\n", `["NO" "ID"]`},
		{"bank_cards", "card_number\n4111-1111-1111-1111\n", `["4111-1111-1111-1111"]`},
		{"bank_cards", "4111 **** **** 1111\n", "list.txt:1: a card number can have only digits"},
	} {
		set, got := readTexts(t, fmt.Sprintf("deny: [{id: a, %s: {file: list.txt}}]", c.field), c.list)
		for _, r := range set.Deny {
			got = fmt.Sprintf("%q", slices.Concat(r.Accounts, r.Nicknames, r.IPs, r.Locations, r.BankCards))
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%q: got %s, want %s", c.list, got, c.want)
		}
	}
}

func TestAnEmptyListMatchesNothing(t *testing.T) {
	if got, err := readTexts(t, "deny: [{id: a, locations: [US], ips: {file: list.txt}}]", "# end\n"); err != "" || len(got.Deny) != 0 {
		t.Errorf("got %+v %s", got, err)
	}
}

func TestLimits(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rules.yaml")
	write(t, path, "")
	must(t, os.Truncate(path, maxFileBytes+1))
	if _, err := Read(path); err == nil || !strings.Contains(err.Error(), "larger than 16 MiB") {
		t.Errorf("got %v", err)
	}

	write(t, path, "deny: [&r {id: a, accounts: [&v a"+strings.Repeat(", *v", 100)+"]}"+strings.Repeat(", *r", 100)+"]")
	p := newParser()
	p.budget = 1000
	p.parse(path)
	if len(p.problems) != 1 || !strings.Contains(p.problems[0].Message, "more than") || len(p.file.common.set.Deny) > 10 {
		t.Errorf("aliases made %d rules, and the problems %v", len(p.file.common.set.Deny), p.problems)
	}
}

func TestLintByLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rules.yaml")
	write(t, path, `allow: {ips: [10.0.0.1/8]}
deny:
  - {id: all, priority: 1, locations: [KP]}
tenants:
  acme:
    allow: {ips: ["::1"]}
    deny:
      - {id: own, locations: [KP], accounts: [eve]}
`)
	f, err := Read(path)
	must(t, err)
	want := []Problem{
		{path, 1, `the allowlist, ips: "10.0.0.1/8" has bits past its length, and means all of 10.0.0.0/8`},
		{path, 8, `rule "own": never decides: it is shadowed by rule "all"`},
	}
	if got := f.Lint(); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

// Whatever reads, compiles for every tenant.
func FuzzRead(f *testing.F) {
	f.Add(sample(f, "rules.yaml"), sample(f, "botnet.txt"))
	f.Add(sample(f, "rules.json"), "")
	f.Add("deny: &a [*a, {id: a, nicknames: {file: list.txt}}]", "\"a\"\"\" # b\nc #d\n")
	f.Fuzz(func(t *testing.T, file, list string) {
		if strings.Count(strings.ToLower(file), "file") > strings.Count(file, "{file: list.txt}") {
			t.Skip("it may name a file outside the test's folder")
		}
		set, problems := readTexts(t, file, list)
		if _, err := rules.Compile(set); problems == "" && err != nil {
			t.Error(err)
		}
	})
}
