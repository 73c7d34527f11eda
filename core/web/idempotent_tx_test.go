package web_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/web"
)

// captureDefaultLog collects what the middleware logs when no Logger is outside it.
func captureDefaultLog(t *testing.T) *bytes.Buffer {
	var log bytes.Buffer
	before := slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	t.Cleanup(func() { slog.SetDefault(before) })
	return &log
}

func postThrough(m *web.Idempotency, path, key string, handler http.HandlerFunc) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, path, nil)
	if key != "" {
		r.Header.Set("Idempotency-Key", key)
	}
	m.Serve(w, r, func(w http.ResponseWriter, r *http.Request) web.Failure {
		handler(w, r)
		return web.Failure{}
	})
	return w
}

func answering(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

var encrypted = web.WithEncryption(web.EncryptionKey{ID: "k1", Secret: redact.NewSecret(strings.Repeat("k", 32))})

func TestAStoredSecretIsWarnedOfOnceForItsRoute(t *testing.T) {
	log := captureDefaultLog(t)
	const secret = `{"api_key":"quince7204Lw"}`
	postThrough(web.NewIdempotency(idempotent.NewMemoryStore(), encrypted), "/encrypted", "k", answering(secret))
	m := web.NewIdempotency(idempotent.NewMemoryStore())
	postThrough(m, "/harmless", "k", answering(`{"id":"ch_1","phone":"+44 20 7946 0958"}`))
	for _, path := range []string{"/users/1/keys", "/users/2/keys", "/tokens"} {
		if w := postThrough(m, path, rand.Text(), answering(secret)); w.Body.String() != secret {
			t.Errorf("the client got %s", w.Body)
		}
	}
	text := log.String()
	if strings.Count(text, "unencrypted") != 2 || !strings.Contains(text, "/users/*/keys") || strings.Contains(text, "quince") {
		t.Errorf("the log has:\n%s", text)
	}
}

// transactorFunc is a store whose commit returns what the function does.
type transactorFunc func(handlerErr error) error

func (f transactorFunc) InTx(ctx context.Context, do func(context.Context) error) error {
	return f(do(ctx))
}

func TestAKeylessRequestIsAnsweredAfterItsCommit(t *testing.T) {
	captureDefaultLog(t)
	inDoubt := errors.Join(idempotent.ErrOutcomeUnknown, idempotent.ErrUnavailable)
	for commitErr, want := range map[error]int{nil: 200, idempotent.ErrUnavailable: 503, inDoubt: 500} {
		m := web.NewIdempotency(idempotent.NewMemoryStore(), web.WithKeylessTx(transactorFunc(func(error) error { return commitErr })))
		if w := postThrough(m, "/orders", "", answering("placed")); w.Code != want || (w.Body.String() == "placed") != (want == 200) {
			t.Errorf("after %v, the client got %d %s", commitErr, w.Code, w.Body)
		}
	}
}
