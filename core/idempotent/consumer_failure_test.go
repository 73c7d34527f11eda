package idempotent_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
)

var oneAttempt = idempotent.WithRetry(1, idempotent.Backoff{})

func TestConsumerBacksOffAndThenDeadLetters(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		start := time.Now()
		var seconds []float64
		r.run(r.consumer(func(ctx context.Context, m idempotent.Message) error {
			seconds = append(seconds, time.Since(start).Seconds())
			return declineOnly("k/1")(ctx, m)
		}, idempotent.WithName("ledger"), idempotent.WithDeadLetter(r.Add),
			idempotent.WithRetry(5, idempotent.Backoff{Base: time.Second, Max: 5 * time.Second})), keyed("k/1", "k/2"))

		r.want("k/1", "retried retried retried retried dead_lettered")
		r.want("k/2", "applied")
		if want := []float64{0, 1, 3, 7, 12, 12}; !slices.Equal(seconds, want) {
			t.Errorf("the handler ran at %v s, want %v", seconds, want)
		}
		if cause := r.letters[0].cause; cause.Attempts != 5 || cause.Consumer != "ledger" || !errors.Is(cause, errDeclined) {
			t.Errorf("the cause is %#v", cause)
		}
	})
}

func TestConsumerClassesFailures(t *testing.T) {
	errInvalid := errors.New("invalid")
	for cause, test := range map[string]struct {
		fail  func() error
		steps string
	}{
		"declined":     {func() error { return errDeclined }, "retried dead_lettered"},
		"panic: a bug": {func() error { panic("a bug") }, "retried dead_lettered"},
		"Goexit": {func() error {
			runtime.Goexit()
			return nil
		}, "retried dead_lettered"},
		"wrapped":          {func() error { return fmt.Errorf("wrapped: %w", idempotent.Permanent(errDeclined)) }, "dead_lettered"},
		"invalid":          {func() error { return errInvalid }, "dead_lettered"},
		"outcome":          {func() error { return idempotent.ErrOutcomeUnknown }, "dead_lettered"},
		"context deadline": {func() error { return context.DeadlineExceeded }, "retried dead_lettered"},
	} {
		withRig(t, func(t *testing.T, r *rig) {
			r.run(r.consumer(func(context.Context, idempotent.Message) error { return test.fail() },
				idempotent.WithPermanent(func(err error) bool { return errors.Is(err, errInvalid) }),
				idempotent.WithRetry(2, idempotent.Backoff{}), idempotent.WithDeadLetter(r.Add)), keyed(cause))
			r.want(cause, test.steps)
			if got := r.letters[0].cause; !strings.Contains(got.Error(), cause) || got.Attempts != len(strings.Fields(test.steps)) {
				t.Errorf("%s: the cause is %q, after %d attempts", cause, got, got.Attempts)
			}
		})
	}
}

func TestConsumerDoesNotRepeatAnUnknownOutcome(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		calls := 0
		r.run(r.consumer(func(context.Context, idempotent.Message) error {
			calls++
			return idempotent.ErrOutcomeUnknown
		}, idempotent.WithDeadLetter(r.Add)), keyed("k/1", "k/1"))
		r.want("k/1", "dead_lettered dead_lettered")
		if calls != 1 {
			t.Errorf("the handler ran %d times", calls)
		}
	})
}

func TestConsumerDeadLettersAMessageWithNoKeyAtOnce(t *testing.T) {
	for cause, key := range map[string]func(idempotent.Message) (string, error){
		"no ID":        idempotent.MessageID,
		"empty":        func(idempotent.Message) (string, error) { return "", nil },
		"out of range": func(m idempotent.Message) (string, error) { return string(m.Value[0]), nil },
	} {
		withRig(t, func(t *testing.T, r *rig) {
			start := time.Now()
			r.run(idempotent.NewConsumer(r, key, alwaysSucceed, idempotent.WithDeadLetter(r.Add)), keyed(""))
			if len(r.letters) != 1 || !strings.Contains(r.letters[0].cause.Error(), cause) || r.acks[""][0] != nil || time.Since(start) > 0 {
				t.Errorf("%s: the letters are %v, and the acknowledgements %v", cause, r.letters, r.acks)
			}
		})
	}
}

