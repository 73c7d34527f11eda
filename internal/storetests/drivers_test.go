package storetests

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	_ "github.com/uptrace/bun/driver/pgdriver"

	"github.com/belay/belay/contrib/pgxstore"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/sqlstore/driver"
)

func TestBunsDriver(t *testing.T) {
	each(t, []backend{pgxStdlib}, func(t *testing.T, f *fixture) {
		f.Driver = "pg"
		f.DSN, _, _ = strings.Cut(f.DSN, "?")
		f.DSN += "?sslmode=disable"
		f.exec(t, "CREATE TABLE late (n integer UNIQUE DEFERRABLE INITIALLY DEFERRED)")
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			s := f.store(t, mode...)
			for _, query := range []string{"INSERT INTO ledger VALUES ('a', 1), ('b', 1)", "INSERT INTO late VALUES (1), (1)"} {
				_, err := s.Do(t.Context(), op("k"), func(ctx context.Context) ([]byte, error) { return nil, f.inTx(ctx, query) })
				wantError(t, err)
				if !sqlstore.IsUniqueViolation(err) {
					t.Errorf("%v is not a unique violation", err)
				}
			}
			wantResult(t, s, op("k"), f.post("k", nil), "k", false)
			wantResult(t, s, op("k"), nil, "k", true)
		})
	})
}

// plainPool has only the methods of [driver.Pool], and errors of a shape that sqlstore does not know.
type plainPool struct {
	plainExecutor
	db *sql.DB
}

type plainExecutor struct {
	on interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	}
}

type plainTx struct {
	plainExecutor
	tx *sql.Tx
}

type plainError struct{ code string }

func (e plainError) Error() string { return "code " + e.code }

func disguise(err error) error {
	if known, ok := errors.AsType[*pgconn.PgError](err); ok {
		return plainError{known.Code}
	}
	return err
}

func (x plainExecutor) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	result, err := x.on.ExecContext(ctx, query, args...)
	if err != nil {
		return 0, disguise(err)
	}
	return result.RowsAffected()
}

func (x plainExecutor) Query(ctx context.Context, each func(driver.Row) error, query string, args ...any) error {
	rows, err := x.on.QueryContext(ctx, query, args...)
	if err != nil {
		return disguise(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return disguise(rows.Err())
}

func (p plainPool) MaxConns() int { return p.db.Stats().MaxOpenConnections }

func (p plainPool) Begin(ctx context.Context, _ sql.IsolationLevel) (driver.Tx, error) {
	tx, err := p.db.BeginTx(context.WithoutCancel(ctx), nil)
	return plainTx{plainExecutor{tx}, tx}, err
}

func (t plainTx) Commit(context.Context) error   { return disguise(t.tx.Commit()) }
func (t plainTx) Rollback(context.Context) error { return disguise(t.tx.Rollback()) }

func TestPoolOfAnotherPackage(t *testing.T) {
	each(t, []backend{pgxStdlib, mariaDB, modernc}, func(t *testing.T, f *fixture) {
		run := func(queries ...string) effect {
			return func(ctx context.Context) ([]byte, error) {
				tx, err := sqlstore.DriverTx(ctx)
				for _, query := range queries {
					if err == nil {
						_, err = tx.Exec(ctx, query)
					}
				}
				return []byte("done"), err
			}
		}
		withCodes := sqlstore.WithSQLState(func(err error) string {
			found, _ := errors.AsType[plainError](err)
			return found.code
		})
		if f.Dialect == sqlstore.Postgres {
			f.exec(t, "CREATE TABLE late (n integer UNIQUE DEFERRABLE INITIALLY DEFERRED)")
		}
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			db := f.Open(t)
			s := sqlstore.NewWithDriver(plainPool{plainExecutor{db}, db}, f.Dialect, append(mode, withCodes)...)
			duplicates := []string{"INSERT INTO ledger VALUES ('a', 1), ('b', 1)"}
			if f.Dialect == sqlstore.Postgres {
				duplicates = append(duplicates, "INSERT INTO late VALUES (1), (1)")
			}
			for _, query := range duplicates {
				_, err := s.Do(t.Context(), op("k"), run(query))
				wantError(t, err)
				if !sqlstore.IsUniqueViolation(err) {
					t.Errorf("%v is not a unique violation", err)
				}
			}
			wantResult(t, s, op("k"), run(entry("k")), "done", false)
			_, err := s.Do(t.Context(), op("ended"), run(entry("ended"), "COMMIT"))
			wantError(t, err, sqlstore.ErrTxEnded, idempotent.ErrOutcomeUnknown)
			f.wantRows(t, "ledger", 2)
			if err := s.Migrate(t.Context()); err == nil || !strings.Contains(err.Error(), "driver.Connector") {
				t.Errorf("Migrate returned %v", err)
			}
		})
	})
}

func TestPgxTransactionIsClosedOnceItHasCommitted(t *testing.T) {
	each(t, []backend{pgxNative}, func(t *testing.T, f *fixture) {
		f.conns = 1
		s := f.store(t)
		for _, key := range []string{"by steps", "in a batch", "nested"} {
			var kept, nested pgx.Tx
			wantResult(t, s, op(key), func(ctx context.Context) (_ []byte, err error) {
				kept, err = pgxstore.Tx(ctx)
				if err == nil && key == "nested" {
					nested, err = kept.Begin(ctx)
				}
				return nil, err
			}, "", false)

			ctx, late := t.Context(), entry("late")
			_, execErr := kept.Exec(ctx, late)
			_, beginErr := kept.Begin(ctx)
			_, prepareErr := kept.Prepare(ctx, "late", late)
			_, copyErr := kept.CopyFrom(ctx, pgx.Identifier{"ledger"}, []string{"op"}, pgx.CopyFromRows([][]any{{"late"}}))
			rows, queryErr := kept.Query(ctx, late)
			rows.Close()
			var batch pgx.Batch
			batch.Queue(late)
			errs := []error{execErr, beginErr, prepareErr, copyErr, queryErr, kept.QueryRow(ctx, late).Scan(), kept.SendBatch(ctx, &batch).Close(), kept.Rollback(ctx)}
			if nested != nil {
				_, err := nested.Exec(ctx, late)
				errs = append(errs, err)
			}
			for _, err := range errs {
				wantError(t, err, pgx.ErrTxClosed)
			}
		}
		f.wantRows(t, "ledger", 0)
	})
}
