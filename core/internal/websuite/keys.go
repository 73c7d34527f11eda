package websuite

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/web"
)

var keyCases = cases{
	testEachSpellingOfAKeyIsTheSameKey,
	testMissingAndMalformedKeys,
	testWhichMethodsNeedAKey,
	testKeyFromHeader,
	testKeyFromField,
	testKeyFromFingerprintLastsForItsWindow,
	testKeyFromFunc,
	testKeysAreScoped,
	testKeyScopeFunction,
	testWithNoCallerOneUserNeverGetsAnothersResponse,
	testAKeyLastsForItsTTL,
	testTheHandlerAndTheAccessRecordKnowTheKey,
}

// echoKey answers with the key and the body that the handler sees.
func echoKey(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
	body, err := io.ReadAll(r.Body)
	return errors.Join(err, write(w, 201, web.IdempotencyKey(ctx)+"|"+string(body)))
}

func testEachSpellingOfAKeyIsTheSameKey(t *testing.T, f *Framework) {
	s := setup{handler: echoKey}.start(t, f)
	first := s.send(newRequest("POST /pay", "body", keyHeader, `a\b`)).isFresh(201)
	if first.body != `a\b|body` {
		t.Errorf("the handler saw %q", first.body)
	}
	for _, header := range [][]string{
		{keyHeader, `"a\\b"`},
		{keyHeader, `"a\\b";version=2`},
		{"X-Idempotency-Key", `a\b`},
		{keyHeader, `a\b`, "X-Idempotency-Key", `"a\\b"`},
		{keyHeader, "", "X-Idempotency-Key", `a\b`},
	} {
		s.send(newRequest("POST /pay", "body", header...)).isReplayOf(first)
	}
	s.send(newRequest("POST /pay", "body", keyHeader, `A\B`)).isFresh(201)
	s.send(newRequest("POST /pay", "body", keyHeader, strings.Repeat("k", 255))).isFresh(201)
}

func testMissingAndMalformedKeys(t *testing.T, f *Framework) {
	required, optional := setup{}.start(t, f), setup{options: options{web.WithOptionalKey()}}.start(t, f)
	for _, header := range [][]string{nil, {keyHeader, ""}, {keyHeader, `""`}, {keyHeader, `" "`}, {keyHeader, "null"}, {keyHeader, "undefined"}} {
		required.send(newRequest("POST /pay", "", header...)).isProblem(400, request.CodeKeyMissing)
		optional.send(newRequest("POST /pay", "", header...)).isFresh(201)
		optional.send(newRequest("POST /pay", "", header...)).isFresh(201)
	}
	for _, header := range [][]string{
		{keyHeader, "a b"}, {keyHeader, "é"}, {keyHeader, `"open`}, {keyHeader, `"a"b`}, {keyHeader, `"a\n"`},
		{keyHeader, `"a", "b"`}, {keyHeader, strings.Repeat("k", 256)}, {keyHeader, "a", keyHeader, "b"}, {keyHeader, "a", "X-Idempotency-Key", "b"},
	} {
		required.send(newRequest("POST /pay", "", header...)).isProblem(400, request.CodeKeyInvalid)
		optional.send(newRequest("POST /pay", "", header...)).isProblem(400, request.CodeKeyInvalid)
	}
	required.ran(0)
	first := optional.send(payment()).isFresh(201)
	optional.send(payment()).isReplayOf(first)
}

func testWhichMethodsNeedAKey(t *testing.T, f *Framework) {
	usual, chosen := setup{}.start(t, f), setup{options: options{web.WithIdempotentMethods("delete")}}.start(t, f)
	for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE"} {
		for s, want := range map[*service]bool{usual: method == "POST" || method == "PATCH", chosen: method == "DELETE"} {
			s.send(newRequest(method+" /pay", "", keyHeader, method)).isFresh(201)
			if got := s.send(newRequest(method+" /pay", "", keyHeader, method)).replayed(); got != want {
				t.Errorf("%s guarded: %v, want %v", method, got, want)
			}
		}
	}
}

func testKeyFromHeader(t *testing.T, f *Framework) {
	s := setup{options: options{web.WithKeyFromHeader("x-delivery")}}.start(t, f)
	s.send(payment()).isProblem(400, request.CodeKeyMissing)
	first := s.send(newRequest("POST /hook", "", "X-Delivery", "7")).isFresh(201)
	s.send(newRequest("POST /hook", "", "X-Delivery", "7")).isReplayOf(first)
}

