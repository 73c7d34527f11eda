package storetests

import (
	"context"
	"database/sql"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/belay/belay/contrib/pgxstore"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/nethttpmw"
)

// gormTx returns a session of db that runs in the effect's transaction.
func gormTx(ctx context.Context, db *gorm.DB) (*gorm.DB, error) {
	tx, err := sqlstore.Tx(ctx)
	if err != nil {
		return nil, err
	}
	session := db.WithContext(ctx)
	session.Statement.ConnPool = tx
	return session, nil
}

type ledgerRow struct {
	Op     string
	Serial int
}

func (ledgerRow) TableName() string { return "ledger" }

func TestGORMWritesInTheTransaction(t *testing.T) {
	each(t, []backend{pgxStdlib}, func(t *testing.T, f *fixture) {
		db, err := gorm.Open(postgres.New(postgres.Config{Conn: f.db}), &gorm.Config{Logger: logger.Discard})
		must(t, err)
		f.serveOrders(t, func(ctx context.Context) error {
			session, err := gormTx(ctx, db)
			if err != nil {
				return err
			}
			_ = session.Transaction(func(savepoint *gorm.DB) error {
				must(t, savepoint.Create(&ledgerRow{"undone", 2}).Error)
				return errDeclined
			})
			return session.Create(&ledgerRow{"order", 1}).Error
		})
		must(t, db.Create(&ledgerRow{"db is as it was", 3}).Error)
	})
}

// These have the shape of what sqlc generates, for database/sql and for pgx.
type (
	sqlQueries struct {
		db interface {
			ExecContext(context.Context, string, ...any) (sql.Result, error)
		}
	}
	pgxQueries struct {
		db interface {
			Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
		}
	}
)

func (*sqlQueries) WithTx(tx *sql.Tx) *sqlQueries { return &sqlQueries{tx} }
func (*pgxQueries) WithTx(tx pgx.Tx) *pgxQueries  { return &pgxQueries{tx} }

const createOrder = "INSERT INTO ledger (op, serial) VALUES ('order', $1)"

func (q *sqlQueries) CreateOrder(ctx context.Context, serial int) error {
	_, err := q.db.ExecContext(ctx, createOrder, serial)
	return err
}

func (q *pgxQueries) CreateOrder(ctx context.Context, serial int) error {
	_, err := q.db.Exec(ctx, createOrder, serial)
	return err
}

func TestSqlcWritesInTheTransaction(t *testing.T) {
	each(t, []backend{pgxStdlib}, func(t *testing.T, f *fixture) {
		queries := &sqlQueries{f.db}
		f.serveOrders(t, func(ctx context.Context) error {
			tx, err := sqlstore.Tx(ctx)
			if err != nil {
				return err
			}
			return queries.WithTx(tx).CreateOrder(ctx, 1)
		})
	})
}

func TestSqlcOnPgxWritesInTheTransaction(t *testing.T) {
	each(t, []backend{pgxNative}, func(t *testing.T, f *fixture) {
		queries := new(pgxQueries)
		f.serveOrders(t, func(ctx context.Context) error {
			tx, err := pgxstore.Tx(ctx)
			if err != nil {
				return err
			}
			return queries.WithTx(tx).CreateOrder(ctx, 1)
		})
	})
}

// serveOrders puts create, which writes one unique row, in a handler behind the middleware.
func (f *fixture) serveOrders(t *testing.T, create func(context.Context) error) {
	status := http.StatusBadGateway
	handler := nethttpmw.Idempotent(f.store(t))(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := create(r.Context()); err != nil {
			w.WriteHeader(sqlstore.HTTPStatus(err))
			return
		}
		w.WriteHeader(status)
	}))
	send := func(key string, wantStatus, wantRows int) {
		t.Helper()
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/orders", nil)
		r.Header.Set("Idempotency-Key", key)
		handler.ServeHTTP(w, r)
		if w.Code != wantStatus {
			t.Errorf("key %s: status %d, want %d", key, w.Code, wantStatus)
		}
		f.wantRows(t, "ledger", wantRows)
	}
	send("a", http.StatusBadGateway, 0)
	status = http.StatusCreated
	send("a", http.StatusCreated, 1)
	send("a", http.StatusCreated, 1)
	send("b", http.StatusConflict, 1)
}
