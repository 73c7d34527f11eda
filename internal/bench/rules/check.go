package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/casbin/casbin/v2"
	"github.com/casbin/casbin/v2/model"

	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/internal/bench"
)

func checkTables() []bench.Table {
	scaling := func(title string, callers int, locations ...string) bench.Table {
		return bench.Table{Title: title, Rounds: 101, Entries: func() (entries []bench.Entry) {
			for _, n := range []int{10, 1000, 100_000} {
				entries = append(entries, engineEntry(fmt.Sprint(n, " rules"), ruleSet(n, locations...), trials(callers, n)))
			}
			return entries
		}}
	}
	return []bench.Table{
		scaling("Check, 1,000 callers", 1000),
		scaling("Check, 100,000 callers", 100_000),
		scaling("Check, 1,000 callers, all rules share a location", 1000, "NO"),
		scaling("Check, 100,000 callers, all rules share a location", 100_000, "NO"),
		{Title: "Check with each setting, 1,000 rules", Rounds: 101, Entries: settingEntries},
		{Title: "Check beside Casbin and Cedar, 1,000 rules", Rounds: 21, Entries: func() []bench.Entry {
			set, requests := ruleSet(1000), trials(200, 1000)
			return []bench.Entry{engineEntry("Belay", set, requests), casbinEntry(set, requests), cedarEntry(set, requests)}
		}},
	}
}

// settingEntries gives every rule one setting that does not change what it decides.
func settingEntries() []bench.Entry {
	entry := func(name string, change func(*rules.Rule)) bench.Entry {
		set, requests := ruleSet(1000), trials(1000, 1000)
		for i := range set.Deny {
			change(&set.Deny[i])
		}
		for i := range requests {
			requests[i].Method, requests[i].Path = "POST", "/orders/1234/pay"
		}
		return engineEntry(name, set, requests)
	}
	return []bench.Entry{
		entry("plain", func(*rules.Rule) {}),
		entry("an expiry", func(r *rules.Rule) { r.Expires = time.Now().Add(time.Hour) }),
		entry("a method and a route", func(r *rules.Rule) { r.Methods, r.Routes = []string{"POST"}, []string{"/orders/{id}/pay"} }),
	}
}

func engineEntry(name string, set rules.RuleSet, requests []trial) bench.Entry {
	ctx, e := context.Background(), rules.NewEngine(rules.Static{"acme": set}, rules.WithTTL(time.Hour))
	for _, t := range requests {
		if d := e.Check(ctx, t.Request); d.RuleID != t.ruleID || d.Allowed != (t.ruleID == "") {
			log.Panicf("%s: %v gets %+v, and not the rule %q", name, t.Request, d, t.ruleID)
		}
	}
	return bench.Entry{Name: name, Ops: len(requests), Run: func() {
		for i := range requests {
			e.Check(ctx, requests[i].Request)
		}
	}}
}

// casbinModel stops at the first rule that denies, and parses an address only for a rule
// that has a prefix.
const casbinModel = `
[request_definition]
r = account, ip
[policy_definition]
p = kind, value, eft
[policy_effect]
e = !some(where (p.eft == deny))
[matchers]
m = p.kind == "account" && r.account == p.value || p.kind == "ip" && ipMatch(r.ip, p.value)
`

func casbinEntry(set rules.RuleSet, requests []trial) bench.Entry {
	e := bench.Must(casbin.NewEnforcer(bench.Must(model.NewModelFromString(casbinModel))))
	for _, r := range set.Deny {
		kind := "account"
		if r.IPs != nil {
			kind = "ip"
		}
		bench.Must(e.AddPolicy(kind, slices.Concat(r.Accounts, r.IPs)[0], "deny"))
	}
	return bench.Entry{Name: "Casbin", Ops: len(requests), Run: func() {
		for _, t := range requests {
			if bench.Must(e.Enforce(t.Account, t.IP.String())) != (t.ruleID == "") {
				log.Panicf("Casbin decides %v otherwise", t.Request)
			}
		}
	}}
}