func testKeyFromField(t *testing.T, f *Framework) {
	s := setup{options: options{web.WithKeyFromField("order.no")}, handler: echoKey}.start(t, f)
	parts, partsType := multipartBody("boundary", "order.no", "in parts")
	for key, c := range map[string][2]string{
		"A-1":              {`{"order":{"no":"A-1"}}`, "application/json"},
		"9007199254740993": {`{"order":{"no":9007199254740993}}`, "application/json"},
		"9007199254740992": {`{"order":{"no":9007199254740992}}`, "application/json"},
		"from curl":        {`{"order":{"no":"from curl"}}`, formType},
		"订单 2":             {"order.no=%E8%AE%A2%E5%8D%95+2", formType},
		"in parts":         {parts, partsType},
	} {
		first := s.send(newRequest("POST /pay", c[0], "Content-Type", c[1])).isFresh(201)
		if first.body != key+"|"+c[0] {
			t.Errorf("the handler saw %q, want the key %q and the whole body", first.body, key)
		}
		s.send(newRequest("POST /pay", c[0], "Content-Type", c[1])).isReplayOf(first)
		s.send(newRequest("POST /refund", c[0], "Content-Type", c[1])).isFresh(201)
	}
	s.send(newRequest("POST /pay", `{"order":{"no":"A-1"},"amount":9}`)).isProblem(422, request.CodeKeyMismatch)
	s.send(newRequest("POST /pay", "order.no=1&order.no=2", "Content-Type", formType)).isProblem(400, request.CodeKeyInvalid)

	optional := setup{options: options{web.WithKeyFromField("order.no"), web.WithOptionalKey()}, handler: echoKey}.start(t, f)
	for _, body := range []string{``, `{}`, `{"order":null}`, `{"order":{"no":null}}`, `{"order":{"no":""}}`, `{"order":`} {
		s.send(newRequest("POST /pay", body)).isProblem(400, request.CodeKeyMissing)
		if got := optional.send(newRequest("POST /pay", body)).isFresh(201).body; got != "|"+body {
			t.Errorf("unguarded, the handler saw %q of %q", got, body)
		}
	}
	for _, body := range []string{`{"order":{"no":true}}`, `{"order":{"no":{}}}`, `{"order":{"no":[1]}}`} {
		optional.send(newRequest("POST /pay", body)).isProblem(400, request.CodeKeyInvalid)
	}
}

func testKeyFromFingerprintLastsForItsWindow(t *testing.T, f *Framework) {
	onFakeClock(t, f, func(t *testing.T) {
		s := setup{options: options{web.WithKeyFromFingerprint(10 * time.Second)}}.start(t, f)
		time.Sleep(5 * time.Second) // The window starts with the request, not with the clock.
		first := s.send(newRequest("POST /vote", `{"a":1,"b":2}`, "Cookie", "s=ann")).isFresh(201)
		time.Sleep(9 * time.Second)
		s.send(newRequest("POST /vote", `{"b":2, "a":1}`, "Cookie", "s=ann")).isReplayOf(first)
		s.send(newRequest("POST /vote", `{"a":1,"b":3}`, "Cookie", "s=ann")).isFresh(201)
		s.send(newRequest("POST /vote", `{"a":1,"b":2}`, "Cookie", "s=bob")).isFresh(201)
		time.Sleep(2 * time.Second)
		s.send(newRequest("POST /vote", `{"a":1,"b":2}`, "Cookie", "s=ann")).isFresh(201)
	})
}

func testKeyFromFunc(t *testing.T, f *Framework) {
	s := setup{handler: echoKey, options: options{f.WithKeyFromFunc(func(r *http.Request, body []byte) (string, error) {
		if string(body) == "bad" {
			return "", errors.New("for the operator")
		}
		again, err := io.ReadAll(r.Body)
		return string(again), err
	})}}.start(t, f)
	first := s.send(newRequest("POST /pay", "seven")).isFresh(201)
	if first.body != "seven|seven" {
		t.Errorf("the handler saw %q", first.body)
	}
	s.send(newRequest("POST /pay", "seven")).isReplayOf(first)
	s.send(newRequest("POST /pay", "")).isProblem(400, request.CodeKeyMissing)
	s.send(newRequest("POST /pay", "null")).isProblem(400, request.CodeKeyMissing)
	if got := s.send(newRequest("POST /pay", "bad")).isProblem(400, request.CodeKeyInvalid); strings.Contains(got.body, "operator") || !strings.Contains(s.logs.String(), "operator") {
		t.Errorf("the function's error belongs in the log alone; the client got %s", got.body)
	}
}

