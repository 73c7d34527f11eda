package sqlstore_test

import (
	"context"
	"database/sql"
	"log"
	"sync"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
)

func ExampleJoin() {
	pool, err := sql.Open("pgx", "postgres://app@localhost/shop")
	if err != nil {
		log.Fatal(err)
	}
	store := sqlstore.New(pool, sqlstore.Postgres)
	db := sqlstore.Join(store)

	// This function knows nothing of Belay. Called with an effect's context, it commits with the key.
	addOrder := func(ctx context.Context) error {
		_, err := db.ExecContext(ctx, "INSERT INTO orders (item) VALUES ('rope')")
		return err
	}
	_, err = store.Do(context.Background(), idempotent.Op{Key: "order-17"}, func(ctx context.Context) ([]byte, error) {
		return nil, addOrder(ctx)
	})
	log.Print(err)
}

func ExampleStore_InTx() {
	var store *sqlstore.Store // from sqlstore.New
	ctx, db, outbox, orderID := context.Background(), sqlstore.Join(store), sqlstore.NewOutbox(store), "17"

	err := store.InTx(ctx, func(ctx context.Context) error {
		if _, err := db.ExecContext(ctx, "UPDATE orders SET state = 'expired' WHERE id = $1", orderID); err != nil {
			return err
		}
		return outbox.Enqueue(ctx, idempotent.Message{Topic: "orders.expired", Key: orderID})
	})
	log.Print(err)
}

func ExampleOutside() {
	var db *sql.DB // from sqlstore.Join

	_ = func(ctx context.Context) error {
		_, err := db.ExecContext(sqlstore.Outside(ctx), "INSERT INTO audit (event) VALUES ('refund attempted')")
		return err
	}
}

func ExampleAfterCommit() {
	var cache sync.Map

	_ = func(ctx context.Context, orderID string) error {
		return sqlstore.AfterCommit(ctx, func(context.Context) { cache.Delete(orderID) })
	}
}
