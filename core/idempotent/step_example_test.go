package idempotent_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/belay/belay/core/idempotent"
)

// The first attempt fails after it has charged the card. The second does not charge it again.
func ExampleStep() {
	store := idempotent.NewMemoryStore()
	checkout := func(ctx context.Context) ([]byte, error) {
		chargeID, err := idempotent.Step(ctx, "charge", func(context.Context) (string, error) {
			fmt.Println("charging the card")
			return "ch_1", nil
		})
		if err != nil {
			return nil, err
		}
		if idempotent.Attempt(ctx) == 1 {
			return nil, errors.New("the warehouse is closed")
		}
		return []byte("paid with " + chargeID), nil
	}

	op := idempotent.Op{Key: idempotent.Key("checkout", "order-17")}
	_, err := store.Do(context.Background(), op, checkout)
	fmt.Println(err)
	result, _ := store.Do(context.Background(), op, checkout)
	fmt.Printf("%s\n", result.Value)
	// Output:
	// charging the card
	// the warehouse is closed
	// paid with ch_1
}

// When the card is declined, the reservation is released.
func ExampleUndoStep() {
	checkout := func(ctx context.Context) ([]byte, error) {
		_, err := idempotent.Step(ctx, "reserve", func(context.Context) (string, error) { return "seat 14A", nil })
		if err != nil {
			return nil, err
		}
		_, err = idempotent.Step(ctx, "charge", func(context.Context) (string, error) { return "", errors.New("declined") })
		if err != nil {
			return nil, errors.Join(err, idempotent.UndoStep(ctx, "reserve", func(_ context.Context, seat string) error {
				fmt.Println("releasing", seat)
				return nil
			}))
		}
		return nil, nil
	}

	_, err := idempotent.NewMemoryStore().Do(context.Background(), idempotent.Op{Key: "order-18"}, checkout)
	fmt.Println(err)
	// Output:
	// releasing seat 14A
	// declined
}

type fakeProcessor struct{}

func (fakeProcessor) Charge(_ context.Context, _ string, amount int) (string, error) {
	return fmt.Sprint("ch_", amount), nil
}

type fakeOrders struct{}

func (fakeOrders) MarkPaid(_ context.Context, orderID, chargeID string) error {
	fmt.Println(orderID, "was paid with", chargeID)
	return nil
}

// A step passes its own key on to the other system.
func ExampleStep_key() {
	var (
		processor fakeProcessor
		orders    fakeOrders
	)
	order := struct {
		ID     string
		Amount int
	}{"order-19", 1250}
	checkout := func(ctx context.Context) error {
		chargeID, err := idempotent.Step(ctx, "charge", func(ctx context.Context) (string, error) {
			return processor.Charge(ctx, idempotent.ScopedKey(ctx), order.Amount)
		})
		if err != nil {
			return err
		}
		return orders.MarkPaid(ctx, order.ID, chargeID)
	}

	_, _ = idempotent.NewMemoryStore().Do(context.Background(), idempotent.Op{Key: order.ID}, func(ctx context.Context) ([]byte, error) {
		return nil, checkout(ctx)
	})
	// Output: order-19 was paid with ch_1250
}
