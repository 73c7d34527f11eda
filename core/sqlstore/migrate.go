package sqlstore

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/sqlstore/driver"
)

// A migration is one file for each dialect, named NNNN_subject.sql, and never changes
// once it is released. Each statement ends with a semicolon at the end of a line, as
// no comment may. Each can run twice, because MySQL does not roll DDL back. An index on a
// table that may be large has a file of its own, which [migrator.buildIndexes] runs.
//
//go:embed migrations
var migrations embed.FS

// Migrations returns the SQL files that [Migrate] runs, for teams with a migration
// tool of their own. Run them in the order of their names. A release can add files,
// but changes none. It panics if d is not a dialect.
//
// A file whose name ends in "_index.sql" has one statement, which builds an index without
// blocking writes. On PostgreSQL, it must not run in a transaction.
func Migrations(d Dialect) fs.FS {
	if _, err := d.resolve(); err != nil {
		panic(err)
	}
	files, _ := fs.Sub(migrations, "migrations/"+string(d)) // The path is valid.
	return files
}

// Migration is one of the files of [Migrations], with a store's names for the tables.
type Migration struct {
	// Name is the file's name, such as "0001_idempotency.sql".
	Name string
	// SQL is the statements. Each ends with a semicolon at the end of a line.
	SQL string
}

// Migrations is the function [Migrations] for a store with [WithSchema] or
// [WithTablePrefix]. They are in the order in which to run them. The schema must exist.
func (s *Store) Migrations() []Migration {
	// The files are part of the program, so reading them cannot fail.
	files := Migrations(Dialect(s.db.Dialect.Name()))
	names, _ := fs.Glob(files, "*.sql")
	all := make([]Migration, len(names))
	for i, name := range names {
		script, _ := fs.ReadFile(files, name)
		all[i] = Migration{Name: name, SQL: s.db.Rename(strings.ReplaceAll(string(script), "\r\n", "\n"))}
	}
	return all
}

// Migrate creates this package's tables, or brings them up to date, and notes what it
// has run in the table belay_migrations. Instances can all call it as they start:
// one does the work, and the others wait for as long as ctx allows. When there is
// nothing to do, it only reads.
//
// On PostgreSQL and MySQL, it builds an index without blocking writes. That takes as long as
// reading the table, and waits for the transactions that are open. If ctx ends first, the next
// call builds the index again. A store works without such an index, only more slowly.
func Migrate(ctx context.Context, db *sql.DB, d Dialect) error {
	s, err := Open(db, d)
	if err != nil {
		return err
	}
	return s.Migrate(ctx)
}

// Migrate is the function [Migrate] on the store's pool. It creates the tables where
// [WithSchema] and [WithTablePrefix] put them.
func (s *Store) Migrate(ctx context.Context) error {
	err := sqldb.RetryConflicts(ctx, func() error {
		return s.db.WithConn(ctx, func(conn driver.Executor) error {
			return migrator{db: s.db, conn: conn, all: s.Migrations()}.run(ctx)
		})
	})
	if err != nil {
		return fmt.Errorf("sqlstore: migrating: %w", err)
	}
	return nil
}

// migrator applies migrations on one connection, which holds the lock on the schema.
type migrator struct {
	db   *sqldb.DB
	conn driver.Executor
	all  []Migration
}

func (m migrator) run(ctx context.Context) error {
	if pending, err := m.pending(ctx); err == nil && len(pending) == 0 {
		return nil
	}
	unlock, err := m.db.Dialect.LockSchema(ctx, m.conn)
	if err != nil {
		return err
	}
	if err := m.createLedger(ctx); err != nil {
		return err
	}
	pending, err := m.pending(ctx)
	if err != nil {
		return err
	}
	// The tables of a new database are empty, so their indexes can be built like the rest.
	hasTables, err := m.holds(ctx, "SELECT 1 FROM "+m.db.SQL.KeysTable)
	if err != nil {
		return err
	}
	var indexes []Migration
	for _, migration := range pending {
		if migration.isIndex() && hasTables {
			indexes = append(indexes, migration)
			continue
		}
		if err := m.apply(ctx, migration); err != nil {
			return fmt.Errorf("%s: %w", migration.Name, err)
		}
	}
	return m.buildIndexes(ctx, indexes, unlock)
}

// createLedger creates the table that lists the migrations that have run, and its schema.
func (m migrator) createLedger(ctx context.Context) error {
	if schema := m.db.Names.Schema; schema != "" {
		// CREATE SCHEMA needs its privilege even when the schema exists, so look first.
		exists, err := m.holds(ctx, "SELECT 1 FROM information_schema.schemata WHERE schema_name = ?", schema)
		if err == nil && !exists {
			_, err = m.conn.Exec(ctx, "CREATE SCHEMA IF NOT EXISTS "+m.db.Dialect.Quote(schema))
		}
		if err != nil {
			return err
		}
	}
	const ledger = "CREATE TABLE IF NOT EXISTS belay_migrations (name VARCHAR(100) NOT NULL PRIMARY KEY, applied_at BIGINT NOT NULL)"
	_, err := m.conn.Exec(ctx, m.db.Bind(ledger))
	return err
}

func (m migrator) apply(ctx context.Context, migration Migration) error {
	for statement := range strings.SplitSeq(migration.SQL, ";\n") {
		if strings.TrimSpace(statement) == "" {
			continue
		}
		statement = strings.Replace(statement, " INDEX CONCURRENTLY ", " INDEX ", 1) // This is a transaction.
		if _, err := m.conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return m.record(ctx, migration)
}

// record notes that a migration has run.
func (m migrator) record(ctx context.Context, migration Migration) error {
	insert := "INSERT INTO belay_migrations (name, applied_at) VALUES (?, {now})" + m.db.Dialect.IfNew()
	_, err := m.conn.Exec(ctx, m.db.Bind(insert), migration.Name)
	return err
}

// pending returns the migrations that are still to run, in order. Those of a later
// release are no concern of this one.
func (m migrator) pending(ctx context.Context) ([]Migration, error) {
	pending := slices.Clone(m.all)
	err := m.conn.Query(ctx, func(r driver.Row) error {
		var applied string
		err := r.Scan(&applied)
		pending = slices.DeleteFunc(pending, func(m Migration) bool { return m.Name == applied })
		return err
	}, m.db.Bind("SELECT name FROM belay_migrations"))
	return pending, err
}
