package main

import (
	"strings"
	"testing"
)

func TestDemo(t *testing.T) {
	var out strings.Builder
	if err := run(&out); err != nil {
		t.Fatalf("%v, after:\n%s", err, &out)
	}
	for _, want := range []string{"Authorization=[REDACTED]", "chargebacks", "429, Retry-After", "charges: 1, replays: 19", "step=duplicate", "ledger entries: 2"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the demo does not show %q:\n%s", want, &out)
		}
	}
	for _, secret := range []string{"sk_test_", "4000000000000002", "cvv=737", "9f8e7d6c5b4a", "hunter2", "9123 4567", "Marina"} {
		shown := 0
		for line := range strings.Lines(out.String()) {
			if !strings.Contains(line, secret) {
				continue
			}
			shown++
			if !strings.HasPrefix(line, "   without") {
				t.Errorf("%q leaks in %s", secret, line)
			}
		}
		if shown == 0 {
			t.Errorf("%q is never sent", secret)
		}
	}
}