func TestConsumerWaitsWithoutUsingAnAttempt(t *testing.T) {
	outage := func(r *rig) {
		r.down.Store(true)
		time.AfterFunc(time.Hour, func() { r.down.Store(false) })
	}
	for name, test := range map[string]struct {
		before    func(*rig)
		firstCall func(*rig) error
	}{
		"the store is down": {before: outage},
		"the store goes down under the handler": {firstCall: func(r *rig) error {
			outage(r)
			return idempotent.Permanent(errors.New("connection reset"))
		}},
		"the transaction cannot begin": {firstCall: func(*rig) error { return idempotent.ErrUnavailable }},
		"the lease is lost":            {firstCall: func(*rig) error { return idempotent.ErrLeaseLost }},
		"the commit is in doubt": {before: func(r *rig) {
			r.store = &doubtingStore{Store: r.store}
		}},
		"the key is in flight elsewhere": {before: func(r *rig) {
			go r.Do(r.t.Context(), idempotent.Op{Key: idempotent.Key("msg.", "k/1")}, func(context.Context) ([]byte, error) { //nolint:errcheck // It fails.
				time.Sleep(time.Hour)
				return nil, errDeclined
			})
			time.Sleep(time.Second)
		}},
	} {
		for _, parking := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", parking ", parking), func(t *testing.T) {
				withRig(t, func(_ *testing.T, r *rig) {
					letters, failed := idempotent.WithDeadLetter(r.Add), false
					if parking {
						letters = idempotent.WithParking(r)
					}
					if test.before != nil {
						test.before(r)
					}
					r.run(r.consumer(func(context.Context, idempotent.Message) error {
						if test.firstCall == nil || failed {
							return nil
						}
						failed = true
						return test.firstCall(r)
					}, oneAttempt, letters), keyed("k/1", "k/2"))
					r.want("k/1", "applied")
					r.want("k/2", "applied")
				})
			})
		}
	}
}

// doubtingStore answers its first call as one whose commit got no reply.
type doubtingStore struct {
	idempotent.Store
	once sync.Once
}

func (s *doubtingStore) Do(ctx context.Context, op idempotent.Op, effect func(context.Context) ([]byte, error)) (_ idempotent.Result, err error) {
	if s.once.Do(func() { err = errors.Join(idempotent.ErrOutcomeUnknown, idempotent.ErrUnavailable) }); err != nil {
		return idempotent.Result{}, err
	}
	return s.Store.Do(ctx, op, effect)
}

func TestConsumerIsNotDoneUntilTheDeadLetterIsWritten(t *testing.T) {
	errFull := errors.New("the topic is full")
	failing := func(times int, fail func() error) []idempotent.ConsumerOption {
		return []idempotent.ConsumerOption{idempotent.WithDeadLetter(func(context.Context, idempotent.Message, error) error {
			times--
			if times >= 0 {
				return fail()
			}
			return nil
		})}
	}
	for id, test := range map[string]struct {
		opts []idempotent.ConsumerOption
		end  string
	}{
		"there is no function": {nil, "returned"},
		"it keeps failing":     {failing(2, func() error { return errFull }), "returned"},
		"it panics":            {failing(2, func() error { panic(errFull) }), "returned"},
		"it fails once":        {failing(1, func() error { return errFull }), "dead_lettered"},
		"it is away for long":  {failing(1000, func() error { return idempotent.ErrUnavailable }), "dead_lettered"},
	} {
		withRig(t, func(t *testing.T, r *rig) {
			r.run(r.consumer(declineOnly(id), append(test.opts, idempotent.WithRetry(2, idempotent.Backoff{}))...), keyed(id))
			r.want(id, "retried "+test.end)
			if err := r.acks[id][0]; err != nil && !errors.Is(err, errDeclined) {
				t.Errorf("%s: %q has lost the handler's error", id, err)
			}
		})
	}
}

