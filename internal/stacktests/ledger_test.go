package stacktests

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
)

// ledger is a table that gets one row for each payment, and the store of keys beside it.
type ledger struct {
	t     *testing.T
	dsn   string
	db    *sql.DB
	store *sqlstore.Store
}

func newLedger(t *testing.T) *ledger {
	t.Helper()
	database := testenv.Postgres(t)
	db := database.Migrated(t)
	if _, err := db.ExecContext(t.Context(), "CREATE TABLE payments (id serial PRIMARY KEY)"); err != nil {
		t.Fatal(err)
	}
	return &ledger{t: t, dsn: database.DSN, db: db, store: sqlstore.New(db, sqlstore.Postgres)}
}

// book adds a row in the request's transaction, and returns its ID.
func book(ctx context.Context) (id int64, err error) {
	tx, err := sqlstore.Tx(ctx)
	if err != nil {
		return 0, err
	}
	err = tx.QueryRowContext(ctx, "INSERT INTO payments DEFAULT VALUES RETURNING id").Scan(&id)
	return id, err
}

func (l *ledger) wantRows(want int) {
	l.t.Helper()
	var got int
	if err := l.db.QueryRowContext(l.t.Context(), "SELECT count(*) FROM payments").Scan(&got); err != nil || got != want {
		l.t.Errorf("there are %d payments, want %d: %v", got, want, err)
	}
}

// logText collects a log that several goroutines write.
type logText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logText) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *logText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// waitFor waits for text, since a client can have its answer before the record is written.
func (l *logText) waitFor(t *testing.T, text string) {
	t.Helper()
	testenv.Eventually(t, text, func() error {
		if log := l.String(); !strings.Contains(log, text) {
			return fmt.Errorf("the log is:\n%s", log)
		}
		return nil
	})
}
