package sqlstore_test

import (
	"context"
	"database/sql"
	"log"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
)

// A consumer that books each payment once, 32 to a transaction.
func Example_consumer() {
	ctx := context.Background()
	db, err := sql.Open("pgx", "postgres://localhost/shop") // The program imports the driver.
	if err != nil {
		log.Print(err)
		return
	}
	defer db.Close()

	store := sqlstore.New(db, sqlstore.Postgres, sqlstore.WithSingleTx())
	book := func(ctx context.Context, m idempotent.Message) error {
		tx, err := sqlstore.Tx(ctx) // It commits together with the record of the message.
		if err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, "INSERT INTO ledger (account, entry) VALUES ($1, $2)", m.Key, m.Value)
		return err
	}
	consumer := idempotent.NewConsumer(store, idempotent.MessageID, book,
		idempotent.WithName("ledger"),
		idempotent.WithBatch(32),
		idempotent.WithHandlerTimeout(30*time.Second),
		idempotent.WithDeadLetter(sqlstore.NewDeadLetters(store, nil).Add))

	deliveries := make(chan idempotent.Message) // kafka.Consume and nats.Consume do this part.
	log.Print(consumer.Run(ctx, deliveries, func(m idempotent.Message, err error) {
		log.Printf("acknowledge %q: %t", m.ID, err == nil)
	}))
}
