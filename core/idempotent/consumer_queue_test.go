package idempotent_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/core/idempotent"
)

var pausesOfAMinute = idempotent.WithRetry(5, idempotent.Backoff{Base: time.Minute})

// series makes n messages of one key.
func series(key string, n int) (messages []idempotent.Message) {
	for i := range n {
		messages = append(messages, idempotent.Message{ID: fmt.Sprint(key, "/", i), Key: key, Offset: int64(i)})
	}
	return messages
}

// onBadKeys is a handler that calls misbehave for the keys that begin with "bad".
func onBadKeys(misbehave func(context.Context) error) rigHandler {
	return func(ctx context.Context, m idempotent.Message) error {
		if strings.HasPrefix(m.Key, "bad") {
			return misbehave(ctx)
		}
		return nil
	}
}

func decline(context.Context) error { return errDeclined }

func waitForContext(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestAWaitingKeyHoldsUpNoOther(t *testing.T) {
	var manyKeys []idempotent.Message
	for i := range 1000 {
		manyKeys = append(manyKeys, series(fmt.Sprint("bad", i), 1)...)
	}
	hungLetters := idempotent.WithDeadLetter(func(ctx context.Context, _ idempotent.Message, _ error) error { return waitForContext(ctx) })
	for name, test := range map[string]struct {
		before    []idempotent.Message
		misbehave func(context.Context) error
		option    idempotent.ConsumerOption
		within    time.Duration
	}{
		"as many failing keys as lanes":    {before: manyKeys[:8], misbehave: decline},
		"more failing keys than places":    {before: manyKeys, misbehave: decline},
		"more of one key than places":      {before: series("bad", 300), misbehave: decline},
		"a queue of one":                   {before: series("bad", 300), misbehave: decline, option: idempotent.WithQueue(1)},
		"one lane":                         {before: manyKeys, misbehave: decline, option: idempotent.WithLanes(1)},
		"keys that wait for a lock":        {before: manyKeys, misbehave: func(context.Context) error { return idempotent.ErrInFlight }},
		"a service that one key needs":     {before: series("bad", 300), misbehave: func(context.Context) error { return idempotent.ErrUnavailable }},
		"a dead-letter topic that is away": {before: manyKeys, misbehave: func(context.Context) error { return idempotent.Permanent(errDeclined) }, option: hungLetters},
		"a handler that hangs":             {before: series("bad", 300), misbehave: waitForContext, within: 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(_ *testing.T, r *rig) {
				opts := []idempotent.ConsumerOption{pausesOfAMinute}
				if test.option != nil {
					opts = append(opts, test.option)
				}
				defer r.start(r.consumer(onBadKeys(test.misbehave), opts...), deliveriesOf(slices.Concat(test.before, keyed("healthy/1"))))()
				time.Sleep(test.within)
				synctest.Wait()
				r.want("healthy/1", "applied")
			})
		})
	}
}

// brokenKeyStore fails for one key, as a store does whose record is damaged.
type brokenKeyStore struct {
	idempotent.Store
	key string
}

func (s brokenKeyStore) Do(ctx context.Context, op idempotent.Op, effect func(context.Context) ([]byte, error)) (idempotent.Result, error) {
	if op.Key == s.key {
		return idempotent.Result{}, idempotent.ErrUnavailable
	}
	return s.Store.Do(ctx, op, effect)
}

func TestAKeyForWhichTheStoreFailsHoldsUpNoOther(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.store = brokenKeyStore{r.store, idempotent.Key("msg.", "bad/0")}
		defer r.start(r.consumer(alwaysSucceed), deliveriesOf(slices.Concat(series("bad", 300), keyed("healthy/1"))))()
		time.Sleep(time.Second)
		r.want("healthy/1", "applied")
	})
}

func TestAnOutageOfTheStoreDoesNotFillTheMemory(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.down.Store(true)
		deliveries := deliveriesOf(numbered(5000, 7))
		defer r.start(r.consumer(alwaysSucceed), deliveries)()
		time.Sleep(time.Minute)
		if held := 5000 - len(deliveries); held != 256 {
			t.Errorf("it received %d messages that it cannot run", held)
		}
		if len(r.records("keeps waiting")) != 1 {
			t.Errorf("the outage made these records: %q", r.records(""))
		}
		r.down.Store(false)
		time.Sleep(2 * time.Second)
		r.wantOnceInOrder(5000)
	})
}

