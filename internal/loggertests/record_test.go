// Package loggertests holds the Logger middleware to one behaviour on net/http, gin and echo.
package loggertests

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/internal/frameworks"
	"github.com/belay/belay/slogredact"
)

const secret = "k9Zq2xW7a1B2"

func request(method, target, body string, headers ...string) *http.Request {
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	return r
}

// serve sends r through Logger, with a logger that redacts nothing, and then Auth.
func serve(f frameworks.Framework, route string, h frameworks.Handler, r *http.Request, opts ...web.LoggerOption) (*frameworks.Logs, *httptest.ResponseRecorder) {
	logs, w := new(frameworks.Logs), httptest.NewRecorder()
	f.Serve(route, h, frameworks.Logger(logs.Logger(), opts...), frameworks.Auth()).ServeHTTP(w, r)
	return logs, w
}

func respond(status int, body string) frameworks.Handler {
	return func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
		w.WriteHeader(status)
		if body != "" {
			_, _ = io.WriteString(w, body)
		}
		return nil
	}
}

func expect(t *testing.T, got, want frameworks.Record) {
	t.Helper()
	for key, value := range want {
		if !reflect.DeepEqual(got[key], value) {
			t.Errorf("%s is %#v, want %#v", key, got[key], value)
		}
	}
}

func TestOneRecordForEachRequest(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		r := request("POST", "/users/7/reset/"+secret+"?api_key=x7Wv&page=2", "", "Tenant", "acme", "Account", "17")
		logs, w := serve(f, "/users/{id}/reset/{token}", respond(201, "hello"), r)
		record := logs.One(t)
		expect(t, record, frameworks.Record{
			"level": "INFO", "msg": "request", "method": "POST", "route": f.Route("/users/{id}/reset/{token}"), "path": "/users/7/reset/[REDACTED]",
			"query": "api_key=[REDACTED]&page=2", "status": 201.0, "bytes": 5.0, "client_ip": "192.0.2.1",
			"request_id": w.Header().Get("X-Request-Id"), "tenant": "acme", "account": "17",
		})
		if _, ok := record["duration"].(float64); !ok || w.Code != 201 || w.Body.String() != "hello" {
			t.Errorf("duration %v, response %d %q", record["duration"], w.Code, w.Body)
		}
	})
}

func TestTheLevelFollowsTheStatus(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		for status, level := range map[int]string{204: "INFO", 304: "INFO", 404: "WARN", 503: "ERROR"} {
			logs, _ := serve(f, "/a", respond(status, ""), request("GET", "/a", ""))
			expect(t, logs.One(t), frameworks.Record{"level": level, "status": float64(status)})
		}
		logs, w := serve(f, "/a", respond(200, ""), request("GET", "/missing", ""))
		expect(t, logs.One(t), frameworks.Record{"level": "WARN", "status": float64(w.Code), "route": ""})

		logs, w = serve(f, "/a", func(context.Context, http.ResponseWriter, *http.Request) error { return errors.New("token=" + secret) }, request("GET", "/a", ""))
		if expect(t, logs.One(t), frameworks.Record{"level": "ERROR", "status": float64(w.Code)}); f.Name != "nethttp" {
			expect(t, logs.One(t), frameworks.Record{"error": "token=[REDACTED]"})
		}
	})
}

func TestOptions(t *testing.T) {
	echo := func(_ context.Context, w http.ResponseWriter, r *http.Request) error {
		w.Header().Set("Set-Cookie", "sid="+secret)
		_, err := io.Copy(w, r.Body)
		return err
	}
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		body := `{"user":"ada","password":"x7Wv"}`
		logs, w := serve(f, "/a", echo, request("POST", "/a", body, "Authorization", "Bearer x7Wv", "Accept", "*/*"),
			web.WithRequestHeaders(), web.WithResponseHeaders("set-cookie"), web.WithBodies(100),
			web.WithAttrs(func(*http.Request) []slog.Attr { return []slog.Attr{slog.String("region", "eu"), slog.Int("pin", 7)} }))
		expect(t, logs.One(t), frameworks.Record{
			"request_headers": map[string]any{"Accept": "*/*", "Authorization": "[REDACTED]"}, "response_headers": map[string]any{"Set-Cookie": "[REDACTED]"},
			"request_body": `{"user":"ada","password":"[REDACTED]"}`, "response_body": `{"user":"ada","password":"[REDACTED]"}`, "region": "eu", "pin": "[REDACTED]",
		})
		if w.Body.String() != body {
			t.Errorf("the client got %q", w.Body)
		}

		// The limit falls inside the secret, which is known only by what follows it.
		body = "redis://:" + secret + "@cache" + strings.Repeat(" more", 100_000)
		logs, w = serve(f, "/a", echo, request("POST", "/a", body), web.WithBodies(14))
		if expect(t, logs.One(t), frameworks.Record{"request_body": "redis://:[RE…"}); w.Body.String() != body {
			t.Error("the body was not passed on whole")
		}

		logs, _ = serve(f, "/a", echo, request("GET", "/a", ""), web.WithSkip(func(r *http.Request) bool { return r.URL.Path == "/a" }))
		if logs.String() != "" {
			t.Errorf("a skipped request was logged: %s", logs)
		}
	})
}

