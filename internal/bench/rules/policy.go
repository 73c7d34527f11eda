package main

import (
	"fmt"
	"math/rand/v2"
	"net/netip"

	"github.com/belay/belay/core/rules"
)

// scattered returns the nth of 2²⁴ distinct /24 networks, which are in no order.
func scattered(n int) netip.Addr {
	n *= 0x3779b1 // Any odd number permutes them.
	return netip.AddrFrom4([4]byte{byte(n >> 16), byte(n >> 8), byte(n), 9})
}

func network(n int) string { return netip.PrefixFrom(scattered(n), 24).Masked().String() }
func account(n int) string { return fmt.Sprintf("account-%08d", n) }

// ruleSet returns n rules, half on an account and half on a prefix. Each also lists the
// locations.
func ruleSet(n int, locations ...string) (set rules.RuleSet) {
	for i := range n {
		r := rules.Rule{ID: fmt.Sprint("rule-", i), Locations: locations}
		if i%2 == 0 {
			r.Accounts = []string{account(i)}
		} else {
			r.IPs = []string{network(i)}
		}
		set.Deny = append(set.Deny, r)
	}
	return set
}

// trial is a request, and the rule that must deny it, if any.
type trial struct {
	rules.Request
	ruleID string
}

// trials returns count requests, of which half are denied by a random one of the n rules.
func trials(count, n int) []trial {
	rng := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // Seeded on purpose.
	all := make([]trial, count)
	for i := range all {
		stranger := n + rng.IntN(1<<24-n)
		t := trial{Request: rules.Request{Tenant: "acme", Account: account(stranger), IP: scattered(stranger), Location: "NO"}}
		rule := rng.IntN(n)
		if i%2 == 0 {
			t.ruleID = fmt.Sprint("rule-", rule)
			if rule%2 == 0 {
				t.Account = account(rule)
			} else {
				t.IP = scattered(rule)
			}
		}
		all[i] = t
	}
	rng.Shuffle(count, func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}
