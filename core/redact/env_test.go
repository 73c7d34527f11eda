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
	slices.Sort(added)
	if !slices.Equal(added, []string{"BELAY_DB_PASSWORD", "BELAY_URL"}) {
		t.Errorf("added %v", added)
	}
	check(t, r, "«k9Zq2xW7a1» «x7Wv/4mQp» eu-west-1 short")
}

func TestAddEnvSecretsTakesOnlyWhatIsSafeToMaskEverywhere(t *testing.T) {
	for name, value := range map[string]string{
		"BELAY_API_KEY_BILLING": "k9Zq2xW7a1", "BELAY_TOKEN_EXCHANGE_STYLE": "automatic", "BELAY_PASSWORD_PROMPTING": "interactive",
		"BELAY_CREDENTIALS": "/etc/app/sa.json", "BELAY_LOCAL": "postgres://postgres:postgres@db/shop", "BELAY_OWN": "mysql://reporting:reporting@db",
		"BELAY_BROKEN": "postgres://app:plainwords#x@db/main", "BELAY_DSN": "app:otherwords@tcp(db)/main", "BELAY_PAGE": "https://example.com:8443/team/members/@ada",
	} {
		t.Setenv(name, value)
	}
	r := must()
	added := slices.DeleteFunc(r.AddEnvSecrets(), func(name string) bool { return !strings.HasPrefix(name, "BELAY_") })
	slices.Sort(added)
	if !slices.Equal(added, []string{"BELAY_API_KEY_BILLING", "BELAY_BROKEN", "BELAY_DSN"}) {
		t.Errorf("added %v", added)
	}
	check(t, r, "«k9Zq2xW7a1» «plainwords» «plainwords#x» «otherwords» automatic interactive postgres reporting /etc/app/sa.json")
}
