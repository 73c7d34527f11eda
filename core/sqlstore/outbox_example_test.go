package sqlstore_test

import (
	"context"
	"log"
	"net/http"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/web"
)

// What the program has already.
var (
	store      *sqlstore.Store
	publish    func(context.Context, idempotent.Message) error // from a broker adapter
	book       func(context.Context, idempotent.Message) error
	findCharge func(ctx context.Context, key string) (receipt []byte, err error)

	middlewareOptions []web.IdempotentOption
)

func ExampleOutbox() {
	ctx := context.Background()
	outbox := sqlstore.NewOutbox(store)
	go func() { log.Print(outbox.Relay(ctx, publish)) }()

	// Behind the Idempotent middleware, the event commits with the response.
	http.HandleFunc("POST /accounts/{id}/payments", func(w http.ResponseWriter, r *http.Request) {
		event := idempotent.Message{Topic: "payments", Key: r.PathValue("id"), Value: []byte(`{"amount":25}`)}
		if err := outbox.Enqueue(r.Context(), event); err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		w.WriteHeader(http.StatusCreated)
	})
}

func ExampleDeadLetters() {
	ctx := context.Background()
	letters := sqlstore.NewDeadLetters(store, nil)
	consumer := idempotent.NewConsumer(store, idempotent.MessageID, book,
		idempotent.WithName("ledger"), idempotent.WithParking(letters))
	go func() { log.Print(letters.Redeliver(ctx, consumer)) }()

	// Once the fault is mended, as belay dlq retry does:
	for letter, err := range letters.All(ctx, "ledger") {
		if err == nil && letter.State == sqlstore.LetterDead {
			err = letters.Retry(ctx, letter.ID)
		}
		if err != nil {
			log.Print(err)
		}
	}
}

// The handler gave the payment processor [idempotent.ScopedKey], which is the record's Key.
func ExampleStore_Reconcile() {
	ctx := context.Background()
	resolve := func(ctx context.Context, r sqlstore.Record) (sqlstore.Resolution, error) {
		receipt, err := findCharge(ctx, r.Key)
		if err != nil {
			return sqlstore.Resolution{}, err
		}
		if receipt == nil {
			return sqlstore.Free(), nil
		}
		header := http.Header{"Content-Type": {"application/json"}}
		value, err := web.StoredResponse(r.Key, http.StatusCreated, header, receipt, middlewareOptions...)
		return sqlstore.Complete(value), err
	}
	for range time.Tick(time.Minute) {
		counts, err := store.Reconcile(ctx, resolve, sqlstore.WithKeyPrefix("http:"))
		log.Printf("reconciled: %+v, %v", counts, err)
	}
}

// A message that the broker has refused 100 times, which takes about six minutes, moves to
// the dead letters. The later messages with its key then go on.
func ExampleWithRelayDeadLetter() {
	ctx := context.Background()
	letters := sqlstore.NewDeadLetters(store, nil)
	outbox := sqlstore.NewOutbox(store, sqlstore.WithRelayDeadLetter(100, letters.Add))
	log.Print(outbox.Relay(ctx, publish))
}
