package sqlstore

import (
	"fmt"
	"strings"

	"github.com/belay/belay/core/internal/dialect"
)

// Dialect is a kind of database. To take one from a flag or a file, use [ParseDialect].
type Dialect string

// The dialects.
const (
	SQLite   Dialect = "sqlite"   // 3.24 or later
	Postgres Dialect = "postgres" // PostgreSQL
	MySQL    Dialect = "mysql"    // and MariaDB, with InnoDB
)

// ParseDialect returns the dialect for the name of a database or of its usual driver, in
// any letter case: postgres, postgresql, pg, pgx, mysql, mariadb, sqlite or sqlite3.
func ParseDialect(name string) (Dialect, error) {
	switch strings.ToLower(strings.TrimSpace(name)) {
	case "postgres", "postgresql", "pg", "pgx":
		return Postgres, nil
	case "mysql", "mariadb":
		return MySQL, nil
	case "sqlite", "sqlite3":
		return SQLite, nil
	}
	return "", unknownDialect(name)
}

// resolve returns the implementation of d.
func (d Dialect) resolve() (dialect.Dialect, error) {
	found := dialect.Named(string(d))
	if found == nil {
		return nil, unknownDialect(string(d))
	}
	return found, nil
}

func unknownDialect(name string) error {
	return fmt.Errorf("sqlstore: the dialect %q is none of %q, %q and %q", name, SQLite, Postgres, MySQL)
}
