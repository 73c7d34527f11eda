package service

import (
	"context"
	"database/sql"
	"strings"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	_ "modernc.org/sqlite"             // the driver "sqlite"

	"github.com/belay/belay/core/sqlstore"
)

const schema = `
CREATE TABLE IF NOT EXISTS payments (
	id TEXT PRIMARY KEY, tenant TEXT NOT NULL, account TEXT NOT NULL, amount BIGINT NOT NULL,
	currency TEXT NOT NULL, description TEXT NOT NULL, state TEXT NOT NULL, version INTEGER NOT NULL
);
-- The amounts of the charges that are under way, which a report would add to what an account has spent.
CREATE TABLE IF NOT EXISTS reservations (
	payment TEXT PRIMARY KEY, tenant TEXT NOT NULL, account TEXT NOT NULL, amount BIGINT NOT NULL
);
-- It has no unique key, so an event that was applied twice would show.
CREATE TABLE IF NOT EXISTS ledger (
	payment TEXT NOT NULL, version INTEGER NOT NULL, amount BIGINT NOT NULL, currency TEXT NOT NULL
)`

func openDatabase(where string) (*sql.DB, sqlstore.Dialect, error) {
	dialect, driver, dsn := sqlstore.Postgres, "pgx", where
	if !strings.HasPrefix(where, "postgres://") {
		dialect, driver, dsn = sqlstore.SQLite, "sqlite", where+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_txlock=immediate"
	}
	db, err := sql.Open(driver, dsn)
	if err != nil {
		return nil, "", err
	}
	db.SetMaxOpenConns(16)
	db.SetMaxIdleConns(16)
	return db, dialect, nil
}

func migrate(ctx context.Context, db *sql.DB, dialect sqlstore.Dialect) error {
	if err := sqlstore.Migrate(ctx, db, dialect); err != nil {
		return err
	}
	_, err := db.ExecContext(ctx, schema)
	return err
}
