package main

import (
	"fmt"
	"log"
	"net/netip"
	"strings"

	"github.com/cedar-policy/cedar-go"

	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/internal/bench"
)

// cedarEntry gives Cedar one forbid policy for each rule. Its requests are made beforehand.
func cedarEntry(set rules.RuleSet, trials []trial) bench.Entry {
	var text strings.Builder
	text.WriteString("permit (principal, action, resource);\n")
	for _, r := range set.Deny {
		if r.IPs != nil {
			fmt.Fprintf(&text, "forbid (principal, action, resource) when { context.ip.isInRange(ip(%q)) };\n", r.IPs[0])
		} else {
			fmt.Fprintf(&text, "forbid (principal == Account::%q, action, resource);\n", r.Accounts[0])
		}
	}
	policies := bench.Must(cedar.NewPolicySetFromBytes("rules.cedar", []byte(text.String())))

	requests := make([]cedar.Request, len(trials))
	for i, t := range trials {
		requests[i] = cedar.Request{
			Principal: cedar.NewEntityUID("Account", cedar.String(t.Account)),
			Action:    cedar.NewEntityUID("Action", "call"),
			Resource:  cedar.NewEntityUID("Service", "api"),
			Context:   cedar.NewRecord(cedar.RecordMap{"ip": cedar.IPAddr(netip.PrefixFrom(t.IP, t.IP.BitLen()))}),
		}
	}
	return bench.Entry{Name: "Cedar", Ops: len(trials), Run: func() {
		for i, t := range trials {
			decision, _ := cedar.Authorize(policies, cedar.EntityMap{}, requests[i])
			if (decision == cedar.Allow) != (t.ruleID == "") {
				log.Panicf("Cedar decides %v otherwise", t.Request)
			}
		}
	}}
}
