package nethttpmw_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/nethttpmw"
)

// These tests are of what only net/http can do. The conformance suite has the rest.

var discard = slog.New(slog.DiscardHandler)

func once(opts ...web.IdempotentOption) middleware {
	return nethttpmw.Idempotent(idempotent.NewMemoryStore(), opts...)
}

func denyBotnet() middleware {
	engine := rules.NewEngine(rules.Static{"acme": {Deny: []rules.Rule{{IPs: []string{"203.0.113.0/24"}}}}})
	return nethttpmw.Rules(engine, web.WithDefaultTenant("acme"))
}

func post(h http.Handler, path string) int {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, path, nil)
	r.Header.Set("Idempotency-Key", "k")
	h.ServeHTTP(w, r)
	return w.Code
}

func TestAStrippedPrefixIsPartOfThePath(t *testing.T) {
	guarded, mux := wrap(hello, once()), http.NewServeMux()
	mux.Handle("/shop1/", http.StripPrefix("/shop1", guarded))
	mux.Handle("/shop2/", http.StripPrefix("/shop2", guarded))
	if first, second := post(mux, "/shop1/pay"), post(mux, "/shop2/pay"); first != 200 || second != 422 {
		t.Errorf("got %d and then %d", first, second)
	}
}

func TestATokenIsMaskedWhereTheRouteIsHidden(t *testing.T) {
	inner, outer := http.NewServeMux(), http.NewServeMux()
	inner.Handle("/share/{token}", hello)
	outer.Handle("/api/", http.StripPrefix("/api", inner))
	copying := each(func(_ http.ResponseWriter, r *http.Request) *http.Request { return r.WithContext(r.Context()) })
	for path, h := range map[string]http.Handler{
		"/api/share/quince7204Lw": outer,
		"/share/quince7204Lw":     copying(inner),
		"//share/quince7204Lw":    inner, // The mux redirects it.
	} {
		var out bytes.Buffer
		post(wrap(h, nethttpmw.Logger(slog.New(slog.NewTextHandler(&out, nil)))), path)
		if !strings.Contains(out.String(), "/share/[REDACTED] ") {
			t.Errorf("the record is %s", &out)
		}
	}
}

func TestRulesSeeAPeerThatMiddlewareHasRewritten(t *testing.T) {
	realIP := each(func(_ http.ResponseWriter, r *http.Request) *http.Request {
		r.RemoteAddr = "203.0.113.9"
		return r
	})
	var out bytes.Buffer
	status := post(wrap(hello, nethttpmw.Logger(slog.New(slog.NewTextHandler(&out, nil))), realIP, denyBotnet()), "/")
	if status != 403 || !strings.Contains(out.String(), " client_ip=203.0.113.9 ") {
		t.Errorf("got %d, and the record %s", status, &out)
	}
}

func TestAProxyOnARealUnixSocket(t *testing.T) {
	dir, err := os.MkdirTemp("", "belay") //nolint:usetesting // A socket's path must be short.
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	socket := filepath.Join(dir, "http")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	handler := wrap(hello, nethttpmw.Logger(discard, web.WithTrustedUnixSocket()), denyBotnet())
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}}
	server.Start()
	defer server.Close()

	dial := func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }
	proxy := &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	for client, want := range map[string]int{"203.0.113.9": 403, "198.51.100.20": 200} {
		r, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://service.test/", nil)
		r.Header.Set("X-Forwarded-For", client)
		response, err := proxy.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("%s got %d, want %d", client, response.StatusCode, want)
		}
	}
}