func TestTheClientIPIgnoresUntrustedHeaders(t *testing.T) {
	trusted := web.WithTrustedProxies(netip.MustParsePrefix("192.0.2.0/24"))
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		r := request("GET", "/a", "", "X-Forwarded-For", "198.51.100.6, 203.0.113.9:4711", "X-Forwarded-For", "192.0.2.8", "X-Real-Ip", "198.51.100.6")
		logs, _ := serve(f, "/a", respond(200, ""), r)
		expect(t, logs.One(t), frameworks.Record{"client_ip": "192.0.2.1"})
		logs, _ = serve(f, "/a", respond(200, ""), r, trusted)
		expect(t, logs.One(t), frameworks.Record{"client_ip": "203.0.113.9"})
	})
}

func TestRequestIDs(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		for id, kept := range map[string]bool{"req-17": true, "": false, "a b": false, strings.Repeat("a", 129): false, "token=" + secret: false} {
			logs, w := serve(f, "/a", func(ctx context.Context, w http.ResponseWriter, _ *http.Request) error {
				web.Log(ctx).Info("inside")
				_, err := io.WriteString(w, web.RequestID(ctx))
				return err
			}, request("GET", "/a", "", "X-Request-Id", id))
			got := w.Body.String()
			if got == "" || (got == id) != kept {
				t.Errorf("given %q, the ID is %q", id, got)
			}
			for _, record := range logs.Records(t) {
				expect(t, record, frameworks.Record{"request_id": got})
			}
		}
	})
}

func TestTheRequestsCredentialsAreMaskedUnderAnyKey(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		basic := request("GET", "/a", "")
		basic.SetBasicAuth("ada", secret)
		for _, r := range []*http.Request{
			basic, request("GET", "/a", "", "Authorization", "Bearer "+secret), request("GET", "/a", "", "Cookie", "theme=dark; a="+secret),
			request("GET", "/a", "", "X-Api-Key", secret), request("GET", "/a?access_token=%6b"+secret[1:], ""),
		} {
			var own frameworks.Logs
			log := slog.New(slogredact.NewHandler(own.Logger().Handler(), nil))
			r.Header.Set("Account", secret)
			logs, _ := serve(f, "/a", func(ctx context.Context, _ http.ResponseWriter, _ *http.Request) error {
				web.Log(ctx).Info("unknown "+secret, "note", secret)
				log.InfoContext(ctx, "unknown "+secret, "note", secret)
				return nil
			}, r)
			if out := logs.String() + own.String(); strings.Contains(out, secret) || strings.Count(out, "unknown [REDACTED]") != 2 {
				t.Errorf("%v gives %s", r.Header, out)
			}
		}
	})
}

func TestAClientCannotBlankItsRecord(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		var logs frameworks.Logs
		log := slog.New(slogredact.NewHandler(logs.Logger().Handler(), nil))
		r := request("PROPFIND", "/payments", "", "Cookie", `a=192.0.2.1; b=/payments; c=PROPFIND; d=client_ip; e="status":200`)
		f.Serve("/payments", respond(200, ""), frameworks.Logger(log)).ServeHTTP(httptest.NewRecorder(), r)
		if expect(t, logs.One(t), frameworks.Record{"method": "PROPFIND", "client_ip": "192.0.2.1"}); f.Name == "gin" {
			r.Method, logs = "GET", frameworks.Logs{} // gin has no route for that method.
			f.Serve("/payments", respond(200, ""), frameworks.Logger(log)).ServeHTTP(httptest.NewRecorder(), r)
		}
		expect(t, logs.One(t), frameworks.Record{"route": "/payments", "status": 200.0})
	})
}

func TestTheLoggersOwnRedactorIsUsed(t *testing.T) {
	r, err := redact.New(redact.WithExemptKeys("token"))
	if err != nil {
		t.Fatal(err)
	}
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		var logs frameworks.Logs
		log := slog.New(slogredact.NewHandler(logs.Logger().Handler(), r))
		f.Serve("/a", respond(200, ""), frameworks.Logger(log)).ServeHTTP(httptest.NewRecorder(), request("GET", "/a?token=USDC&pin=7", ""))
		expect(t, logs.One(t), frameworks.Record{"query": "token=USDC&pin=[REDACTED]"})
	})
}

func TestANewlineCannotForgeARecord(t *testing.T) {
	const forged = "a\r\nlevel=INFO\x1b[2J"
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		r := request("POST", "/a%0Alevel=INFO", forged, "Note", forged, "Tenant", forged)
		r.URL.RawQuery = forged
		logs, _ := serve(f, "/{name}", func(_ context.Context, _ http.ResponseWriter, r *http.Request) error {
			_, _ = io.ReadAll(r.Body)
			return errors.New(forged)
		}, r, web.WithRequestHeaders(), web.WithBodies(100))
		record := logs.One(t)
		record["Note"] = record["request_headers"].(map[string]any)["Note"]
		for key, value := range record { // as a handler that escapes nothing would get them
			if text, _ := value.(string); strings.ContainsAny(text, "\r\n\x1b") {
				t.Errorf("%s is %q", key, text)
			}
		}
	})
}
