package idempotent_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/core/idempotent"
)

func TestConsumerAppliesABatchDeliveredThreeTimesOnce(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		batch := numbered(200, 7)
		r.run(r.consumer(alwaysSucceed), slices.Concat(batch, batch))
		r.run(r.consumer(alwaysSucceed), batch)
		r.wantOnceInOrder(len(batch))
		for _, m := range batch {
			r.want(m.ID, "applied duplicate duplicate")
		}
	})
}

// Three instances read one log from a shared watermark, as the members of a group do
// when some do not know that they have been replaced. Each is stopped at random.
func TestConsumerKeepsOrderPerKeyThroughRandomFailures(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				var mu sync.Mutex
				source := rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // It is to be repeatable.
				random := func(n int) int {
					mu.Lock()
					defer mu.Unlock()
					return source.IntN(n)
				}
				millis := func(n int) time.Duration { return time.Duration(random(n)) * time.Millisecond }
				handle := func(ctx context.Context, _ idempotent.Message) error {
					time.Sleep(millis(10))
					switch random(12) {
					case 0:
						panic("a bug")
					case 1, 2:
						return errDeclined
					case 4:
						return idempotent.ErrInFlight
					case 3:
						r.down.Store(true)
						time.AfterFunc(millis(30), func() { r.down.Store(false) })
						return errors.New("connection reset")
					}
					return ctx.Err()
				}

				log := numbered(150, random(12))
				var committed atomic.Int64
				var instances sync.WaitGroup
				for range 3 {
					c := r.consumer(handle, idempotent.WithLanes(1+random(8)), idempotent.WithQueue(1+random(40)),
						idempotent.WithRetry(1+random(3), idempotent.Backoff{Base: millis(5)}), idempotent.WithDrainTimeout(millis(10)))
					instances.Go(func() {
						for committed.Load() < int64(len(log)) {
							var mark idempotent.Watermark
							rest := log[committed.Load():]
							for _, m := range rest {
								_ = mark.Add(m.Offset)
							}
							ctx, cancel := context.WithTimeout(t.Context(), millis(300))
							_ = c.Run(ctx, deliveriesOf(rest), func(m idempotent.Message, err error) {
								if err == nil {
									mark.Done(m.Offset)
								}
							})
							cancel()
							if next, ok := mark.Next(); ok {
								committed.Store(next)
							}
						}
					})
				}
				instances.Wait()
				r.wantOnceInOrder(len(log))
			})
		})
	}
}

func TestConsumerKeysAreGoldenAndScopedToItsName(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var keys []string
		note := func(ctx context.Context, _ idempotent.Message) error {
			keys = append(keys, idempotent.ScopedKey(ctx))
			return nil
		}
		r.run(r.consumer(note), keyed("order-1"))
		for _, name := range []string{"ledger", "mail", "ledger"} {
			r.run(r.consumer(note, idempotent.WithName(name)), keyed("order-1"))
		}
		r.want("order-1", "applied applied applied duplicate")

		nameless := idempotent.Message{Topic: "orders", Partition: 3, Offset: 7, Key: "k", Value: []byte("v")}
		r.run(r.consumer(note, idempotent.WithName("ledger"), idempotent.WithDeadLetter(r.Add)), []idempotent.Message{nameless})
		keys = append(keys, r.letters[0].cause.Key)
		if want := []string{
			"msg.:cd61f0935f271e15f3cb2575d8fcc5d7",
			"msg.ledger:98c3a7a4ed142d5a8bce774ba4b724da",
			"msg.mail:0eac6f771b546577669e96df0ae92364",
			"msg.ledger:0d1927fbf1b94b02f8d039e4c649eb33",
		}; !slices.Equal(keys, want) {
			t.Errorf("the keys are %q: stored records would no longer be found", keys)
		}
	})
}

