package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belay/belay/examples/payments/service"
)

func charge(key string) request {
	return request{method: http.MethodPost, path: "/v1/charges", apiKey: service.AnnKey, idempotencyKey: key, form: "amount=1250&currency=eur&source=4242424242424242"}
}

func retries(ctx context.Context, s *stage) error {
	s.say("\n3. A retried request takes effect once\n")
	var responses [20]response
	var clients errgroup.Group
	for i := range responses {
		clients.Go(func() (err error) {
			responses[i], err = s.sendUntil(ctx, charge("order-2"), http.StatusOK, time.Second) // After a 409, as Retry-After says.
			return err
		})
	}
	if err := clients.Wait(); err != nil {
		return err
	}
	bodies, replays := make(map[string]bool), 0
	for _, res := range responses {
		bodies[res.body] = true
		if res.header.Get("Idempotent-Replayed") == "true" {
			replays++
		}
	}
	s.say("   %d clients send one payment at once, with one Idempotency-Key.", len(responses))
	s.say("     charges: %d, replays: %d, distinct answers: %d", s.processor.Charges(), replays, len(bodies))

	if err := s.stop(); err != nil {
		return err
	}
	if err := s.start(ctx); err != nil {
		return err
	}
	res, err := s.send(ctx, charge("order-2"))
	if err != nil {
		return err
	}
	s.say("   The service restarts, and the payment is sent again.")
	s.say("     charges: %d, Idempotent-Replayed: %s, the same answer: %t", s.processor.Charges(), res.header.Get("Idempotent-Replayed"), bodies[res.body])
	if s.processor.Charges() != 1 || len(bodies) != 1 || !bodies[res.body] {
		return errors.New("the payment did not take effect once")
	}
	return nil
}

func redelivery(ctx context.Context, s *stage) error {
	s.say("\n4. A redelivered message takes effect once\n")
	res, err := s.send(ctx, charge("order-3"))
	if err != nil {
		return err
	}
	var p service.Payment
	if err := json.Unmarshal([]byte(res.body), &p); err != nil {
		return err
	}
	s.say("   A second payment's event leaves the outbox, and reaches the ledger three times.")
	for range 3 {
		line, err := s.log.take(ctx, "msg=ledger", p.ID)
		if err != nil {
			return err
		}
		s.say("     %s", line)
	}
	for ; ; time.Sleep(10 * time.Millisecond) { // The first payment's event can be late, after the restart.
		switch entries, sum, err := s.service.Ledger(ctx); {
		case err != nil:
			return err
		case entries == 2:
			s.say("     payments: %d, ledger entries: %d, total: %d", s.processor.Charges(), entries, sum)
			return nil
		case entries > 2:
			return fmt.Errorf("two payments made %d entries", entries)
		}
	}
}
