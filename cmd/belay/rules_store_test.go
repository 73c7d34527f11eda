package main

import (
	"strings"
	"testing"
)

func TestRulesInTheDatabase(t *testing.T) {
	t.Chdir(t.TempDir())
	store := keysStore(t).Rules()
	writeRules(t, "r.yaml", `deny: [{id: old, accounts: [bob], expires: 2020-01-01}]
tenants:
  acme:
    allow: [{id: office, ips: [10.0.0.0/8], note: The head office.}]
    deny: [{id: ban, accounts: ["007"], methods: POST, routes: /pay/*}]
`)
	wantRules(t, "", "get acme", 0, "revision 0")
	wantRules(t, "", "put acme r.yaml", 2, "give --revision")
	wantRules(t, "", "put amce r.yaml --revision 0", 2, `but not "amce"`)
	wantRules(t, "", "put acme r.yaml --revision 0", 0, "saved as revision 1")
	wantRules(t, "", "put acme r.yaml --revision 0", 1, "nothing was saved")

	file := strings.TrimSuffix(wantRules(t, "", "get acme", 0, "}\nrevision 1\n"), "revision 1\n")
	writeRules(t, "acme.json", file)
	wantRules(t, "", "put acme acme.json --revision 1", 0, "saved as revision 2")
	wantRules(t, "", "get acme", 0, file)

	wantRules(t, "", "explain --account 007", 0, "give --method and --path")
	wantRules(t, "", "explain --account 007 --method post --path /pay/1?x", 1, "  path matches \"/pay/*\"\n")
	wantRules(t, "", "explain --ip 10.0.0.1", 0, "entry \"office\"\n  ip matches \"10.0.0.0/8\"\n  note: \"The head office.\"\n")
	wantRules(t, oldRecords, "replay --stored", 1, `rule "ban": 1 request`)

	wantRules(t, "", "put ACME acme.json --revision 0", 0, "saved")
	wantRules(t, "", "lint", 1, `tenant "acme": warning: differs only in letter case from "ACME"`)
	wantRules(t, "", "lint", 1, `tenant "acme": warning: rule "old", expires: has passed`)
	wantRules(t, "", "lint r.yaml --dsn x", 2, "and not both")
	if tenants, err := store.Tenants(t.Context()); err != nil || len(tenants) != 2 {
		t.Errorf("got %q, %v", tenants, err)
	}
}