func TestConsumerRemembersAMessageForItsTTL(t *testing.T) {
	for ttl, opts := range map[time.Duration][]idempotent.ConsumerOption{30 * 24 * time.Hour: nil, time.Hour: {idempotent.WithTTL(time.Hour)}} {
		withRig(t, func(_ *testing.T, r *rig) {
			for _, pause := range []time.Duration{0, ttl - time.Second, time.Second} {
				time.Sleep(pause)
				r.run(r.consumer(alwaysSucceed, opts...), keyed("a"))
			}
			r.want("a", "applied duplicate applied")
		})
	}
}

func takeASecond(context.Context, idempotent.Message) error {
	time.Sleep(time.Second)
	return nil
}

func TestConsumerKeepsEveryLaneBusy(t *testing.T) {
	for name, test := range map[string]struct{ keys, runs, seconds int }{
		"keyless":                   {0, 1, 10},
		"as many keys as lanes":     {16, 1, 10},
		"four keys":                 {4, 1, 40},
		"two runs share the lanes":  {0, 2, 10},
		"one key is never parallel": {1, 1, 160},
	} {
		withRig(t, func(t *testing.T, r *rig) {
			c, start := r.consumer(takeASecond, idempotent.WithLanes(16)), time.Now()
			var runs sync.WaitGroup
			for part := range slices.Chunk(numbered(160, test.keys), 160/test.runs) {
				runs.Go(func() { r.run(c, part) })
			}
			runs.Wait()
			if took := time.Since(start); took != time.Duration(test.seconds)*time.Second {
				t.Errorf("%s: 160 messages of a second took %v, want %d s", name, took, test.seconds)
			}
			r.wantOnceInOrder(160)
		})
	}
}

func TestConsumerPushesBack(t *testing.T) {
	for name, test := range map[string]struct {
		size, held int
		option     idempotent.ConsumerOption
	}{
		"by count":   {0, 10, idempotent.WithQueue(10)},
		"by default": {0, 64, idempotent.WithLanes(2)},
		"by size":    {8 << 20, 4, idempotent.WithQueue(10)},
	} {
		withRig(t, func(t *testing.T, r *rig) {
			messages, value := numbered(100, 1), make([]byte, test.size)
			for i := range messages {
				messages[i].Value = value
			}
			deliveries := deliveriesOf(messages)
			var run sync.WaitGroup
			run.Go(func() { _ = r.consumer(takeASecond, test.option).Run(t.Context(), deliveries, r.ack) })
			for finished := range 3 {
				synctest.Wait()
				if held := len(messages) - len(deliveries) - finished; held != test.held {
					t.Errorf("%s: it holds %d messages, want %d", name, held, test.held)
				}
				time.Sleep(time.Second)
			}
			run.Wait()
			r.wantOnceInOrder(len(messages))
		})
	}
}

func TestConsumerDrainsWhenCancelled(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		c := r.consumer(func(ctx context.Context, m idempotent.Message) error {
			switch m.ID {
			case "quick/1":
				time.Sleep(3 * time.Second)
			case "stuck/1":
				<-ctx.Done()
			case "failing/1":
				return errDeclined
			}
			return ctx.Err()
		}, idempotent.WithLanes(2), idempotent.WithRetry(2, idempotent.Backoff{Base: time.Hour}), idempotent.WithDeadLetter(r.Add))
		deliveries := make(chan idempotent.Message, 5) // It is never closed.
		for _, m := range keyed("failing/1", "quick/1", "stuck/1", "quick/2", "waiting/1") {
			deliveries <- m
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		if err := c.Run(ctx, deliveries, r.ack); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 6*time.Second {
			t.Errorf("Run gave %v after %v, want the context's error 5 s after its end", err, time.Since(start))
		}
		r.want("quick/1", "applied")
		r.want("failing/1", "retried returned")
		for _, id := range []string{"stuck/1", "quick/2", "waiting/1"} {
			r.want(id, "returned")
		}
	})
}

