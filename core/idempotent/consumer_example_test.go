package idempotent_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/belay/belay/core/idempotent"
)

func ExampleConsumer() {
	store := idempotent.NewMemoryStore() // A sqlstore commits the key with the handler's writes.
	book := func(_ context.Context, m idempotent.Message) error {
		if len(m.Value) == 0 {
			return idempotent.Permanent(fmt.Errorf("%s has no amount", m.ID))
		}
		fmt.Printf("booked %s\n", m.Value)
		return nil
	}
	keep := func(_ context.Context, _ idempotent.Message, cause error) error {
		fmt.Println("dead letter:", cause)
		return nil
	}
	ctx, deliveries := context.Background(), make(chan idempotent.Message, 3)
	deliveries <- idempotent.Message{ID: "p1", Key: "alice", Value: []byte("500")}
	deliveries <- idempotent.Message{ID: "p1", Key: "alice", Value: []byte("500")}
	deliveries <- idempotent.Message{ID: "p2", Key: "alice"}
	close(deliveries)

	consumer := idempotent.NewConsumer(store, idempotent.MessageID, book,
		idempotent.WithName("ledger"),
		idempotent.WithRetry(8, idempotent.Backoff{Base: time.Second, Max: time.Minute, Jitter: 0.5}),
		idempotent.WithDeadLetter(keep))
	err := consumer.Run(ctx, deliveries, func(m idempotent.Message, err error) {
		fmt.Println(m.ID, "done:", err == nil) // If not, the broker must deliver it again.
	})
	fmt.Println(err)
	// Output:
	// booked 500
	// p1 done: true
	// p1 done: true
	// dead letter: p2 has no amount
	// p2 done: true
	// <nil>
}

func ExampleConsumer_Process() {
	ship := func(_ context.Context, m idempotent.Message) error {
		if len(m.Value) == 0 {
			return errors.New("the warehouse is closed")
		}
		fmt.Printf("shipped %s\n", m.Value)
		return nil
	}
	// The sender retries, so the consumer makes one attempt and keeps no dead letters.
	consumer := idempotent.NewConsumer(idempotent.NewMemoryStore(), idempotent.MessageID, ship,
		idempotent.WithName("shipping"), idempotent.WithRetry(1, idempotent.Backoff{}))

	webhook := func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
		if err == nil {
			err = consumer.Process(r.Context(), idempotent.Message{ID: r.Header.Get("Webhook-Id"), Value: body})
		}
		if err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}

	for range 2 {
		request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader("order 7"))
		request.Header.Set("Webhook-Id", "evt_1")
		response := httptest.NewRecorder()
		webhook(response, request)
		fmt.Println(response.Code)
	}
	// Output:
	// shipped order 7
	// 200
	// 200
}