func TestAKeyWithABacklogHoldsUpNoOther(t *testing.T) {
	for name, failsFirst := range map[string]bool{"it is hot": false, "it has recovered": true} {
		withRig(t, func(t *testing.T, r *rig) {
			var position, calls atomic.Int64
			var opts []idempotent.ConsumerOption
			if failsFirst {
				opts = append(opts, idempotent.WithQueue(10))
			}
			deliveries := make(chan idempotent.Message, 3001)
			for _, m := range series("hot", 3000) {
				deliveries <- m
			}
			defer r.start(r.consumer(func(_ context.Context, m idempotent.Message) error {
				if calls.Add(1) == 1 && failsFirst {
					return errDeclined
				}
				if m.Key == "other" {
					position.Store(calls.Load())
				}
				time.Sleep(5 * time.Millisecond)
				return nil
			}, opts...), deliveries)()
			time.Sleep(200 * time.Millisecond)
			deliveries <- keyed("other/1")[0]
			time.Sleep(time.Minute)
			if position.Load() == 0 || position.Load() > 100 {
				t.Errorf("%s: the other key ran after %d messages", name, position.Load())
			}
			r.wantOnceInOrder(3001)
		})
	}
}

func TestAQueueThatIsOutOfBytesNamesTheKey(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		messages, value := slices.Concat(series("bad small", 3), series("bad large", 100)), make([]byte, 1<<20)
		for i := range messages {
			messages[i].Value = value
		}
		deliveries := deliveriesOf(messages)
		defer r.start(r.consumer(onBadKeys(decline), pausesOfAMinute), deliveries)()
		synctest.Wait()
		if held := len(messages) - len(deliveries); held != 32 {
			t.Errorf("it holds %d MiB", held)
		}
		if records := r.records("stopped receiving"); len(records) != 1 || !strings.Contains(records[0], `ordered_by="bad large"`) {
			t.Errorf("the records are %q", records)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if !slices.Contains(r.steps["bad large/0"], "blocking") {
			t.Errorf("the first message of the key went through %q", r.steps["bad large/0"])
		}
	})
}

func TestEmptyMessagesCountAgainstTheBytes(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		deliveries := deliveriesOf(series("bad", 90_000))
		defer r.start(r.consumer(onBadKeys(decline), pausesOfAMinute), deliveries)()
		synctest.Wait()
		if len(deliveries) == 0 {
			t.Error("it received every message")
		}
	})
}

// Time is the fake clock's, so this measures the schedule and not the machine.
func TestHealthyKeysKeepTheirThroughputWhileATenthFail(t *testing.T) {
	const messages = 10_000
	healthyPerSecond := func(failing bool) (rate float64) {
		withRig(t, func(_ *testing.T, r *rig) {
			defer r.start(r.consumer(func(_ context.Context, m idempotent.Message) error {
				time.Sleep(10 * time.Millisecond)
				if failing && m.Offset%10 == 0 {
					return errDeclined
				}
				return nil
			}, idempotent.WithDeadLetter(r.Add)), deliveriesOf(numbered(messages, messages)))()
			time.Sleep(10 * time.Second)
			rate = float64(r.applied()) / 10
		})
		return rate
	}
	if share := healthyPerSecond(true) / healthyPerSecond(false); share < 0.8 {
		t.Errorf("healthy keys keep %.2f of their throughput", share)
	}
}

func TestARareRetryIsOnTimeUnderABacklog(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		start := time.Now()
		var tries []time.Duration
		r.run(r.consumer(func(ctx context.Context, m idempotent.Message) error {
			if m.ID == "0" {
				tries = append(tries, time.Since(start))
				return errDeclined
			}
			return takeASecond(ctx, m)
		}, idempotent.WithLanes(1), idempotent.WithDeadLetter(r.Add), idempotent.WithRetry(3, idempotent.Backoff{Base: 700 * time.Millisecond})), numbered(100, 0))
		if want := []time.Duration{0, time.Second, 3 * time.Second}; !slices.Equal(tries, want) {
			t.Errorf("it ran at %v, want %v", tries, want)
		}
	})
}
