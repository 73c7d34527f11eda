package ormtests

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"testing"
	"time"

	"entgo.io/ent/dialect"
	entsql "entgo.io/ent/dialect/sql"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jmoiron/sqlx"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"
	"golang.org/x/sync/errgroup"
	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/belay/belay/contrib/pgxstore"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
)

// wantLines is what one run of placeOrder leaves, by label.
var wantLines = map[string]int{"plain": 2, "outer": 1, "inner": 1, "copy": 2, "parallel": 8}

// placeOrder is the same for every library. It calls reached after each of its parts.
func placeOrder(ctx context.Context, r repository, reached func(part string)) error {
	if err := errors.Join(r.add(ctx, "plain"), r.add(ctx, "plain")); err != nil {
		return err
	}

	errSoldOut := errors.New("sold out")
	addAndFail := func(tx repository) error { return errors.Join(tx.add(ctx, "undone"), errSoldOut) }
	err := r.transact(ctx, func(tx repository) error {
		if err := tx.add(ctx, "outer"); err != nil {
			return err
		}
		if err := tx.transact(ctx, addAndFail); !errors.Is(err, errSoldOut) {
			return fmt.Errorf("the nested transaction returned %w", err)
		}
		return tx.transact(ctx, func(tx repository) error { return tx.add(ctx, "inner") })
	})
	if err != nil {
		return err
	}
	if err := r.transact(ctx, addAndFail); !errors.Is(err, errSoldOut) {
		return fmt.Errorf("the transaction returned %w", err)
	}
	reached("transactions")

	err = r.each(ctx, "plain", func() error {
		return r.each(ctx, "outer", func() error { return r.add(ctx, "copy") })
	})
	if err != nil {
		return err
	}

	group, groupCtx := errgroup.WithContext(ctx)
	for range 4 {
		group.Go(func() error { return r.add(groupCtx, "parallel") })
		group.Go(func() error {
			return r.transact(groupCtx, func(tx repository) error { return tx.add(groupCtx, "parallel") })
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	reached("errgroup")
	return nil
}

// service is a process of the test. It is passed to a child as JSON.
type service struct {
	Database testenv.Database
	Library  string
	Key      string
	// DieAfter is the part after which the process kills itself.
	DieAfter string
}

const serviceVariable = "BELAY_ORM_SERVICE"

func TestMain(m *testing.M) {
	config := os.Getenv(serviceVariable)
	if config == "" {
		os.Exit(m.Run())
	}
	var s service
	err := json.Unmarshal([]byte(config), &s)
	if err == nil {
		err = s.serve(context.Background(), 200*time.Millisecond)
	}
	fmt.Println("the service was not killed:", err)
}

func (s service) serve(ctx context.Context, lease time.Duration) error {
	store, r, closePool, err := s.open(ctx, sqlstore.WithLease(lease))
	if err != nil {
		return err
	}
	defer closePool()
	reached := func(part string) {
		if part == s.DieAfter {
			self, _ := os.FindProcess(os.Getpid())
			_ = self.Kill()
			select {}
		}
	}
	_, err = store.Do(context.WithoutCancel(ctx), idempotent.Op{Key: s.Key}, func(ctx context.Context) ([]byte, error) {
		return nil, placeOrder(context.WithoutCancel(ctx), r, reached) // A short lease must not stop a slow child.
	})
	if err == nil {
		reached("commit")
	}
	return err
}

// open has the only lines in which the service knows of Belay.
func (s service) open(ctx context.Context, opts ...sqlstore.Option) (_ *sqlstore.Store, _ repository, closePool func(), err error) {
	if s.Library == "sqlc with pgx" {
		pool, err := pgxpool.New(ctx, s.Database.DSN)
		if err != nil {
			return nil, nil, nil, err
		}
		store := pgxstore.New(pool, opts...)
		return store, pgxRepository{pgxstore.Join(store)}, pool.Close, nil
	}
	pool, err := sql.Open(s.Database.Driver, s.Database.DSN)
	if err != nil {
		return nil, nil, nil, err
	}
	store := sqlstore.New(pool, s.Database.Dialect, opts...)
	r, err := s.repository(ctx, sqlstore.Join(store))
	return store, r, func() { pool.Close() }, err
}

func (s service) repository(ctx context.Context, db *sql.DB) (repository, error) {
	switch s.Library {
	case "sqlx":
		return sqlxRepository{sqlx.NewDb(db, "pgx")}, nil
	case "bun":
		return bunRepository{bun.NewDB(db, pgdialect.New())}, nil
	case "ent":
		return entRepository{entsql.OpenDB(dialect.Postgres, db)}, nil
	case "sqlc":
		insert, insertErr := db.PrepareContext(ctx, addLine)
		query, queryErr := db.PrepareContext(ctx, listLines)
		return sqlcRepository{db: db, insert: insert, query: query}, errors.Join(insertErr, queryErr)
	}
	orm, err := openGORM(db, s.Database.Dialect, s.Library == "GORM with PrepareStmt")
	return gormRepository{orm}, err
}

func openGORM(db *sql.DB, d sqlstore.Dialect, prepare bool) (*gorm.DB, error) {
	dialector := map[sqlstore.Dialect]gorm.Dialector{
		sqlstore.Postgres: postgres.New(postgres.Config{Conn: db}),
		sqlstore.MySQL:    mysql.New(mysql.Config{Conn: db}),
		sqlstore.SQLite:   sqlite.New(sqlite.Config{Conn: db}),
	}[d]
	return gorm.Open(dialector, &gorm.Config{Logger: logger.Discard, PrepareStmt: prepare})
}

func TestKilledAndRetriedTheOrderIsPlacedOnce(t *testing.T) {
	onPostgres := []string{"sqlx", "bun", "ent", "sqlc", "sqlc with pgx"}
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		db := database.Migrated(t)
		execute(t, db, "CREATE TABLE order_lines (label VARCHAR(20) NOT NULL)")
		libraries := []string{"GORM", "GORM with PrepareStmt"}
		if database.Dialect == sqlstore.Postgres {
			libraries = append(libraries, onPostgres...)
		}
		for _, library := range libraries {
			t.Run(library, func(t *testing.T) {
				execute(t, db, "DELETE FROM order_lines")
				s := service{Database: database, Library: library, Key: library}
				for _, part := range []string{"transactions", "errgroup"} {
					s.dieAfter(t, part)
					if got := countLines(t, db); len(got) > 0 {
						t.Fatalf("killed after the %s, it left %v", part, got)
					}
				}
				s.dieAfter(t, "commit")
				if err := s.serve(t.Context(), time.Minute); err != nil {
					t.Fatal(err)
				}
				if got := countLines(t, db); !maps.Equal(got, wantLines) {
					t.Errorf("got %v, want %v", got, wantLines)
				}
			})
		}
	})
}

// dieAfter runs the service in a child process until it has killed itself. A child that comes too
// soon after the last one finds the key in flight, and is started again.
func (s service) dieAfter(t *testing.T, part string) {
	t.Helper()
	s.DieAfter = part
	config, err := json.Marshal(s)
	if err != nil {
		t.Fatal(err)
	}
	time.Sleep(200 * time.Millisecond)
	testenv.Eventually(t, "the service to reach the "+part, func() error {
		child := exec.CommandContext(t.Context(), os.Args[0]) //nolint:gosec // It is this test.
		child.Env = append(os.Environ(), serviceVariable+"="+string(config), "GORACE=halt_on_error=1")
		output, _ := child.CombinedOutput()
		if len(output) > 0 {
			if want := fmt.Sprintln("the service was not killed:", idempotent.ErrInFlight); string(output) != want {
				t.Fatalf("%s", output)
			}
			return idempotent.ErrInFlight
		}
		return nil
	})
}

func execute(t *testing.T, db *sql.DB, statement string) {
	t.Helper()
	if _, err := db.ExecContext(t.Context(), statement); err != nil {
		t.Fatal(err)
	}
}

func countLines(t *testing.T, db *sql.DB) map[string]int {
	t.Helper()
	var labels []string
	if err := sqlx.NewDb(db, "").SelectContext(t.Context(), &labels, "SELECT label FROM order_lines"); err != nil {
		t.Fatal(err)
	}
	counts := map[string]int{}
	for _, label := range labels {
		counts[label]++
	}
	return counts
}
