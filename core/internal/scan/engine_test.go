package scan

import "testing"

// The cache forgets a name when another takes its slot, so a miss must be free too.
func TestClassifyingANameDoesNotAllocate(t *testing.T) {
	e, err := New(DefaultConfig())
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"PWD", "card number", "API_KEY_BILLING", "Value", "Args", "密码", "spring.datasource.hikari.data-source-properties.password"} {
		if n := testing.AllocsPerRun(10, func() { e.classify(name) }); n != 0 {
			t.Errorf("%q costs %v allocations", name, n)
		}
	}
}
