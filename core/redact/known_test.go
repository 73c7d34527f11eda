package redact_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/belay/belay/core/redact"
)

func knowing(t *testing.T, values ...string) *redact.Redactor {
	t.Helper()
	r := must()
	for _, value := range values {
		if err := r.AddSecret(value); err != nil {
			t.Fatal(err)
		}
	}
	return r
}

func TestKnownValueInEveryEncoding(t *testing.T) {
	const value = `k9 "Zq"/2x&é<W7>?`
	quoted, _ := json.Marshal(value)
	twice, _ := json.Marshal(string(quoted))
	for _, r := range []*redact.Redactor{knowing(t, value+"\n"), must().For(redact.ContextWithSecrets(t.Context(), value))} {
		check(t, r, strings.Join([]string{
			"echo «" + value + "» twice",
			`{"a":«` + string(quoted) + `→"[REDACTED]"»}`,
			`{"a":«` + string(twice) + `→"\"[REDACTED]\""»}`,
			`said «` + strconv.QuoteToASCII(value) + `→"[REDACTED]"»`,
			"/a?x=«" + url.QueryEscape(value) + "»&y=1",
			"/a/«" + url.PathEscape(value) + "»/b",
		}, "\n"))
	}
	r := knowing(t, value)
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawURLEncoding} {
		for _, before := range []string{"", "a", "a:", "ada:"} {
			in := encoding.EncodeToString([]byte(before + value + "!"))
			if got := r.String("blob " + in + " end"); strings.Contains(got, in[8:16]) || !strings.HasSuffix(got, " end") {
				t.Errorf("in base64 after %q: %s", before, got)
			}
		}
	}
}

func TestKnownValueOfManyLines(t *testing.T) {
	r := knowing(t, "{\n  \"kid\": \"k9Zq2xW7a1B2\",\n  \"d\": \"x7Wv4mQp0z\"\n}\n")
	for _, got := range []string{r.String("got {\n  \"kid\": \"k9Zq2xW7a1B2\",\n"), written(r, "a\n  \"d\": \"x7Wv4mQp0z\"\n}\n")} {
		if strings.Contains(got, "k9Zq") || strings.Contains(got, "x7Wv") {
			t.Errorf("a line shows: %q", got)
		}
	}
	check(t, r, "{⏎}⏎{\"a\":1}")
}

func TestRotation(t *testing.T) {
	r := knowing(t, "old-k9Zq2xW7", "new-x7Wv4mQp", "old-k9Zq2xW7")
	check(t, r, "«old-k9Zq2xW7» «new-x7Wv4mQp»")
	r.RemoveSecret("old-k9Zq2xW7")
	check(t, r, "old-k9Zq2xW7 «new-x7Wv4mQp»")
}

func TestUnsafeValuesAreRefused(t *testing.T) {
	for _, value := range []string{"", "k9Zq2xW", "  k9Zq  \n", "k9Zq\nk9Zq\nk9Zq", strings.Repeat("k9Zq", 20_000)} {
		if err := must().AddSecret(value); err == nil || strings.Contains(err.Error(), "k9Zq") {
			t.Errorf("%.20q: got error %v", value, err)
		}
	}
}

func TestAddSecretWhileLogging(t *testing.T) {
	r := knowing(t, "first-k9Zq2xW7")
	var wg sync.WaitGroup
	for g := range 4 {
		wg.Go(func() {
			for i := range 1000 {
				value := fmt.Sprintf("v%d-%08d-k9", g, i)
				if err := r.AddSecret(value); err != nil {
					t.Error(err)
				}
				if got := r.String("first-k9Zq2xW7 " + value); got != "[REDACTED] [REDACTED]" {
					t.Errorf("got %s", got)
					return
				}
				if i%2 == 0 {
					r.RemoveSecret(value)
				}
			}
		})
	}
	wg.Wait()
}

func TestContextSecretsStayWithTheirContext(t *testing.T) {
	r := must()
	outer := redact.ContextWithSecrets(context.Background(), "k9Zq2xW7a1", "short")
	inner := redact.ContextWithSecrets(outer, "x7Wv4mQp0z")
	check(t, r.For(inner), "«k9Zq2xW7a1» «x7Wv4mQp0z» short")
	check(t, r.For(outer), "«k9Zq2xW7a1» x7Wv4mQp0z")
	check(t, r, "k9Zq2xW7a1 x7Wv4mQp0z")
}
