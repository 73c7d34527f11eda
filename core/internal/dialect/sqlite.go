package dialect

import (
	"context"

	"github.com/belay/belay/core/sqlstore/driver"
)

// SQLite is SQLite 3.24 or later.
var SQLite Dialect = sqlite{}

type sqlite struct{}

func (sqlite) Name() string { return "sqlite" }

func (sqlite) Traits() Traits { return Traits{SingleWriter: true, Prepare: true} }

func (sqlite) Now() string {
	return "CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER)"
}

func (sqlite) Placeholder(int) string { return "?" }

func (sqlite) Quote(name string) string { return Postgres.Quote(name) }

// NameValue is text, since a row written by hand would be, and no text equals a blob.
func (sqlite) NameValue(name string) any { return name }

func (sqlite) IfNew() string { return Postgres.IfNew() }

func (sqlite) OrUpdate(key, column string) string { return Postgres.OrUpdate(key, column) }

func (sqlite) DeleteByKey(table string) string { return "DELETE FROM " + table }

func (sqlite) LockSchema(ctx context.Context, conn driver.Executor) (string, error) {
	_, err := conn.Exec(ctx, "BEGIN IMMEDIATE")
	return "COMMIT", err
}
