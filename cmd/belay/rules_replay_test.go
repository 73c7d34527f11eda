package main

import (
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"runtime"
	"strings"
	"testing"

	"github.com/belay/belay/contrib/rulefile"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
)

const liveRules = `deny:
  - {id: sanctions, locations: [KP], absolute: true}
tenants:
  acme:
    allow: {accounts: [boss]}
    deny:
      - {id: botnet, ips: [203.0.113.0/24]}
      - {id: stolen, bank_cards: [4111111111111111]}
      - {id: trial, accounts: [carol], dry_run: true}
      - {id: refunds, accounts: [dave], methods: [POST], routes: ["/orders/{id}/refund"]}
`

// accessLog returns what the middleware logs of some requests, under the rules in live.yaml.
func accessLog(t *testing.T, newHandler func(io.Writer) slog.Handler, opts ...rules.Option) string {
	t.Helper()
	writeRules(t, "live.yaml", liveRules)
	file, err := rulefile.Read("live.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	log := slog.New(newHandler(&out))
	logger := web.NewAccessLog(log, web.WithTrustedProxies(netip.MustParsePrefix("192.0.2.0/24")))
	gate := web.NewRuleGate(rules.NewEngine(file, append(opts, rules.WithLogger(log))...), web.WithDefaultTenant("acme"),
		web.WithBankCard(func(r *http.Request) (string, error) { return r.Header.Get("Card"), nil }),
		web.WithLocation(func(r *http.Request, _ netip.Addr) (string, error) { return r.Header.Get("Country"), nil }))
	for _, v := range []struct{ tenant, account, ip, country, card, path string }{
		{"acme", "ann", "198.51.100.1", "NO", "", "/pay"},
		{"acme", "ann", "198.51.100.1", "NO", "5555555555554444", "/pay"},
		{"acme", "ann", "198.51.100.1", "NO", "4111111111111111", "/pay"},
		{"", "bob \"b\" x=1", "203.0.113.9", "", "", "/pay"},
		{"acme", "bob", "64:ff9b::203.0.113.9", "NO", "", "/pay"},
		{"acme", "bob", "unknown", "", "", "/pay"},
		{"acme", "boss", "203.0.113.9", "NO", "", "/pay"},
		{"acme", "carol", "198.51.100.2", "SE", "", "/pay"},
		{"acme", "dave", "198.51.100.3", "SE", "", "/orders/7/refund"},
		{"acme", "dave", "198.51.100.3", "SE", "", "/orders/7"},
		{"acme", "erin@example.com", "198.51.100.4", "SE", "", "/pay"},
		{"beta", "ann", "203.0.113.9", "KP", "", "/pay"},
		{"beta", "ann", "203.0.113.9", "SE", "", "/pay"},
	} {
		r := httptest.NewRequest(http.MethodPost, v.path, nil)
		r.Header = http.Header{"X-Forwarded-For": {v.ip}, "Country": {v.country}, "Card": {v.card}}
		exchange := logger.Begin(httptest.NewRecorder(), r)
		gate.Admit(exchange.Writer(), web.WithCaller(exchange.Request, web.Caller{Tenant: v.tenant, Account: v.account}))
		exchange.End(web.Outcome{})
	}
	return out.String()
}

func asJSON(w io.Writer) slog.Handler { return slog.NewJSONHandler(w, nil) }
func asText(w io.Writer) slog.Handler { return slog.NewTextHandler(w, nil) }

func TestReplayWithUnchangedRulesFindsNoDifference(t *testing.T) {
	t.Chdir(t.TempDir())
	for flags, opts := range map[string][]rules.Option{
		"":                        nil,
		" ":                       {rules.WithDryRun()},
		"--strict":                {rules.WithStrictSignals()},
		"--missing-signals-match": {rules.WithMissingSignalsMatch()},
	} {
		for _, format := range []func(io.Writer) slog.Handler{asJSON, asText} {
			wantRules(t, accessLog(t, format, opts...), "replay live.yaml "+flags, 0, "Replayed 13 requests: no difference.")
		}
	}
}

func TestReplayReportsWhatWouldChange(t *testing.T) {
	t.Chdir(t.TempDir())
	log := accessLog(t, asJSON)
	writeRules(t, "new.yaml", strings.NewReplacer("[KP]", "[SE]", ", dry_run: true", "", "203.0.113.0", "192.0.2.0").Replace(liveRules))
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(zipper, log)
	_ = zipper.Close()

	for name, saved := range map[string]string{
		"as it is":          log,
		"as text":           accessLog(t, asText),
		"gzipped":           zipped.String(),
		"with CRLF and BOM": "\ufeff" + strings.ReplaceAll(log, "\n", "\r\n"),
		"from a container":  strings.ReplaceAll(log, `{"time"`, `2026-01-02T03:04:05Z stderr F {"time"`),
	} {
		writeRules(t, "access.log", saved)
		out := wantRules(t, "", "replay new.yaml access.log", 1, "Replayed 13 requests: 7 would be decided differently.")
		for _, want := range []string{
			"Would be denied, by tenant and new rule:\n  tenant \"acme\", rule \"sanctions\": 3 requests\n    access.log:9: method=\"POST\" path=\"/pay\" account=\"carol\"",
			"  tenant \"beta\", rule \"sanctions\": 1 request\n",
			"rule that denied them:\n  tenant \"acme\", rule \"botnet\": 2 requests\n",
			"for want of a signal:\n  tenant \"acme\", rule \"stolen\": 2 requests\n",
			"  bank_card: 2 requests\n",
			"lines that are not access records: 1\n",
		} {
			if !strings.Contains(out, want) {
				t.Errorf("%s: the report lacks %q:\n%s", name, want, out)
			}
		}
	}
	writeRules(t, "new.yaml", strings.ReplaceAll(liveRules, ", dry_run: true", ""))
	wantRules(t, log, "replay new.yaml", 1, `rule "trial": 1 request`)
	wantRules(t, log, "replay new.yaml --tenant beta", 0, "Replayed 2 requests")
}

// The oldest release says nothing of locations or cards. These lines have zap's times.
const oldRecords = `{"ts":1600000000.5,"msg":"request","method":"GET","path":"/","status":403,"request_id":"a","tenant":"acme","account":"eve","rules":"denied","rule_id":"ban"}
{"ts":1700000000.5,"msg":"request","method":"GET","path":"/","status":200,"request_id":"b","tenant":"acme","account":"eve","rules":"no_match"}
`

func TestReplayJudgesExpiriesByEachRecordsTime(t *testing.T) {
	t.Chdir(t.TempDir())
	writeRules(t, "r.yaml", "deny: [{id: ban, accounts: [eve], expires: 2021-01-01}]")
	wantRules(t, oldRecords, "replay r.yaml", 0, "no difference")
	wantRules(t, oldRecords, "replay r.yaml --now", 1, "Would be allowed")
	wantRules(t, strings.ReplaceAll(oldRecords, "1700000000.5", `"yesterday"`), "replay r.yaml", 0, "judged as of now: 1 request")
	wantRules(t, oldRecords+`{"method":"GET","client_ip":"192.0.2.1","req`, "replay r.yaml", 0, "damaged or cut short: 1")
	writeRules(t, "r.yaml", "deny: [{id: abroad, locations: [KP]}]")
	wantRules(t, oldRecords, "replay r.yaml", 0, "  location: 2 requests\n")
}

func TestReplayOfNothingIsAnError(t *testing.T) {
	t.Chdir(t.TempDir())
	writeRules(t, "r.yaml", "deny: [{id: ban, accounts: [eve]}]")
	unchecked := strings.ReplaceAll(oldRecords, `"rules"`, `"other"`)
	wantRules(t, `203.0.113.9 - - [01/Jan/2026] "GET / HTTP/1.1" 200`, "replay r.yaml", 2, "found no access record")
	wantRules(t, unchecked, "replay r.yaml", 2, "give --unchecked")
	wantRules(t, unchecked, "replay r.yaml --unchecked", 1, `rule "ban": 2 requests`)
	wantRules(t, strings.ReplaceAll(oldRecords, `"tenant"`, `"other"`), "replay r.yaml", 2, "give --default-tenant")
	wantRules(t, "", "replay r.yaml gone.log", 2, "gone.log: no such file")
}

var replayRecords = flag.Int("replay-records", 60_000, "how many records TestReplayRunsInConstantMemory reads")

// Every record has a tenant of its own and is a difference, which is the worst case.
func TestReplayRunsInConstantMemory(t *testing.T) {
	t.Chdir(t.TempDir())
	writeRules(t, "r.yaml", "deny: [{id: ban, accounts: [eve]}]")
	reader, writer := io.Pipe()
	var heaps []uint64
	go func() {
		defer writer.Close()
		for i := 1; i <= *replayRecords; i++ {
			_, _ = fmt.Fprintf(writer, `{"method":"GET","path":"/","status":200,"request_id":"r%d","tenant":"t%[1]d","account":"eve","rules":"no_match"}`+"\n", i)
			if i == 2*maxGroups || i == *replayRecords {
				var memory runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&memory)
				heaps = append(heaps, memory.HeapAlloc)
			}
		}
	}()
	var out strings.Builder
	cmd := rulesCommand()
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetArgs([]string{"replay", "r.yaml"})
	cmd.SetIn(reader)
	cmd.SetOut(&out)
	status := run(t.Context(), cmd)
	if want := fmt.Sprintf("other tenants and rules: %d requests", *replayRecords-maxGroups); status != 1 || !strings.Contains(out.String(), want) {
		t.Fatalf("got status %d, and the report lacks %q", status, want)
	}
	t.Logf("the heap is %d bytes early on, and %d at the end", heaps[0], heaps[1])
	if heaps[1] > heaps[0]+1<<19 {
		t.Error("the heap grew")
	}
}

func FuzzAccessRecord(f *testing.F) {
	f.Add(oldRecords)
	f.Add(`time=2026-01-02T03:04:05Z msg=request method=GET status=200 request_id=a account="a \"b\"" rules_signals=account,ip?`)
	f.Fuzz(func(t *testing.T, line string) {
		record, ok := parseAccessRecord([]byte(line))
		if request, _ := record.request(); ok && (request.Method == "" || request.BankCard != "") {
			t.Errorf("%q gives %+v", line, record)
		}
	})
}
