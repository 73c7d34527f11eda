package pgxstore_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/belay/belay/contrib/pgxstore"
	"github.com/belay/belay/core/idempotent"
)

func Example() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Panic(err)
	}
	defer pool.Close()
	if err := pgxstore.Migrate(ctx, pool); err != nil {
		log.Panic(err)
	}
	store := pgxstore.New(pool)

	op := idempotent.Op{Key: idempotent.Key("credit", "acme", "invoice-7")}
	res, err := store.Do(ctx, op, func(ctx context.Context) ([]byte, error) {
		tx, err := pgxstore.Tx(ctx)
		if err != nil {
			return nil, err
		}
		_, err = tx.Exec(ctx, "UPDATE accounts SET balance = balance + 25 WHERE id = $1", "acme")
		return []byte("credited"), err
	})
	fmt.Println(string(res.Value), res.Replayed, err)
}

// The repository was written for a pool. Only the value that it is given changes.
func ExampleJoin() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Panic(err)
	}
	defer pool.Close()
	store := pgxstore.New(pool)
	db := pgxstore.Join(store)

	addOrder := func(ctx context.Context) error {
		_, err := db.Exec(ctx, "INSERT INTO orders (item) VALUES ('rope')")
		return err
	}
	_, err = store.Do(ctx, idempotent.Op{Key: "order-17"}, func(ctx context.Context) ([]byte, error) {
		return nil, addOrder(ctx) // The row commits with the key.
	})
	fmt.Println(err)
}
