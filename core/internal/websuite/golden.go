package websuite

import (
	"context"
	"encoding/hex"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/web"
)

var goldenCases = cases{
	testGoldenKeysAndFingerprints,
	testGoldenResponsesAreWritten,
	testGoldenResponsesAreRead,
	testGoldenTrailers,
}

// The values in this file are in users' databases. If a test here fails, the code
// is wrong: add a version to the format, and leave these as they are.

func testGoldenKeysAndFingerprints(t *testing.T, f *Framework) {
	parts, partsType := multipartBody("boundary", "note", "hi", "f.txt", "content")
	ann := []string{"Tenant", "acme", "Account", "ann", keyHeader, "k"}
	cases := []struct {
		name, line, body string
		header           []string
		options          options
		key, fingerprint string
	}{
		{"JSON", "POST /pay?b=2&a=1", `{"z": [1.50, "\u00e9\n"], "a": null}`, ann, nil,
			"http:a8b8c3b85b7bac5ead93405ba84aa8da", "01d16c0bdbae20e0e400ca63cc6a79e8f0cdd760fc8c27be7d22039b53b53c269b"},
		{"anonymous form", "PATCH /pay", "b=2&a=x+y", []string{keyHeader, "k", "Authorization", "Bearer t", "X-Api-Key", "s", "Content-Type", formType}, nil,
			"http:44b4c4edae7af4d181863e30c006e6e5", "017062ce3f072d73451ba2bb2223863353b966363f201d6e82f37f512dc7e1ea01"},
		{"multipart", "POST /pay", parts, append(ann, "Content-Type", partsType), options{web.WithService("payments")},
			"payments:68ef30722de91aa0bd387004e75a656e", "01854bb69053e38c8725f956d5baea31caadb0657aa2f539372f1542f5939e05e6"},
		{"raw, scoped", "POST /pay", "raw", ann, options{f.WithKeyScope(func(*http.Request) string { return "shop" })},
			"http:632e07c2aeca0c848e8113167be0ff05", "01cdf1c7542f6d82e9f9f74dd06dfb33fd3639c7d7ca5e09b0772a309c23c44201"},
		{"field", "POST /hook", `{"id":7}`, ann, options{web.WithKeyFromField("id"), web.WithIgnoredBody()},
			"http:49becfacafa94f272f99465430a526d6", "015786a1b1dd44481c0e44f74891f9aa8576b4dedc6748803cba21b2cf0430bc20"},
		{"window", "POST /vote", `{"at":1}`, ann, options{web.WithKeyFromFingerprint(time.Second), web.WithIgnoredFields("at")},
			"http:b4beda303efeb9444e1249f94dea2108", "0158877138b75adbb3ac5f234bd76434ea1f6eb882892106473d47cc9f9de23844"},
		{"keyed", "POST /pay", "", ann, options{web.WithEncryption(key1)},
			"http:a8b8c3b85b7bac5ead93405ba84aa8da", "8193c6edc160da2ba35812c3d65b4eb99ad88f96d597a5608844bf975ba3bbbbd0"},
	}
	for _, c := range cases {
		store := newSpy()
		setup{store: store, options: c.options}.start(t, f).send(newRequest(c.line, c.body, c.header...)).isFresh(201)
		if got := hex.EncodeToString(store.op.Fingerprint); store.op.Key != c.key || got != c.fingerprint {
			t.Errorf("%s: the key is %s and the fingerprint %s", c.name, store.op.Key, got)
		}
	}
}

const (
	goldenResponse = "belay/1 201\n=Content-Type: application/json\n-Date\n=Link: <a>\n+Link: <b>\n+Vary: Origin\n\n{\"id\":7}"
	goldenOmitted  = "belay/1 201 omitted\n\n"
	// goldenSealed is goldenResponse under key1, in the record of [payment].
	goldenSealed = "belay-sealed/1 2026-01\n" +
		"\xa8\xc0\x92\x6b\x3e\x64\xd1\x0a\x54\x91\xc6\x1f\x4a\xe6\xa5\x05\x62\x9c\x86\xd5\xc0\x55\x74\x90\xe1\x7b" +
		"\xeb\x7b\xee\x53\xa9\x6e\x20\x4f\xc8\x63\xa1\xd9\x21\x92\x1f\xec\x62\xff\xbf\xfd\xf5\xbc\x74\x9a\x59\x50" +
		"\x65\x3c\xbe\xf7\x67\x3f\xb0\xd3\xe9\xc6\x6c\x73\x40\x58\xd2\xc9\x76\x8e\xe5\x7a\xd2\x1b\x04\x9c\xab\xd7" +
		"\x4c\x41\xe2\xff\xe4\xa3\x4f\x96\x36\x1f\xa9\xf1\xde\x95\x2f\xd6\x7f\x95\x21\x64\x06\x03\x2a\x91\xb4\xed" +
		"\x53\x49\x03\x18\xcf\xd1\x00\x43\xf5\xce\xcd\x0f\x3e\xb8\xad\x07\xfc\x39\x89"
)

func testGoldenResponsesAreWritten(t *testing.T, f *Framework) {
	for want, opts := range map[string]options{goldenResponse: nil, goldenOmitted: {web.WithMaxResponseBytes(1)}} {
		store := newSpy()
		setup{store: store, options: opts, handler: func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
			h := w.Header()
			h["Vary"], h["Link"], h["Date"], h["Content-Type"] = []string{"Origin"}, []string{"<a>", "<b>"}, nil, []string{"application/json"}
			return write(w, 201, `{"id":7}`)
		}}.start(t, f).send(payment())
		if f.AlwaysSendsDate {
			want = strings.Replace(want, "-Date\n", "", 1)
		}
		if string(store.value) != want {
			t.Errorf("stored %q, want %q", store.value, want)
		}
	}
}

func testGoldenResponsesAreRead(t *testing.T, f *Framework) {
	replay := func(value string) reply {
		return setup{options: options{web.WithEncryption(key2, key1)}, store: holding(value)}.start(t, f).send(payment())
	}
	for _, value := range []string{goldenResponse, goldenSealed} {
		replay(value).isReplayOf(reply{status: 201, body: `{"id":7}`}).has("Content-Type", "application/json").has("Link", "<a>", "<b>").has("Vary", "Origin")
	}
	replay(goldenOmitted).isProblem(410, request.CodeResponseNotKept)
}

func testGoldenTrailers(t *testing.T, f *Framework) {
	skipIf(t, f.NoTrailers, "NoTrailers")
	const golden = "belay/1 200\n=Trailer:Digest: 1\n=Trailer:Took: 2\n+Trailer:Took: 3\n\nbody"
	store := newSpy()
	setup{store: store, handler: withTrailers}.start(t, f).send(payment())
	if string(store.value) != golden {
		t.Errorf("stored %q, want %q", store.value, golden)
	}
	setup{store: holding(golden)}.start(t, f).send(payment()).says("body").hasTrailers()
}
