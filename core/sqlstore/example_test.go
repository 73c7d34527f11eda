package sqlstore_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"net/http"
	"os"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
)

// The program also imports a driver, here github.com/jackc/pgx/v5/stdlib.
func Example() {
	ctx := context.Background()
	db, err := sql.Open("pgx", os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Panic(err)
	}
	defer db.Close()
	if err := sqlstore.Migrate(ctx, db, sqlstore.Postgres); err != nil {
		log.Panic(err)
	}
	store := sqlstore.New(db, sqlstore.Postgres)

	op := idempotent.Op{Key: idempotent.Key("credit", "acme", "invoice-7")}
	res, err := store.Do(ctx, op, func(ctx context.Context) ([]byte, error) {
		tx, err := sqlstore.Tx(ctx)
		if err != nil {
			return nil, err
		}
		_, err = tx.ExecContext(ctx, "UPDATE accounts SET balance = balance + 25 WHERE id = $1", "acme")
		return []byte("credited"), err
	})
	fmt.Println(string(res.Value), res.Replayed, err)
}

// Behind the Idempotent middleware, a handler's writes commit with its response.
func ExampleTx() {
	http.HandleFunc("POST /orders", func(w http.ResponseWriter, r *http.Request) {
		tx, err := sqlstore.Tx(r.Context())
		if err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		if _, err := tx.ExecContext(r.Context(), "INSERT INTO orders (number) VALUES ($1)", r.URL.Query().Get("number")); err != nil {
			w.WriteHeader(sqlstore.HTTPStatus(err)) // 409 if the number is taken.
			return
		}
		w.WriteHeader(http.StatusCreated)
	})
}

// Settings that come from flags or the environment give errors, where New would panic.
func ExampleOpen() {
	ctx := context.Background()
	db, err := sql.Open(os.Getenv("DATABASE_DRIVER"), os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Panic(err)
	}
	defer db.Close()

	dialect, err := sqlstore.ParseDialect(os.Getenv("DATABASE_DRIVER"))
	if err != nil {
		log.Panic(err)
	}
	store, err := sqlstore.Open(db, dialect, sqlstore.WithSchema("belay"), sqlstore.WithTablePrefix("shop_"))
	if err != nil {
		log.Panic(err)
	}
	if err := store.Migrate(ctx); err != nil {
		log.Panic(err)
	}
}

func ExampleParseDialect() {
	fmt.Println(sqlstore.ParseDialect("PostgreSQL"))
	_, err := sqlstore.ParseDialect("oracle")
	fmt.Println(err)
	// Output:
	// postgres <nil>
	// sqlstore: the dialect "oracle" is none of "sqlite", "postgres" and "mysql"
}
