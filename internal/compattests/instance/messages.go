package main

import (
	"context"
	"errors"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
)

func message(id, key string) idempotent.Message {
	return idempotent.Message{
		ID:      id,
		Key:     key,
		Topic:   "payments",
		Value:   []byte("\x00" + id),
		Headers: idempotent.Headers{{Name: "origin", Value: "é"}},
	}
}

func describe(m idempotent.Message) []string {
	return []string{m.ID, m.Key, m.Topic, string(m.Value), m.Headers.Get("origin")}
}

// consumeMessages has the writer handle one message and give up another. The reader gets
// the first again, and a later one with the key of the second.
func consumeMessages(ctx context.Context, store *sqlstore.Store) {
	deliveries := make(chan idempotent.Message, 2)
	deliveries <- message("good", "ann")
	if isWriter() {
		deliveries <- message("bad", "bob")
	} else {
		deliveries <- message("after-bad", "bob")
	}
	close(deliveries)

	handle := func(_ context.Context, m idempotent.Message) error {
		if m.ID == "bad" {
			return idempotent.Permanent(errors.New("no amount"))
		}
		report("handled", "%s", m.ID)
		return nil
	}
	letters := sqlstore.NewDeadLetters(store, nil)
	consumer := idempotent.NewConsumer(store, idempotent.MessageID, handle, idempotent.WithName("ledger"), idempotent.WithParking(letters))
	check(consumer.Run(ctx, deliveries, func(_ idempotent.Message, err error) { check(err) }))
	for letter, err := range letters.All(ctx, "ledger") {
		check(err)
		report("letter", "%s %q", letter.State, describe(letter.Message))
	}
}

// useOutbox has the writer enqueue two messages, which the reader relays.
func useOutbox(ctx context.Context, store *sqlstore.Store) {
	outbox := sqlstore.NewOutbox(store)
	if isWriter() {
		must(store.Do(ctx, idempotent.Op{Key: "enqueue"}, func(ctx context.Context) ([]byte, error) {
			return nil, outbox.Enqueue(ctx, message("first", "ann"), message("second", "ann"))
		}))
		return
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	err := outbox.Relay(ctx, func(_ context.Context, m idempotent.Message) error {
		report("published", "%q", describe(m))
		if m.ID == "second" {
			stop()
		}
		return nil
	})
	if !errors.Is(err, context.Canceled) {
		check(err)
	}
}