func TestConsumerDoesNotDeadLetterAtShutdown(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		ctx, cancel := context.WithCancel(t.Context())
		c := r.consumer(func(context.Context, idempotent.Message) error {
			cancel()
			return idempotent.Permanent(errDeclined)
		}, idempotent.WithDeadLetter(r.Add))
		_ = c.Run(ctx, deliveriesOf(keyed("a")), r.ack)
		r.want("a", "returned")
		if len(r.letters) > 0 || !errors.Is(r.acks["a"][0], context.Canceled) {
			t.Errorf("there are %d dead letters, and the acknowledgement is %v", len(r.letters), r.acks["a"])
		}
	})
}

func TestAFailureAtShutdownIsReturnedAsTheShutdown(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		ctx, cancel := context.WithCancel(t.Context())
		c := r.consumer(func(context.Context, idempotent.Message) error {
			cancel()
			return idempotent.ErrOutcomeUnknown
		})
		_ = c.Run(ctx, deliveriesOf(keyed("a")), r.ack)
		r.want("a", "returned")
		if !errors.Is(r.acks["a"][0], context.Canceled) {
			t.Errorf("the acknowledgement is %v", r.acks["a"])
		}
	})
}

func TestMessageContextReachesEveryCall(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		type traceKey struct{}
		var seen []string
		note := func(ctx context.Context, call string) {
			seen = append(seen, fmt.Sprint(call, " ", ctx.Value(traceKey{})))
		}
		r.run(r.consumer(
			func(ctx context.Context, _ idempotent.Message) error {
				note(ctx, "handler")
				return idempotent.Permanent(errDeclined)
			},
			idempotent.WithMessageContext(func(ctx context.Context, m idempotent.Message) context.Context {
				return context.WithValue(ctx, traceKey{}, m.ID)
			}),
			idempotent.WithMessageHook(func(ctx context.Context, _ idempotent.MessageEvent) { note(ctx, "hook") }),
			idempotent.WithDeadLetter(func(ctx context.Context, _ idempotent.Message, _ error) error {
				note(ctx, "letter")
				return nil
			})), keyed("k/1", "k/2"))
		if got := strings.Join(seen, ", "); got != "handler k/1, letter k/1, hook k/1, handler k/2, letter k/2, hook k/2" {
			t.Error(got)
		}
	})
}

func TestConsumerRefusesBadOptions(t *testing.T) {
	r := new(rig)
	for want, opts := range map[string][]idempotent.ConsumerOption{
		`WithName: ""`:        {idempotent.WithName("")},
		`WithName: "a\nb"`:    {idempotent.WithName("a\nb")},
		`WithName: "nnn`:      {idempotent.WithName(strings.Repeat("n", 65))},
		"WithTTL: 0s":         {idempotent.WithTTL(0)},
		"WithLanes: 0":        {idempotent.WithLanes(0)},
		"WithLanes: 4097":     {idempotent.WithLanes(4097)},
		"WithQueue: 0":        {idempotent.WithQueue(0)},
		"WithRetry: 0":        {idempotent.WithRetry(0, idempotent.Backoff{})},
		"Jitter:2":            {idempotent.WithRetry(1, idempotent.Backoff{Jitter: 2})},
		"Base:2s Max:1s":      {idempotent.WithRetry(1, idempotent.Backoff{Base: 2 * time.Second, Max: time.Second})},
		"WithDrainTimeout":    {idempotent.WithDrainTimeout(-1)},
		"WithHandlerTimeout":  {idempotent.WithHandlerTimeout(0)},
		"WithBatch: 0":        {idempotent.WithBatch(0)},
		"WithBatch: 257":      {idempotent.WithBatch(257)},
		"WithLogger":          {idempotent.WithLogger(nil)},
		"WithAlertHook":       {idempotent.WithAlertHook(nil)},
		"WithPermanent":       {idempotent.WithPermanent(nil)},
		"WithMessageHook":     {idempotent.WithMessageHook(nil)},
		"WithMessageContext":  {idempotent.WithMessageContext(nil)},
		"WithParking: the":    {idempotent.WithParking(nil)},
		"takes one WithDeadL": {idempotent.WithDeadLetter(r.Add), idempotent.WithParking(r)},
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("the panic is %q, want it to name %q", got, want)
				}
			}()
			r.consumer(alwaysSucceed, opts...)
		}()
	}
}