func TestConsumerLetsNoMessageOvertakeOneThatItReturned(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		failed := false
		r.run(r.consumer(func(_ context.Context, m idempotent.Message) error {
			if m.ID == "k/1" && !failed {
				failed = true
				return errDeclined
			}
			return nil
		}, oneAttempt), keyed("k/1", "k/2", "other/1", "k/2", "k/1", "k/3", "k/2", "k/3", "k/4"))
		r.want("k/1", "returned applied")
		r.want("k/2", "returned returned applied")
		r.want("k/3", "returned applied")
		r.want("k/4", "applied")
		r.want("other/1", "applied")
		if err := r.acks["k/2"][0]; !errors.Is(err, idempotent.ErrParked) {
			t.Errorf("the message behind was returned with %v", err)
		}
	})
}

func TestConsumerStopsWhenTooManyMessagesWereReturned(t *testing.T) {
	c := idempotent.NewConsumer(idempotent.NewMemoryStore(), idempotent.MessageID, declineOnly("0"), oneAttempt,
		idempotent.WithLogger(slog.New(slog.DiscardHandler)))
	err := c.Run(t.Context(), deliveriesOf(numbered(100_000, 1)), func(idempotent.Message, error) {})
	if err == nil || !strings.Contains(err.Error(), "100000 messages were returned") {
		t.Errorf("Run: %v", err)
	}
}

func TestConsumerParksAKeyAcrossARestart(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		opts := []idempotent.ConsumerOption{idempotent.WithName("ledger"), oneAttempt, idempotent.WithParking(r)}
		r.run(r.consumer(declineOnly("k/2"), opts...), keyed("k/1", "k/2", "k/3", "other/1"))
		r.run(r.consumer(declineOnly("keyless"), opts...), keyed("k/1", "k/4", "other/2", "keyless"))
		r.run(r.consumer(alwaysSucceed, opts...), keyed("also keyless"))
		r.want("k/1", "applied duplicate")
		r.want("k/2", "dead_lettered")
		r.want("k/4", "parked")
		r.want("other/2", "applied")
		r.want("also keyless", "applied")
		if parked := r.letters[1]; parked.ID != "k/3" || !errors.Is(parked.cause, idempotent.ErrParked) {
			t.Errorf("the second letter is %q, for %q", parked.ID, parked.cause)
		}

		r.letters = nil
		r.run(r.consumer(func(ctx context.Context, _ idempotent.Message) error {
			if attempt := idempotent.Attempt(ctx); attempt != 1 {
				t.Errorf("the first run of a parked message is attempt %d", attempt)
			}
			return nil
		}, opts...), keyed("k/3"))
		r.want("k/3", "parked applied")
	})
}

func TestBackoffDelay(t *testing.T) {
	for failures, want := range map[int]time.Duration{0: time.Second, 1: time.Second, 4: 8 * time.Second, 13: time.Hour, 1 << 30: time.Hour} {
		if got := (idempotent.Backoff{Base: time.Second}).Delay(failures); got != want {
			t.Errorf("after %d failures: %v, want %v", failures, got, want)
		}
	}
	var delays []time.Duration
	for range 1000 {
		delays = append(delays, idempotent.Backoff{Base: time.Second, Max: 4 * time.Second, Jitter: 0.25}.Delay(9))
	}
	if least, most := slices.Min(delays), slices.Max(delays); least < 3*time.Second || most > 4*time.Second || most-least < 800*time.Millisecond {
		t.Errorf("the pauses are from %v to %v, want them spread from 3 s to 4 s", least, most)
	}
}
