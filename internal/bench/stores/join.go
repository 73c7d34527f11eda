package main

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/belay/belay/contrib/pgxstore"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/bench"
	"github.com/belay/belay/internal/testenv"
)

const (
	joinSchema = `CREATE TABLE products AS SELECT n::bigint AS id, 'product number ' || n AS name, n * 100::bigint AS price, now() AS added
		FROM generate_series(1, 1000) n; ALTER TABLE products ADD PRIMARY KEY (id)`
	joinQuery = "SELECT id, name, price, added FROM products WHERE id <= $1"
)

// joins compares a query through Join with the same query made directly. Inside an effect, both
// run in that effect's transaction.
func joins(env *environment) (tables []bench.Table) {
	for _, rows := range []int{1, 1000} {
		for _, where := range []string{"inside an effect", "outside an effect", "inside an effect, with pgx"} {
			tables = append(tables, env.table(fmt.Sprintf("Join: %d rows, %s", rows, where), 301, func() []bench.Entry {
				direct, joined := joinQueries(env, where, rows)
				return []bench.Entry{{Name: "direct", Run: direct}, {Name: "joined", Run: joined}}
			}))
		}
	}
	return tables
}

func joinQueries(env *environment, where string, rows int) (direct, joined func()) {
	ctx, database := context.Background(), testenv.Postgres(env)
	pool := database.Migrated(env)
	bench.Must(pool.ExecContext(ctx, joinSchema))
	store := sqlstore.New(pool, sqlstore.Postgres)
	switch where {
	case "outside an effect":
		return querySQL(ctx, pool, rows), querySQL(ctx, sqlstore.Join(store), rows)
	case "inside an effect":
		ctx = openEffect(env, store)
		return querySQL(ctx, bench.Must(sqlstore.Tx(ctx)), rows), querySQL(ctx, sqlstore.Join(store), rows)
	}
	native := bench.Must(pgxpool.New(ctx, database.DSN))
	env.Cleanup(native.Close)
	store = pgxstore.New(native)
	ctx = openEffect(env, store)
	return queryPgx(ctx, bench.Must(pgxstore.Tx(ctx)), rows), queryPgx(ctx, pgxstore.Join(store), rows)
}

// openEffect returns the context of an effect that lasts until the next table.
func openEffect(env *environment, store idempotent.Store) context.Context {
	began, end, ended := make(chan context.Context), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		bench.Must(store.Do(context.Background(), newOp(), func(ctx context.Context) ([]byte, error) {
			began <- ctx
			<-end
			return nil, nil
		}))
	}()
	env.Cleanup(func() {
		close(end)
		<-ended
	})
	return <-began
}

type rowReader interface {
	Next() bool
	Scan(...any) error
	Err() error
}

func readProducts(rows rowReader) {
	var (
		id, price int64
		name      string
		added     sql.NullTime
	)
	for rows.Next() {
		bench.Check(rows.Scan(&id, &name, &price, &added))
	}
	bench.Check(rows.Err())
}

func querySQL(ctx context.Context, on interface {
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
}, rows int,
) func() {
	return func() { readProducts(bench.Must(on.QueryContext(ctx, joinQuery, rows))) } //nolint:rowserrcheck // readProducts does.
}

func queryPgx(ctx context.Context, on interface {
	Query(context.Context, string, ...any) (pgx.Rows, error)
}, rows int,
) func() {
	return func() { readProducts(bench.Must(on.Query(ctx, joinQuery, rows))) }
}
