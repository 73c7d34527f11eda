package ratelimit_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/belay/belay/core/ratelimit"
)

func Example() {
	// Each account may pay out 1,000.00 a day, counted in cents.
	payouts, err := ratelimit.New("payouts", ratelimit.Window(100_000, 24*time.Hour))
	if err != nil {
		log.Fatal(err)
	}
	for _, cents := range []int64{70_000, 40_000, 30_000} {
		d := payouts.AllowN(context.Background(), ratelimit.Key{Tenant: "acme", Name: "ann"}, cents)
		fmt.Println(d.Allowed, d.Reason, d.Remaining)
	}
	// Output:
	// true within_limit 30000
	// false limited 30000
	// true within_limit 0
}

func ExampleLimiter_Charge() {
	tokens, err := ratelimit.New("tokens", ratelimit.Window(10_000, time.Hour))
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()

	// Charge the most that the work can cost, and settle at what it did cost.
	charge := tokens.Charge(ctx, ratelimit.Key{Name: "ann"}, 4000)
	fmt.Println(charge.Decision().Allowed, charge.Decision().Remaining)
	if err := charge.Settle(ctx, 350); err != nil {
		log.Fatal(err)
	}
	fmt.Println(charge.Decision().Remaining)
	// Output:
	// true 6000
	// 9650
}
