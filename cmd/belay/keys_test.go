package main

import (
	"context"
	"database/sql"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/web"
)

// keysStore makes a store, and points the environment at it.
func keysStore(t *testing.T) *sqlstore.Store {
	t.Helper()
	path := filepath.Join(t.TempDir(), "pay #1.db")
	db, err := sql.Open("sqlite", path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	if err := sqlstore.Migrate(t.Context(), db, sqlstore.SQLite); err != nil {
		t.Fatal(err)
	}
	t.Setenv("BELAY_DSN", path)
	t.Setenv("BELAY_DIALECT", "sqlite")
	return sqlstore.New(db, sqlstore.SQLite)
}

func runKeys(t *testing.T, args ...string) (output string, status int) {
	t.Helper()
	var out strings.Builder
	cmd := keysCommand()
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetArgs(args)
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	status = run(t.Context(), cmd)
	return out.String(), status
}

func TestKeysShowFindsWhatTheMiddlewareStored(t *testing.T) {
	store := keysStore(t)
	serve := func(key string, choose func(context.Context), opts ...web.IdempotentOption) (scoped string) {
		r := httptest.NewRequest(http.MethodPost, "/pay", strings.NewReader(`{"order":7}`))
		r.Header.Set("Idempotency-Key", key)
		r = web.WithCaller(r, web.Caller{Tenant: "acme", Account: "42"})
		web.NewIdempotency(store, opts...).Serve(httptest.NewRecorder(), r, func(w http.ResponseWriter, r *http.Request) web.Failure {
			scoped = idempotent.ScopedKey(r.Context())
			choose(r.Context())
			w.WriteHeader(http.StatusCreated)
			_, _ = io.WriteString(w, "{\"id\":\"pay_1\",\"client_secret\":\"k9Zq2x\"}\n\x1b[2J")
			return web.Failure{}
		})
		return scoped
	}
	scoped := serve("paid", web.KeepResponse)
	serve("hung", web.HoldKey)
	serve("freed", web.ReleaseKey)
	serve("", web.KeepResponse, web.WithService("shop"), web.WithKeyFromField("order"), web.WithKeyScope(func(*http.Request) string { return "eu" }))
	serve("sealed", web.KeepResponse, web.WithEncryption(web.EncryptionKey{ID: "v2", Secret: redact.NewSecret(strings.Repeat("s", 32))}))

	const caller = "--tenant=acme,--account=42,"
	for args, want := range map[string]string{
		scoped:                    "status       201\n",
		caller + "paid":           "state        success\nattempts     1\n",
		caller + "--value,paid":   `{"id":"pay_1","client_secret":"[REDACTED]"}`,
		caller + "hung":           "pending, held with its outcome unknown",
		caller + "freed":          "state        failed",
		caller + "--value,sealed": "encrypted with the key v2",
		"--service=shop,--scope=eu,--route=POST /pay,7": "key          shop:",
	} {
		got, status := runKeys(t, strings.Split("show,"+args, ",")...)
		if status != 0 || !strings.Contains(got, want) || strings.Contains(got, "\x1b") || strings.Contains(got, "pay_1") != strings.HasSuffix(args, "--value,paid") {
			t.Errorf("show %s: status %d, want %q in:\n%s", args, status, want, got)
		}
	}
	if got, status := runKeys(t, "show", "--tenant=other", "paid"); status != 1 || !strings.Contains(got, "has no record") {
		t.Errorf("another tenant's key: status %d, %s", status, got)
	}
}

func TestKeysPurgeDeletesOnlyWhatHasExpired(t *testing.T) {
	store := keysStore(t)
	for key, ttl := range map[string]time.Duration{"old": time.Millisecond, "live": time.Hour} {
		if _, err := store.Do(t.Context(), idempotent.Op{Key: key, TTL: ttl}, func(context.Context) ([]byte, error) { return nil, nil }); err != nil {
			t.Fatal(err)
		}
	}
	time.Sleep(10 * time.Millisecond)
	if got, status := runKeys(t, "purge"); status != 0 || got != "expired records deleted: 1\n" {
		t.Errorf("status %d, %q", status, got)
	}
	for key, want := range map[string]int{"old": 1, "live": 0} {
		if got, status := runKeys(t, "show", key); status != want {
			t.Errorf("%s: status %d, %s", key, status, got)
		}
	}
}

func TestKeysErrors(t *testing.T) {
	t.Setenv("BELAY_DSN", "")
	t.Setenv("BELAY_DIALECT", "")
	t.Chdir(t.TempDir())
	for args, want := range map[string]string{
		"purge":                                    "--dsn or BELAY_DSN",
		"purge --dsn=x.db":                         "--dialect must be",
		"purge --dsn=x.db --dialect=sqlite":        "unable to open",
		"purge --dsn=postgres://app:k9Zq2x@[/db":   "cannot parse",
		"purge --dsn=app:k9Zq2x@ --dialect=mysql":  "invalid DSN",
		"purge one-key --dsn=x.db --dialect=mysql": "one-key",
		"show":  "accepts 1 arg",
		"purje": "unknown command",
	} {
		if got, status := runKeys(t, strings.Fields(args)...); status != 2 || !strings.Contains(got, want) || strings.Contains(got, "k9Zq2x") {
			t.Errorf("%s: status %d, want %q in: %s", args, status, want, got)
		}
	}
	if made, _ := os.ReadDir("."); len(made) > 0 {
		t.Errorf("a misspelt name made %v", made)
	}
}

func TestKeysFindsTablesBehindAPrefix(t *testing.T) {
	keysStore(t)
	db, err := sql.Open("sqlite", os.Getenv("BELAY_DSN"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	store := sqlstore.New(db, sqlstore.SQLite, sqlstore.WithTablePrefix("shop_"))
	if err := store.Migrate(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, err := store.Do(t.Context(), idempotent.Op{Key: "k"}, func(context.Context) ([]byte, error) { return nil, nil }); err != nil {
		t.Fatal(err)
	}
	if _, err := db.ExecContext(t.Context(), "UPDATE shop_belay_idempotency SET expires_at = 0"); err != nil {
		t.Fatal(err)
	}
	for _, c := range [][]string{
		{"deleted: 0", "purge"},
		{"deleted: 1", "purge", "--table-prefix", "shop_", "--dialect", "SQLite3"},
		{"WithTablePrefix", "purge", "--table-prefix", "shop; DROP"},
		{"has no schemas", "purge", "--schema", "ops"},
	} {
		if output, _ := runKeys(t, c[1:]...); !strings.Contains(output, c[0]) {
			t.Errorf("%q printed %q, want %q", c[1:], output, c[0])
		}
	}
}