func testKeysAreScoped(t *testing.T, f *Framework) {
	store := idempotent.NewMemoryStore()
	s := setup{store: store}.start(t, f)
	first := s.send(payment("Tenant", "ab", "Account", "c", "Nickname", "old", "Authorization", "Bearer old")).isFresh(201)
	s.send(payment("Tenant", "ab", "Account", "c", "Nickname", "new", "Authorization", "Bearer new")).isReplayOf(first)
	s.send(payment("Tenant", "ab", "Account", "d")).isFresh(201)
	s.send(payment("Tenant", "xy", "Account", "c")).isFresh(201)
	s.send(payment("Tenant", "a", "Account", "bc")).isFresh(201)
	s.send(payment()).isFresh(201)

	setup{store: store}.start(t, f).send(payment("Tenant", "ab", "Account", "c")).isReplayOf(first)
	setup{store: store, options: options{web.WithService("other")}}.start(t, f).send(payment("Tenant", "ab", "Account", "c")).isFresh(201)
}

func testKeyScopeFunction(t *testing.T, f *Framework) {
	s := setup{options: options{f.WithKeyScope(func(r *http.Request) string { return r.Header.Get("Shop") })}}.start(t, f)
	first := s.send(payment("Shop", "1", "Account", "ann", "Authorization", "a")).isFresh(201)
	s.send(payment("Shop", "1", "Account", "bob", "Authorization", "b")).isReplayOf(first)
	s.send(payment("Shop", "2", "Account", "ann")).isFresh(201)

	s.send(payment("Account", "ann")).isFresh(201)
	s.send(payment("Account", "bob")).isFresh(201) // An empty scope is not one that all share.
}

func testWithNoCallerOneUserNeverGetsAnothersResponse(t *testing.T, f *Framework) {
	for _, name := range []string{"Authorization", "Cookie", "X-Api-Key", "Apikey", "X-Auth-Token", "X-Session-Id", "X-Forwarded-User"} {
		for _, caller := range [][]string{nil, {"Tenant", "t", "Nickname", "no account"}} {
			s := setup{}.start(t, f)
			first := s.send(payment(append(caller, name, "ann")...)).isFresh(201)
			s.send(payment(append(caller, name, "bob")...)).isProblem(422, request.CodeKeyMismatch)
			s.send(payment(caller...)).isProblem(422, request.CodeKeyMismatch)
			s.send(payment(append(caller, name, "ann", "X-Stripe-Client-User-Agent", "2")...)).isReplayOf(first)
		}
	}
}

func testAKeyLastsForItsTTL(t *testing.T, f *Framework) {
	onFakeClock(t, f, func(t *testing.T) {
		for ttl, opts := range map[time.Duration]options{24 * time.Hour: nil, time.Minute: {web.WithKeyTTL(time.Minute)}} {
			s := setup{options: opts}.start(t, f)
			first := s.send(payment()).isFresh(201)
			time.Sleep(ttl - time.Second)
			s.send(payment()).isReplayOf(first)
			time.Sleep(2 * time.Second)
			s.send(payment()).isFresh(201)
		}
	})
}

func testTheHandlerAndTheAccessRecordKnowTheKey(t *testing.T, f *Framework) {
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	var scoped, traced string
	s := setup{handler: func(ctx context.Context, w http.ResponseWriter, _ *http.Request) error {
		scoped, traced = idempotent.ScopedKey(ctx), idempotent.TraceID(ctx)
		return write(w, 201, "")
	}}.start(t, f)
	s.send(payment("Traceparent", "00-"+trace+"-00f067aa0ba902b7-01")).isFresh(201)
	r := s.logs.only()
	expectRoute(t, r, "/{name}")
	expect(t, r, record{"idempotency_key": "k", "idempotency_record": scoped})
	if scoped == "" || traced != trace {
		t.Errorf("the handler saw the key %q and the trace %q", scoped, traced)
	}
	s.send(payment())
	s.send(newRequest("POST /other", "", keyHeader, "k"))
	s.send(newRequest("POST /pay", ""))
	s.send(newRequest("POST /pay", "", keyHeader, `"`))
	s.hadOutcomes("stored", "replayed", "mismatch", "missing", "invalid")

	s.send(newRequest("POST /pay", "", keyHeader, "new", "X-Request-Id", "req-1"))
	if traced != "req-1" {
		t.Errorf("with no trace, want the request's ID, got %q", traced)
	}
}
