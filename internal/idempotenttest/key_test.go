package idempotenttest

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/internal/frameworks"
)

// echoKey answers with the key and the body that the handler sees.
func echoKey(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
	body, err := io.ReadAll(r.Body)
	return errors.Join(err, write(w, 201, web.IdempotencyKey(ctx)+"|"+string(body)))
}

func TestEachSpellingOfAKeyIsTheSameKey(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		s := setup{handler: echoKey}.start(t, f)
		first := s.send(request("POST /pay", "body", keyHeader, `a\b`)).isFresh(201)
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
			s.send(request("POST /pay", "body", header...)).isReplayOf(first)
		}
		s.send(request("POST /pay", "body", keyHeader, `A\B`)).isFresh(201)
		s.send(request("POST /pay", "body", keyHeader, strings.Repeat("k", 255))).isFresh(201)
	})
}

func TestMissingAndMalformedKeys(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		required, optional := setup{}.start(t, f), setup{options: options{web.WithOptionalKey()}}.start(t, f)
		for _, header := range [][]string{nil, {keyHeader, ""}, {keyHeader, `""`}, {keyHeader, `" "`}, {keyHeader, "null"}, {keyHeader, "undefined"}} {
			required.send(request("POST /pay", "", header...)).isProblem(400)
			optional.send(request("POST /pay", "", header...)).isFresh(201)
			optional.send(request("POST /pay", "", header...)).isFresh(201)
		}
		for _, header := range [][]string{
			{keyHeader, "a b"}, {keyHeader, "a\x01"}, {keyHeader, "é"}, {keyHeader, `"open`}, {keyHeader, `"a"b`}, {keyHeader, `"a\n"`},
			{keyHeader, `"a", "b"`}, {keyHeader, strings.Repeat("k", 256)}, {keyHeader, "a", keyHeader, "b"}, {keyHeader, "a", "X-Idempotency-Key", "b"},
		} {
			required.send(request("POST /pay", "", header...)).isProblem(400)
			optional.send(request("POST /pay", "", header...)).isProblem(400)
		}
		required.ran(0)
		first := optional.send(payment()).isFresh(201)
		optional.send(payment()).isReplayOf(first)
	})
}

func TestMethods(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		usual, chosen := setup{}.start(t, f), setup{options: options{web.WithIdempotentMethods("delete")}}.start(t, f)
		for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE"} {
			for s, want := range map[*service]bool{usual: method == "POST" || method == "PATCH", chosen: method == "DELETE"} {
				s.send(request(method+" /pay", "", keyHeader, method)).isFresh(201)
				if got := s.send(request(method+" /pay", "", keyHeader, method)).replayed(); got != want {
					t.Errorf("%s guarded: %v, want %v", method, got, want)
				}
			}
		}
	})
}

func TestKeyFromHeader(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		s := setup{options: options{web.WithKeyFromHeader("x-delivery")}}.start(t, f)
		s.send(payment()).isProblem(400)
		first := s.send(request("POST /hook", "", "X-Delivery", "7")).isFresh(201)
		s.send(request("POST /hook", "", "X-Delivery", "7")).isReplayOf(first)
	})
}

func TestKeyFromField(t *testing.T) {
	const form = "application/x-www-form-urlencoded"
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		s := setup{options: options{web.WithKeyFromField("order.no")}, handler: echoKey}.start(t, f)
		parts, partsType := multipartBody("boundary", "order.no", "in parts")
		for key, c := range map[string][2]string{
			"A-1":              {`{"order":{"no":"A-1"}}`, "application/json"},
			"9007199254740993": {`{"order":{"no":9007199254740993}}`, "application/json"},
			"9007199254740992": {`{"order":{"no":9007199254740992}}`, "application/json"},
			"from curl":        {`{"order":{"no":"from curl"}}`, form},
			"订单 2":             {"order.no=%E8%AE%A2%E5%8D%95+2", form},
			"in parts":         {parts, partsType},
		} {
			first := s.send(request("POST /pay", c[0], "Content-Type", c[1])).isFresh(201)
			if first.body != key+"|"+c[0] {
				t.Errorf("the handler saw %q, want the key %q and the whole body", first.body, key)
			}
			s.send(request("POST /pay", c[0], "Content-Type", c[1])).isReplayOf(first)
			s.send(request("POST /refund", c[0], "Content-Type", c[1])).isFresh(201)
		}
		s.send(request("POST /pay", `{"order":{"no":"A-1"},"amount":9}`)).isProblem(422)
		s.send(request("POST /pay", "order.no=1&order.no=2", "Content-Type", form)).isProblem(400)

		optional := setup{options: options{web.WithKeyFromField("order.no"), web.WithOptionalKey()}, handler: echoKey}.start(t, f)
		for _, body := range []string{``, `{}`, `{"order":null}`, `{"order":{"no":null}}`, `{"order":{"no":""}}`, `{"order":`} {
			s.send(request("POST /pay", body)).isProblem(400)
			if got := optional.send(request("POST /pay", body)).isFresh(201).body; got != "|"+body {
				t.Errorf("unguarded, the handler saw %q of %q", got, body)
			}
		}
		for _, body := range []string{`{"order":{"no":true}}`, `{"order":{"no":{}}}`, `{"order":{"no":[1]}}`} {
			optional.send(request("POST /pay", body)).isProblem(400)
		}
	})
}

