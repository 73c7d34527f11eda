package testenv

import (
	"context"
	"database/sql"
	"net/url"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	_ "modernc.org/sqlite"             // the driver "sqlite"

	"github.com/belay/belay/core/sqlstore"
)

// Database is an empty database that lasts as long as its test. Driver and DSN are
// for [sql.Open], in this process or another.
type Database struct {
	Dialect     sqlstore.Dialect
	Driver, DSN string
}

// Postgres creates a database. Its DSN is a URL, which pgx and lib/pq both take.
func Postgres(t T) Database {
	t.Helper()
	needServer(t, "postgres")
	admin := setting("BELAY_TEST_POSTGRES", "postgres://postgres@127.0.0.1:5432/postgres?sslmode=disable")
	u, err := url.Parse(admin)
	must(t, err)
	u.Path = "/" + create(t, "PostgreSQL", "pgx", admin, " WITH (FORCE)")
	return Database{sqlstore.Postgres, "pgx", u.String()}
}

// MySQL creates a database on MySQL or MariaDB.
func MySQL(t T) Database {
	t.Helper()
	needServer(t, "mysql")
	admin := setting("BELAY_TEST_MYSQL", "root@tcp(127.0.0.1:3306)/")
	config, err := mysql.ParseDSN(admin)
	must(t, err)
	config.DBName = create(t, "MySQL", "mysql", admin, "")
	return Database{sqlstore.MySQL, "mysql", config.FormatDSN()}
}

// SQLite names a new file, to be opened in WAL mode by the pure Go driver.
func SQLite(t T) Database {
	t.Helper()
	needServer(t, "sqlite")
	path := filepath.ToSlash(filepath.Join(t.TempDir(), "belay.db"))
	dsn := "file:" + (&url.URL{Path: path}).EscapedPath() + "?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)"
	return Database{sqlstore.SQLite, "sqlite", dsn}
}

// EachDatabase runs test in parallel on a new database of each dialect.
func EachDatabase(t *testing.T, test func(*testing.T, Database)) {
	for name, fresh := range map[string]func(T) Database{"postgres": Postgres, "mysql": MySQL, "sqlite": SQLite} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, fresh(t))
		})
	}
}

// Open returns a new pool of up to eight connections, which closes with the test.
func (d Database) Open(t T) *sql.DB {
	t.Helper()
	db, err := sql.Open(d.Driver, d.DSN)
	must(t, err)
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(8)
	t.Cleanup(func() { db.Close() })
	return db
}

// Migrated is [Database.Open] followed by [sqlstore.Migrate].
func (d Database) Migrated(t T) *sql.DB {
	t.Helper()
	db := d.Open(t)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	must(t, sqlstore.Migrate(ctx, db, d.Dialect))
	return db
}

func create(t T, server, driver, dsn, dropOptions string) (name string) {
	t.Helper()
	target := Database{Driver: driver, DSN: dsn}
	admin := target.Open(t)
	admin.SetMaxIdleConns(0) // The server's connections are for the tests.
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := admin.PingContext(ctx); err != nil {
		Absent(t, server, err)
	}
	name = freshName()
	_, err := admin.ExecContext(ctx, "CREATE DATABASE "+name)
	must(t, err)
	t.Cleanup(func() {
		if target.Pooled() {
			time.Sleep(cancelTime)
		}
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if _, err := admin.ExecContext(ctx, "DROP DATABASE "+name+dropOptions); err != nil {
			t.Errorf("dropping %s: %v", name, err)
		}
	})
	return name
}
