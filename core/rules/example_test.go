package rules_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"time"

	"github.com/belay/belay/core/rules"
)

func Example() {
	engine := rules.NewEngine(rules.Static{"acme": {
		Allow: rules.Allowlist{IPs: []string{"10.0.0.0/8"}},
		Deny: []rules.Rule{
			{ID: "sanctions", Locations: []string{"KP"}, Absolute: true},
			{ID: "fraud", Nicknames: []string{"mallory"}},
		},
	}})

	office := netip.MustParseAddr("10.1.2.3")
	for _, r := range []rules.Request{
		{Tenant: "acme", Nickname: "Mallory"},
		{Tenant: "acme", Nickname: "Mallory", IP: office},
		{Tenant: "acme", Location: "kp", IP: office},
	} {
		d := engine.Check(context.Background(), r)
		fmt.Printf("%t %s %q\n", d.Allowed, d.Reason, d.RuleID)
	}
	// Output:
	// false denied "fraud"
	// true allowed_ip ""
	// false denied "sanctions"
}

// A rule can be confined to a route, can expire, and can be tried before it is enforced.
func ExampleRule() {
	policy, err := rules.Compile(rules.RuleSet{Deny: []rules.Rule{
		{
			ID: "refund-abuse", Note: "Chargebacks in March.", Accounts: []string{"mallory"},
			Methods: []string{"POST"}, Routes: []string{"/orders/{id}/refund"},
			Expires: time.Date(2027, 4, 1, 0, 0, 0, 0, time.UTC),
		},
		{ID: "trial", Accounts: []string{"eve"}, DryRun: true},
	}})
	if err != nil {
		log.Fatal(err)
	}

	march := time.Date(2027, 3, 25, 0, 0, 0, 0, time.UTC)
	for _, r := range []rules.Request{
		{Account: "mallory", Method: "POST", Path: "/orders/7/refund", Time: march},
		{Account: "mallory", Method: "POST", Path: "/orders/7/pay", Time: march},
		{Account: "mallory", Method: "POST", Path: "/orders/7/refund", Time: march.AddDate(0, 1, 0)},
		{Account: "eve"},
	} {
		d := policy.Check(r)
		fmt.Printf("allowed=%t dry_run=%t rule=%q\n", d.Allowed, d.DryRun, d.RuleID)
	}
	// Output:
	// allowed=false dry_run=false rule="refund-abuse"
	// allowed=true dry_run=false rule=""
	// allowed=true dry_run=false rule=""
	// allowed=true dry_run=true rule="trial"
}

// Leaving the card out does not get a payment past a rule on cards.
func ExampleWithMissingSignalsMatch() {
	engine := rules.NewEngine(rules.Static{"": {Deny: []rules.Rule{
		{ID: "stolen", BankCards: []string{"4000 0000 0000 9979"}, Routes: []string{"/pay"}},
	}}}, rules.WithMissingSignalsMatch())

	for _, path := range []string{"/pay", "/help"} {
		fmt.Println(path, engine.Check(context.Background(), rules.Request{Path: path}).Reason)
	}
	// Output:
	// /pay missing_signal
	// /help no_match
}
