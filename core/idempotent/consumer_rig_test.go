package idempotent_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/belay/belay/core/idempotent"
)

var errDeclined = errors.New("declined")

// rig surrounds a consumer with a store, a dead-letter list and a record of what
// happened. It is the consumer's [idempotent.Store] and [idempotent.Parking].
type rig struct {
	t     *testing.T
	store idempotent.Store
	down  atomic.Bool

	mu      sync.Mutex
	steps   map[string][]string // by message ID, without the delays
	effects []idempotent.Message
	letters []rigLetter
	acks    map[string][]error // by message ID
	log     strings.Builder    // the consumers' records, as text
}

type rigLetter struct {
	idempotent.Message
	cause *idempotent.MessageError
}

// withRig runs test on a fake clock, and fails it if a goroutine is left.
func withRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, &rig{t: t, store: idempotent.NewMemoryStore(), steps: make(map[string][]string), acks: make(map[string][]error)})
	})
}

func (r *rig) Do(ctx context.Context, op idempotent.Op, effect func(context.Context) ([]byte, error)) (idempotent.Result, error) {
	if r.down.Load() {
		return idempotent.Result{}, idempotent.ErrUnavailable
	}
	return r.store.Do(ctx, op, effect)
}

func (r *rig) Write(record []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(record)
}

// records returns the log records that contain text.
func (r *rig) records(text string) (found []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for record := range strings.Lines(r.log.String()) {
		if strings.Contains(record, text) {
			found = append(found, record)
		}
	}
	return found
}

// applied returns how many messages have taken effect.
func (r *rig) applied() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.effects)
}

// start runs the consumer in the background. stop ends it, and waits for it.
func (r *rig) start(c *idempotent.Consumer, deliveries chan idempotent.Message) (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var run sync.WaitGroup
	run.Go(func() { _ = c.Run(ctx, deliveries, r.ack) })
	return func() {
		cancel()
		run.Wait()
	}
}

func (r *rig) Add(_ context.Context, m idempotent.Message, cause error) error {
	if r.down.Load() {
		return idempotent.ErrUnavailable
	}
	failure, _ := errors.AsType[*idempotent.MessageError](cause)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.letters = append(r.letters, rigLetter{m, failure})
	return nil
}

func (r *rig) Parked(_ context.Context, consumer string, m idempotent.Message) (bool, error) {
	if r.down.Load() {
		return false, idempotent.ErrUnavailable
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.letters, func(l rigLetter) bool { return l.Key == m.Key && l.cause.Consumer == consumer }), nil
}

type rigHandler = func(context.Context, idempotent.Message) error

func alwaysSucceed(context.Context, idempotent.Message) error { return nil }

func declineOnly(id string) rigHandler {
	return func(_ context.Context, m idempotent.Message) error {
		if m.ID == id {
			return errDeclined
		}
		return nil
	}
}

func (r *rig) consumer(handle rigHandler, opts ...idempotent.ConsumerOption) *idempotent.Consumer {
	record := idempotent.WithMessageHook(func(_ context.Context, e idempotent.MessageEvent) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if e.Step != idempotent.MessageDelayed {
			r.steps[e.Message.ID] = append(r.steps[e.Message.ID], string(e.Step))
		}
	})
	return idempotent.NewConsumer(r, idempotent.MessageID, func(ctx context.Context, m idempotent.Message) error {
		if err := handle(ctx, m); err != nil {
			return err
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.effects = append(r.effects, m)
		return nil
	}, append(opts, record, idempotent.WithLogger(slog.New(slog.NewTextHandler(r, nil))))...)
}

func (r *rig) ack(m idempotent.Message, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.acks[m.ID] = append(r.acks[m.ID], err)
}

// keyed makes a message of each ID. What precedes a "/" is its key.
func keyed(ids ...string) (messages []idempotent.Message) {
	for _, id := range ids {
		key, _, found := strings.Cut(id, "/")
		if !found {
			key = ""
		}
		messages = append(messages, idempotent.Message{ID: id, Key: key})
	}
	return messages
}

// numbered makes n messages that take turns among that many keys.
func numbered(n, keys int) (messages []idempotent.Message) {
	for i := range n {
		m := idempotent.Message{ID: fmt.Sprint(i), Offset: int64(i)}
		if keys > 0 {
			m.Key = fmt.Sprint("key-", i%keys)
		}
		messages = append(messages, m)
	}
	return messages
}

func deliveriesOf(messages []idempotent.Message) chan idempotent.Message {
	deliveries := make(chan idempotent.Message, len(messages))
	for _, m := range messages {
		deliveries <- m
	}
	close(deliveries)
	return deliveries
}

func (r *rig) run(c *idempotent.Consumer, messages []idempotent.Message) {
	r.t.Helper()
	if err := c.Run(r.t.Context(), deliveriesOf(messages), r.ack); err != nil {
		r.t.Errorf("Run: %v", err)
	}
}

// want checks a message's steps, and that just those which were returned are not done.
func (r *rig) want(id, steps string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Join(r.steps[id], " "); got != steps {
		r.t.Errorf("%q went through %q, want %q", id, got, steps)
		return
	}
	ends := slices.DeleteFunc(strings.Fields(steps), func(step string) bool { return step == "retried" || step == "slow" || step == "blocking" })
	if !slices.EqualFunc(ends, r.acks[id], func(end string, err error) bool { return (end == "returned") == (err != nil) }) {
		r.t.Errorf("%q went through %q, and was acknowledged with %v", id, steps, r.acks[id])
	}
}

// wantOnceInOrder checks that each of n numbered messages took effect once, and in
// order for its key.
func (r *rig) wantOnceInOrder(n int) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	seen, last := make(map[string]bool), make(map[string]int64)
	for _, m := range r.effects {
		if seen[m.ID] || m.Key != "" && m.Offset < last[m.Key] {
			r.t.Fatalf("message %d of %q took effect again, or after %d", m.Offset, m.Key, last[m.Key])
		}
		seen[m.ID], last[m.Key] = true, m.Offset
	}
	if len(seen) != n {
		r.t.Errorf("%d of %d messages took effect", len(seen), n)
	}
}
