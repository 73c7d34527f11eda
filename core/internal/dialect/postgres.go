package dialect

import (
	"context"
	"strconv"
	"strings"

	"github.com/belay/belay/core/sqlstore/driver"
)

// Postgres is PostgreSQL.
var Postgres Dialect = postgres{}

type postgres struct{}

func (postgres) Name() string { return "postgres" }

// Traits leaves prepared statements to the driver. pgx keeps them by itself, unless it has
// been told not to because of a pooler.
func (postgres) Traits() Traits { return Traits{Schemas: true} }

func (postgres) Now() string {
	return "CAST(floor(date_part('epoch', statement_timestamp()) * 1000) AS bigint)"
}

func (postgres) Placeholder(position int) string { return "$" + strconv.Itoa(position) }

func (postgres) Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func (postgres) NameValue(name string) any { return []byte(name) }

func (postgres) IfNew() string { return " ON CONFLICT DO NOTHING" }

func (postgres) OrUpdate(key, column string) string {
	return " ON CONFLICT (" + key + ") DO UPDATE SET " + column + " = excluded." + column
}

func (postgres) DeleteByKey(table string) string { return "DELETE FROM " + table }

func (postgres) LockSchema(ctx context.Context, conn driver.Executor) (string, error) {
	// At a higher level, what the last holder of the lock did would stay hidden.
	if _, err := conn.Exec(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED"); err != nil {
		return "", err
	}
	_, err := conn.Exec(ctx, "SELECT pg_advisory_xact_lock(422608396665)") // "belay" in ASCII
	return "COMMIT", err
}