func TestUploadsAreRemovedBehindEachMiddleware(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	for name, m := range map[string]middleware{"Logger": nethttpmw.Logger(discard), "Rules": denyBotnet(), "Idempotent": once()} {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		file, _ := form.CreateFormFile("file", "a.txt")
		_, _ = file.Write([]byte("content"))
		form.Close()
		r := httptest.NewRequest(http.MethodPost, "/", &body)
		r.Header = http.Header{"Content-Type": {form.FormDataContentType()}, "Idempotency-Key": {"k"}}

		var during []os.DirEntry
		m(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_ = r.ParseMultipartForm(0)
			during, _ = os.ReadDir(dir)
		})).ServeHTTP(httptest.NewRecorder(), r)
		if after, _ := os.ReadDir(dir); len(during) != 1 || len(after) != 0 {
			t.Errorf("%s: %d temporary files during the request, and %d after it", name, len(during), len(after))
		}
	}
}

// The documentation warns of http.TimeoutHandler inside Idempotent, and advises this.
func TestNoRetryRunsBesideAHandlerThatHasTimedOut(t *testing.T) {
	timeout := func(next http.Handler) http.Handler { return http.TimeoutHandler(next, time.Second, "") }
	synctest.Test(t, func(t *testing.T) {
		runs := 0
		slow := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			runs++
			time.Sleep(10 * time.Second)
			w.WriteHeader(http.StatusCreated)
		})
		h := wrap(slow, nethttpmw.Logger(discard), timeout, once(web.WithHandlerTimeout(time.Second)))
		timedOut, beside := post(h, "/"), post(h, "/")
		time.Sleep(time.Minute)
		if later := post(h, "/"); timedOut != 503 || beside != 409 || later != 201 || runs != 1 {
			t.Errorf("got %d, %d and %d, from %d runs", timedOut, beside, later, runs)
		}
	})
}

func serveHTTP2(t *testing.T, h http.Handler) (pay func() *http.Response) {
	server := httptest.NewUnstartedServer(h)
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	return func() *http.Response {
		r, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, nil)
		r.Header.Set("Idempotency-Key", "k")
		response, err := server.Client().Do(r)
		if err != nil || response.ProtoMajor != 2 {
			t.Fatalf("got %v, %v", response, err)
		}
		return response
	}
}

func TestTrailersAreReplayedOverHTTP2(t *testing.T) {
	pay := serveHTTP2(t, wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Trailer", "Digest")
		w.WriteHeader(http.StatusCreated)
		w.Header().Set("Digest", "1")
		w.Header().Set(http.TrailerPrefix+"Took", "2")
	}), once()))
	for range 2 {
		response := pay()
		_, err := io.ReadAll(response.Body)
		response.Body.Close()
		if got := fmt.Sprint(response.Trailer); err != nil || got != "map[Digest:[1] Took:[2]]" {
			t.Errorf("with the header %v, the trailers are %s: %v", response.Header, got, err)
		}
	}
}

func TestAClientThatStopsReadingOverHTTP2CannotKeepAHandler(t *testing.T) {
	returned, event := make(chan struct{}), make([]byte, 1<<20)
	pay := serveHTTP2(t, wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		defer close(returned)
		w.Header().Set("Content-Type", "text/event-stream")
		for err := error(nil); err == nil; _, err = w.Write(event) {
			w.(http.Flusher).Flush()
		}
	}), nethttpmw.Logger(discard), once(web.WithHandlerTimeout(500*time.Millisecond))))
	defer pay().Body.Close()
	select {
	case <-returned:
	case <-time.After(time.Minute):
		t.Error("the handler is still blocked")
	}
}

func TestAConsumedBodyOfUnknownLengthIsRefusedOverHTTP2(t *testing.T) {
	guarded := nethttpmw.Idempotent(idempotent.NewMemoryStore())(http.NotFoundHandler())
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		guarded.ServeHTTP(w, r)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()

	r, err := http.NewRequest(http.MethodPost, server.URL, io.MultiReader(strings.NewReader(`{"amount":5}`)))
	if err != nil {
		t.Fatal(err)
	}
	r.Header = http.Header{"Idempotency-Key": {"k"}, "Content-Type": {"application/json"}}
	response, err := server.Client().Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	if response.ProtoMajor != 2 || !strings.Contains(string(body), `"code":"body_consumed"`) {
		t.Errorf("got %s %s %s", response.Proto, response.Status, body)
	}
}
