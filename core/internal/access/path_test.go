package access

import (
	"strings"
	"testing"

	"github.com/belay/belay/core/redact"
)

func TestMaskPath(t *testing.T) {
	const token = "quince7204Lw" // It stands for T in the paths.
	for _, c := range []struct{ route, path, want string }{
		{"/reset/{token}", "/reset/abc", "/reset/*"},
		{"shop.example/reset/{token}/{$}", "/reset/abc/", "/reset/*/"},
		{"/reset/:token/:id", "/reset/abc/T", "/reset/*/T"},
		{"/reset/{token:[a-z]+}.json", "/reset/abc.json", "/reset/*"},
		{"/vault/{secret...}", "/vault/a/b", "/vault/*"},
		{"/vault/*secret", "/vault/a/b", "/vault/*"},
		{"/files/{name...}", "/files/a/T", "/files/a/T"},
		{"/oauth2callback/{id}", "/oauth2callback/T", "/oauth2callback/T"},

		{"", "/share/T/view/T", "/share/*/view/*"},
		{"", "/share/6f1c0b9e-4d7a-48c2-a3b5-e8d09f7c6a21", "/share/*"},
		{"", "/v2/orders/582135821358213/acknowledgements/x1", "/v2/orders/582135821358213/acknowledgements/x1"},
		{"", "/%E8%AE%A2%E5%8D%95%E8%AE%A2%E5%8D%95", "/%E8%AE%A2%E5%8D%95%E8%AE%A2%E5%8D%95"},
		{"/api/", "/api/share/T", "/api/share/*"},
		{"/api/*", "/api/share/T", "/api/share/*"},
		{"/share/{token}", "/api/share/T", "/api/share/*"},
	} {
		got := maskPath(redact.Default().Record(), c.route, strings.ReplaceAll(c.path, "T", token))
		if want := strings.NewReplacer("T", token, "*", "[REDACTED]").Replace(c.want); got != want {
			t.Errorf("%s on the route %q: got %s, want %s", c.path, c.route, got, want)
		}
	}
}

// FuzzMaskPath checks that any route and path are safe, and that with no route a token is
// masked wherever it stands.
func FuzzMaskPath(f *testing.F) {
	f.Add("/a/{token...}", "/a/b/c")
	f.Add("/{", "//%zz")
	f.Add("*", "*")
	f.Fuzz(func(t *testing.T, route, path string) {
		record := redact.Default().Record()
		maskPath(record, route, path)
		if got := maskPath(record, "", path+"/quince7204Lw"); strings.HasSuffix(got, "quince7204Lw") {
			t.Errorf("got %s", got)
		}
	})
}
