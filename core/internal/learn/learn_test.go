package learn_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay/core/internal/learn"
	"github.com/belay/belay/core/internal/valueset"
	"github.com/belay/belay/core/redact"
)

const (
	form      = "application/x-www-form-urlencoded; charset=UTF-8"
	multipart = "multipart/form-data; boundary=b0und"
)

// learned passes body to a Body in pieces of the given size.
func learned(contentType, body string, size int) *valueset.Few {
	ctx := learn.Open(context.Background())
	b := learn.NewBody(ctx, redact.Default().Record(), contentType)
	for ; body != ""; body = body[min(size, len(body)):] {
		b.Add([]byte(body[:min(size, len(body))]))
	}
	b.End()
	return valueset.FromContext(ctx)
}

func part(name, value string) string {
	return "--b0und\r\nContent-Disposition: form-data; name=\"" + name + "\"\r\n\r\n" + value + "\r\n"
}

var bodies = []struct {
	name, contentType, body string
	secrets                 []string
}{
	{"member", "application/json", `{"user":"ordinary","password":"quince7204Lw","note":"ordinary"}`, []string{"quince7204Lw"}},
	{"escapes", "", `{"a":"\\","pass\u0077ord" : "qu\"in\\ce\u00e9\\","b":"ordinary"}`, []string{`qu"in\ceé\`}},
	{"nested", "", `[{"credentials":{"a":["firstOne1",{"b":"secondOne2"}]},"c":["ordinary"]}]`, []string{"firstOne1", "secondOne2"}},
	{"two words", "", `{"card":{"number":4000056655665556,"brand":"ordinary"}}`, []string{"4000056655665556"}},
	{"a name that is a value", "", `["password",1,"ordinary"]`, nil},
	{"a status", "", `{"session":"ordinary"}`, nil},
	{"scheme", "", `{"authorization":"Bearer quince7204Lw"}`, []string{"quince7204Lw"}},
	{"cut short", "", `{"password":"quince7204Lw`, []string{"quince7204Lw"}},
	{"JSON sent as a form", form, "\ufeff \n" + `{"token":"quince7204Lw"}`, []string{"quince7204Lw"}},
	{"deep", "", strings.Repeat(`{"a":`, 200) + `{"token":"quince7204Lw"}` + strings.Repeat("}", 199) + `,"b":"ordinary"}`, []string{"quince7204Lw"}},
	{"form", form, "a=ordinary&user%5Bpassword%5D=two+words%21&token=bad%zzescape", []string{"two words!", "bad%zzescape"}},
	{"multipart", multipart, part("a", "ordinary") + part("password", "quince7204Lw") + part("b", "ordinary") + "--b0und--", []string{"quince7204Lw"}},
	{"another type", "text/plain", "password=ordinary", nil},
}

func TestSecretsAreLearnedHoweverTheBodyIsCut(t *testing.T) {
	for _, c := range bodies {
		for size := 1; size <= min(len(c.body), 100); size++ {
			set := learned(c.contentType, c.body, size)
			for _, secret := range c.secrets {
				if !set.In(secret) {
					t.Fatalf("%s, in pieces of %d: %q was not learned", c.name, size, secret)
				}
			}
			if set.In("ordinary") {
				t.Fatalf("%s, in pieces of %d: an ordinary value was learned", c.name, size)
			}
		}
	}
}

func TestARedactorMadeEarlierLearnsToo(t *testing.T) {
	outer := learn.Open(t.Context())
	earlier := redact.Default().For(outer)
	inner := redact.ContextWithSecrets(outer, "anotherSecret")
	redact.Default().ContextWithBody(inner, "", []byte(`{"password":"quince7204Lw"}`))
	if got := earlier.String(`parsing "quince7204Lw"`); got != `parsing "[REDACTED]"` {
		t.Errorf("got %s", got)
	}
}

func TestAContextThatIsNotOpenIsLeftAlone(t *testing.T) {
	b := learn.NewBody(t.Context(), redact.Default().Record(), "")
	b.Add([]byte(`{"password":"quince7204Lw"}`))
	b.End()
	with := redact.Default().ContextWithBody(t.Context(), "", []byte(`{"password":"quince7204Lw"}`))
	if b != nil || !valueset.FromContext(with).In("quince7204Lw") || valueset.FromContext(t.Context()) != nil {
		t.Error("the secret is not in the new context alone")
	}
}

func TestLimits(t *testing.T) {
	var many strings.Builder
	for i := range 100 {
		fmt.Fprintf(&many, "token=secret%03d&", i)
	}
	if set := learned(form, many.String(), 512); !set.In("secret063") || set.In("secret064") {
		t.Error("the set does not end at 64 values")
	}
	long := "token=earlySecret&a=" + strings.Repeat("x", learn.MaxBody) + "&token=lateSecret"
	if set := learned(form, long, 4096); !set.In("earlySecret") || set.In("lateSecret") {
		t.Error("the search does not end at MaxBody")
	}
}

func FuzzBody(f *testing.F) {
	for _, c := range bodies {
		f.Add(c.body, uint8(3))
	}
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		for _, contentType := range []string{form, multipart} {
			whole, cut := learned(contentType, text, len(text)), learned(contentType, text, int(size)+1)
			if a, b := whole.Append(nil, text), cut.Append(nil, text); fmt.Sprint(a) != fmt.Sprint(b) {
				t.Errorf("%s: %v when whole, and %v in pieces", contentType, a, b)
			}
		}
		secret := "k9Zq2xW7" + strings.ToValidUTF8(text, "") + "."
		body, _ := json.Marshal(map[string]string{"a": text, "password": secret})
		if len(secret) <= valueset.MaxLen && !learned("", string(body), int(size)+1).In(secret) {
			t.Errorf("%q was not learned", secret)
		}
	})
}
