package jointests

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/ginmw"
	"github.com/belay/belay/internal/testenv"
)

// post sends a request to a gin route, and returns its status and what was logged. handle gets the
// *gin.Context as its context, as careless code does.
func (f *fixture) post(key string, handle func(context.Context) error, opts ...web.IdempotentOption) (status int, log string) {
	gin.SetMode(gin.TestMode)
	var logged bytes.Buffer
	router := gin.New()
	router.Use(ginmw.Logger(slog.New(slog.NewTextHandler(&logged, nil))), ginmw.Idempotent(idempotent.NewTiered(f.store), opts...))
	router.POST("/reset/:token", func(c *gin.Context) {
		if err := handle(c); err != nil {
			_ = c.Error(err)
		}
	})
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/reset/quince", nil)
	r.Header.Set("X-Request-ID", "request-1")
	if key != "" {
		r.Header.Set("Idempotency-Key", key)
	}
	router.ServeHTTP(w, r)
	return w.Code, logged.String()
}

func (f *fixture) wantAnswer(status int, log string, wantStatus int, wantInLog string) {
	f.Helper()
	if status != wantStatus || !strings.Contains(log, wantInLog) {
		f.Errorf("got %d, want %d and %q in the log:\n%s", status, wantStatus, wantInLog, log)
	}
}

func TestAHandlerThatGoesAroundItsTransactionIsTold(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.SQLite(t))
	through := func(on execer, name string) func(context.Context) error {
		return func(ctx context.Context) error { return add(ctx, on, name) }
	}
	status, log := f.post("1", through(f.pool, "a"))
	f.wantAnswer(status, log, 200, "idempotency_tx=unused")
	status, log = f.post("2", through(f.db, "b"), web.WithRequiredTx())
	f.wantAnswer(status, log, 200, "idempotency_tx=used")
	status, log = f.post("3", func(ctx context.Context) error { return stepThat(ctx, "s", through(f.db, "c")) }, web.WithRequiredTx())
	f.wantAnswer(status, log, 200, "idempotency_tx=used")

	status, log = f.post("4", through(f.pool, "d"), web.WithRequiredTx())
	f.wantAnswer(status, log, 500, "WithRequiredTx")
	status, log = f.post("4", through(f.pool, "doubled"), web.WithRequiredTx())
	f.wantAnswer(status, log, 409, "idempotency=held")
	f.wantItems("a b c d")
}

func TestARequestWithNoKeyGetsATransaction(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.SQLite(t))
	keyless := web.WithKeylessTx(f.store)
	status, log := f.post("", func(ctx context.Context) error { return errors.Join(add(ctx, f.db, "undone"), errLater) }, keyless)
	f.wantAnswer(status, log, 500, "idempotency=rolled_back")
	status, log = f.post("", func(ctx context.Context) error {
		_ = errors.Join(add(ctx, f.db, "refused"), exec(ctx, f.db, "COMMIT"))
		return nil
	}, keyless)
	f.wantAnswer(status, log, 500, "cannot commit")

	for _, name := range []string{"a", "b"} {
		status, log = f.post("", func(ctx context.Context) error {
			return errors.Join(add(ctx, f.db, name), sqlstore.NewOutbox(f.store).Enqueue(ctx, idempotent.Message{Topic: "t"}))
		}, keyless)
		f.wantAnswer(status, log, 200, "idempotency=committed")
	}
	f.wantItems("a b")
}

func TestAStuckRequestsRecord(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.SQLite(t))
	encryption := func(ids ...string) web.IdempotentOption {
		var keys []web.EncryptionKey
		for _, id := range ids {
			keys = append(keys, web.EncryptionKey{ID: id, Secret: redact.NewSecret(strings.Repeat(id, 32))})
		}
		return web.WithEncryption(keys[0], keys[1:]...)
	}
	runs := 0
	handle := func(ctx context.Context) error {
		err := stepThat(ctx, "charge", func(context.Context) error {
			runs++
			return nil
		})
		return errors.Join(err, errors.New("dialing postgres://app:quince7204Lw@db/shop"))
	}
	f.post("k", handle, encryption("a"))
	f.post("k", handle, encryption("b", "a")) // The keys are being rotated.
	if runs != 1 {
		t.Errorf("the step ran %d times", runs)
	}

	var stored []byte
	f.must(f.pool.QueryRowContext(t.Context(), "SELECT value FROM belay_idempotency").Scan(&stored))
	inClear := base64.StdEncoding.EncodeToString([]byte(`"the charge"`))
	if bytes.Contains(stored, []byte("quince")) || bytes.Contains(stored, []byte(inClear)) {
		t.Errorf("the record has a secret or a result in clear: %s", stored)
	}

	f.endLeases()
	counts, err := f.store.Reconcile(t.Context(), func(ctx context.Context, r sqlstore.Record) (sqlstore.Resolution, error) {
		if r.Source != "POST /reset/:token" || r.RequestID == "" || !strings.Contains(r.Cause, "dialing") || r.Attempts != 2 {
			t.Errorf("the record is %+v", r)
		}
		if stepThat(ctx, "in clear", func(context.Context) error { return nil }) == nil {
			t.Error("without the keys, a step ran")
		}
		result, _, err := idempotent.StepResult[string](web.StepContext(ctx, encryption("b", "a")), "charge")
		if result != "the charge" {
			t.Errorf("with the keys, the result is %q", result)
		}
		return sqlstore.Free(), err
	})
	if counts.Freed != 1 || err != nil {
		t.Errorf("Reconcile returned %+v, %v", counts, err)
	}
}