func TestKeyFromFingerprintLastsForItsWindow(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		synctest.Test(t, func(t *testing.T) {
			s := setup{options: options{web.WithKeyFromFingerprint(10 * time.Second), web.WithKeyTTL(time.Hour)}}.start(t, f)
			time.Sleep(5 * time.Second) // The window starts with the request, not with the clock.
			first := s.send(request("POST /vote", `{"a":1,"b":2}`, "Cookie", "s=ann")).isFresh(201)
			time.Sleep(9 * time.Second)
			s.send(request("POST /vote", `{"b":2, "a":1}`, "Cookie", "s=ann")).isReplayOf(first)
			s.send(request("POST /vote", `{"a":1,"b":3}`, "Cookie", "s=ann")).isFresh(201)
			s.send(request("POST /vote", `{"a":1,"b":2}`, "Cookie", "s=bob")).isFresh(201)
			time.Sleep(2 * time.Second)
			s.send(request("POST /vote", `{"a":1,"b":2}`, "Cookie", "s=ann")).isFresh(201)
		})
	})
}

func TestKeyFromFunc(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		s := setup{handler: echoKey, options: options{web.WithKeyFromFunc(func(r *http.Request, body []byte) (string, error) {
			if string(body) == "bad" {
				return "", errors.New("for the operator")
			}
			again, err := io.ReadAll(r.Body)
			return string(again), err
		})}}.start(t, f)
		first := s.send(request("POST /pay", "seven")).isFresh(201)
		if first.body != "seven|seven" {
			t.Errorf("the handler saw %q", first.body)
		}
		s.send(request("POST /pay", "seven")).isReplayOf(first)
		s.send(request("POST /pay", "")).isProblem(400)
		s.send(request("POST /pay", "null")).isProblem(400)
		if got := s.send(request("POST /pay", "bad")).isProblem(400); strings.Contains(got.body, "operator") || !strings.Contains(s.logs.String(), "operator") {
			t.Errorf("the function's error belongs in the log alone; the client got %s", got.body)
		}
	})
}

func TestKeysAreScoped(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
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
	})
}

func TestKeyScopeFunction(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		s := setup{options: options{web.WithKeyScope(func(r *http.Request) string { return r.Header.Get("Shop") })}}.start(t, f)
		first := s.send(payment("Shop", "1", "Account", "ann", "Authorization", "a")).isFresh(201)
		s.send(payment("Shop", "1", "Account", "bob", "Authorization", "b")).isReplayOf(first)
		s.send(payment("Shop", "2", "Account", "ann")).isFresh(201)

		s.send(payment("Account", "ann")).isFresh(201)
		s.send(payment("Account", "bob")).isFresh(201) // An empty scope is not one that all share.
	})
}

func TestWithNoCallerOneUserNeverGetsAnothersResponse(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		for _, name := range []string{"Authorization", "Cookie", "X-Api-Key", "Apikey", "X-Auth-Token", "X-Session-Id", "X-Forwarded-User"} {
			for _, caller := range [][]string{nil, {"Tenant", "t", "Nickname", "no account"}} {
				s := setup{}.start(t, f)
				first := s.send(payment(append(caller, name, "ann")...)).isFresh(201)
				s.send(payment(append(caller, name, "bob")...)).isProblem(422)
				s.send(payment(caller...)).isProblem(422)
				s.send(payment(append(caller, name, "ann", "X-Stripe-Client-User-Agent", "2")...)).isReplayOf(first)
			}
		}
	})
}

func TestTTL(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		synctest.Test(t, func(t *testing.T) {
			for ttl, opts := range map[time.Duration]options{24 * time.Hour: nil, time.Minute: {web.WithKeyTTL(time.Minute)}} {
				s := setup{options: opts}.start(t, f)
				first := s.send(payment()).isFresh(201)
				time.Sleep(ttl - time.Second)
				s.send(payment()).isReplayOf(first)
				time.Sleep(2 * time.Second)
				s.send(payment()).isFresh(201)
			}
		})
	})
}

func TestMountedTwice(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		store := idempotent.NewMemoryStore()
		s := setup{store: store, inner: []frameworks.Middleware{guard(store)}}.start(t, f)
		first := s.send(payment()).isFresh(201)
		s.send(payment()).isReplayOf(first)
	})
}

func TestTheHandlerAndTheAccessRecordKnowTheKey(t *testing.T) {
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		var scoped, traced string
		s := setup{handler: func(ctx context.Context, w http.ResponseWriter, _ *http.Request) error {
			scoped, traced = idempotent.ScopedKey(ctx), idempotent.TraceID(ctx)
			return write(w, 201, "")
		}}.start(t, f)
		s.send(payment("Traceparent", "00-"+trace+"-00f067aa0ba902b7-01")).isFresh(201)
		record := s.logs.One(t)
		if record["idempotency_key"] != "k" || record["idempotency_record"] != scoped || scoped == "" || traced != trace || record["route"] != f.Route("/{name}") {
			t.Errorf("the handler saw the key %q and the trace %q; the record is %v", scoped, traced, record)
		}
		s.send(payment())
		s.send(request("POST /other", "", keyHeader, "k"))
		s.send(request("POST /pay", ""))
		s.send(request("POST /pay", "", keyHeader, `"`))
		s.hadOutcomes("stored", "replayed", "mismatch", "missing", "invalid")

		if s.send(request("POST /pay", "", keyHeader, "new", "X-Request-Id", "req-1")); traced != "req-1" {
			t.Errorf("with no trace, want the request's ID, got %q", traced)
		}
	})
}
