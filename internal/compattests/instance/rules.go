package main

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/belay/belay/contrib/rulefile"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/sqlstore"
)

const card = "4111111111111111"

const ruleFile = `version: 1
tenants:
  acme:
    allow:
      accounts: [007]
    deny:
      - id: botnet
        priority: 10
        ips: [198.51.100.0/24]
      - id: fraud
        nicknames: [Émile]
        bank_cards: ["%s"]
      - id: sanctions
        locations: [KP]
        absolute: true
# end
`

// useRules has the writer put one set of rules in a file, in SQL and in Redis. Both
// instances then decide the same requests by each of the three.
func useRules(ctx context.Context, store *sqlstore.RuleStore, cache rules.Cache) {
	cardKey := must(rules.NewCardKey([]byte(strings.Repeat("k", 32))))
	path := filepath.Join(*folder, "rules.yaml")
	if isWriter() {
		check(os.WriteFile(path, fmt.Appendf(nil, ruleFile, must(cardKey.Hash(card))), 0o600))
	}
	file := must(rulefile.Read(path))
	cached, version, err := cache.Get(ctx, "acme")
	check(err)
	if isWriter() {
		set := must(file.Load(ctx, "acme"))
		must(store.Save(ctx, "acme", set, 0))
		check(cache.Put(ctx, "acme", version, set, time.Hour))
		cached = &set
	}
	if cached == nil {
		report("rules in redis", "none")
		return
	}

	denied := netip.MustParseAddr("198.51.100.7")
	for _, source := range []struct {
		name  string
		store rules.Store
	}{{"file", file}, {"sql", store}, {"redis", rules.Static{"acme": *cached}}} {
		engine := rules.NewEngine(source.store, rules.WithCardKeys(cardKey))
		var decisions []string
		for _, request := range []rules.Request{
			{Account: "ann"},
			{IP: denied},
			{IP: denied, Account: "007"},
			{Nickname: "émile", BankCard: card},
			{Location: "KP", Account: "007"},
		} {
			request.Tenant = "acme"
			decision := engine.Check(ctx, request)
			decisions = append(decisions, fmt.Sprintf("%t/%s", decision.Allowed, decision.RuleID))
		}
		report("rules in "+source.name, "%s", decisions)
	}
}

// spendLimits spends two of five units under each algorithm.
func spendLimits(ctx context.Context, counters ratelimit.Store) {
	const day = 24 * time.Hour
	for _, c := range []struct {
		name  string
		limit ratelimit.Limit
	}{{"window", ratelimit.Window(5, day)}, {"smooth", ratelimit.Smooth(5, day, 5)}, {"lockout", ratelimit.Lockout(5, day)}} {
		limiter := must(ratelimit.New(c.name, c.limit, ratelimit.WithStore(counters, ratelimit.FailClosed)))
		key := ratelimit.Key{Tenant: "acme", Name: "ann"}
		decision := limiter.AllowN(ctx, key, 2)
		report("limit "+c.name, "%t, with %d left", decision.Allowed, decision.Remaining)
	}
}
