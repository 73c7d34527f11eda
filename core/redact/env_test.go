package redact_test

import (
	"slices"
	"strings"
	"testing"
)

func TestAddEnvSecrets(t *testing.T) {
	for name, value := range map[string]string{
		"BELAY_DB_PASSWORD": "k9Zq2xW7a1", "BELAY_URL": "postgres://app:x7Wv%2F4mQp@db/main", "BELAY_REGION": "eu-west-1", "BELAY_TOKEN": "short",
	} {
		t.Setenv(name, value)
	}
	r := must()
	added := slices.DeleteFunc(r.AddEnvSecrets(), func(name string) bool { return !strings.HasPrefix(name, "BELAY_") })
	if slices.Sort(added); !slices.Equal(added, []string{"BELAY_DB_PASSWORD", "BELAY_URL"}) {
		t.Errorf("added %v", added)
	}
	check(t, r, "«k9Zq2xW7a1» «x7Wv/4mQp» eu-west-1 short")
}
