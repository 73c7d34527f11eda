package main

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	_ "github.com/go-sql-driver/mysql" // the driver "mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	"github.com/spf13/cobra"
	_ "modernc.org/sqlite" // the driver "sqlite"

	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/sqlstore"
)

func keysCommand() *cobra.Command {
	var db keysDatabase
	cmd := &cobra.Command{
		Use:   "keys",
		Short: "List, look up, settle and purge idempotency keys in a SQL store",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	db.addFlags(cmd)
	cmd.AddCommand(keysListCommand(&db), keysShowCommand(&db), keysReleaseCommand(&db), keysCompleteCommand(&db), keysPurgeCommand(&db))
	return cmd
}

func (d *keysDatabase) addFlags(cmd *cobra.Command) {
	cmd.PersistentFlags().StringVar(&d.dialect, "dialect", "", "postgres, mysql or sqlite (default $BELAY_DIALECT, or postgres for a postgres:// URL)")
	cmd.PersistentFlags().StringVar(&d.dsn, "dsn", "", "the primary, as its Go driver names it, or SQLite's file (default $BELAY_DSN)")
	cmd.PersistentFlags().StringVar(&d.schema, "schema", "", "what the service gave to sqlstore.WithSchema (default $BELAY_SCHEMA)")
	cmd.PersistentFlags().StringVar(&d.prefix, "table-prefix", "", "what the service gave to sqlstore.WithTablePrefix (default $BELAY_TABLE_PREFIX)")
}

func keysPurgeCommand(db *keysDatabase) *cobra.Command {
	return &cobra.Command{
		Use:   "purge",
		Short: "Delete the records that have expired",
		Long: `Deletes the records that have expired, in batches, and prints how many. It is safe
beside live traffic, so run it from cron if the service does not call Purge itself.`,
		Example: `  BELAY_DSN=postgres://app@db/payments belay keys purge`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return db.use(func(store *sqlstore.Store) error {
				n, err := store.Purge(cmd.Context())
				if err != nil {
					return fmt.Errorf("after deleting %d records: %w", n, err)
				}
				_, err = fmt.Fprintln(cmd.OutOrStdout(), "expired records deleted:", n)
				return err
			})
		},
	}
}

// keysDatabase is the flags that say where the store is.
type keysDatabase struct{ dialect, dsn, schema, prefix string }

// use opens the store for do. A driver's error can quote the DSN, so it is redacted.
func (d *keysDatabase) use(do func(*sqlstore.Store) error) error {
	err := d.withStore(do)
	if err == nil || errors.Is(err, errFound) {
		return err
	}
	return errors.New(redact.Default().String(err.Error()))
}

func (d *keysDatabase) withStore(do func(*sqlstore.Store) error) error {
	db, dialect, err := d.open()
	if err != nil {
		return err
	}
	defer db.Close()
	store, err := sqlstore.Open(db, dialect,
		sqlstore.WithSchema(cmp.Or(d.schema, os.Getenv("BELAY_SCHEMA"))),
		sqlstore.WithTablePrefix(cmp.Or(d.prefix, os.Getenv("BELAY_TABLE_PREFIX"))))
	if err != nil {
		return err
	}
	return do(store)
}

func (d *keysDatabase) open() (*sql.DB, sqlstore.Dialect, error) {
	dsn := cmp.Or(d.dsn, os.Getenv("BELAY_DSN"))
	if dsn == "" {
		return nil, "", errors.New("name the database with --dsn or BELAY_DSN")
	}
	name := cmp.Or(d.dialect, os.Getenv("BELAY_DIALECT"))
	scheme, _, _ := strings.Cut(dsn, "://")
	if name == "" && (scheme == "postgres" || scheme == "postgresql") {
		name = scheme
	}
	dialect, err := sqlstore.ParseDialect(name)
	if err != nil {
		return nil, "", errors.New("--dialect must be postgres, mysql or sqlite")
	}
	driver := string(dialect)
	switch dialect {
	case sqlstore.Postgres:
		driver = "pgx"
	case sqlstore.MySQL:
	case sqlstore.SQLite:
		if !strings.HasPrefix(dsn, "file:") { // With mode=rw, a misspelt name makes no new file.
			dsn = "file:" + (&url.URL{Path: filepath.ToSlash(dsn)}).EscapedPath() + "?mode=rw&_pragma=busy_timeout(5000)"
		}
	}
	db, err := sql.Open(driver, dsn)
	return db, dialect, err
}
