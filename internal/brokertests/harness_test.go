package brokertests

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/internal/testenv"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // Most tests wait for a server or a time limit. The flag exists.
	m.Run()
}

type (
	message = idempotent.Message
	handler = func(context.Context, message) error
)

// broker is a new topic or stream, seen through its adapter.
type broker struct {
	topic      string
	publish    handler
	deadLetter func(context.Context, message, error) error
	// consume and consumeDead each run one instance.
	consume, consumeDead func(context.Context, *idempotent.Consumer) error
	// unfinished counts the messages that the broker would deliver again.
	unfinished func() int
}

func eachBroker(t *testing.T, test func(*testing.T, broker)) {
	t.Parallel()
	t.Run("kafka", func(t *testing.T) {
		t.Parallel()
		test(t, kafkaBroker(t, testenv.Kafka(t, 4)))
	})
	t.Run("nats", func(t *testing.T) {
		t.Parallel()
		test(t, natsBroker(t, testenv.NATS(t), ackWait(time.Hour)))
	})
}

// send publishes the messages numbered from to to, which take turns among eight keys.
func (b broker) send(t *testing.T, from, to int) {
	t.Helper()
	for n := from; n < to; n++ {
		check(t, b.publish(t.Context(), message{Topic: b.topic, ID: idOf(n), Key: fmt.Sprint("key-", n%8)}))
	}
}

func idOf(n int) string { return fmt.Sprintf("%05d", n) }

func (b broker) awaitUnfinished(t *testing.T, want int) {
	t.Helper()
	await(t, "unfinished messages", want, b.unfinished)
}

func await(t *testing.T, what string, want int, count func() int) {
	t.Helper()
	testenv.Eventually(t, what, func() error {
		if got := count(); got != want {
			return fmt.Errorf("there are %d, want %d", got, want)
		}
		return nil
	})
}

// ledger is a store, and a record of what the consumers that share it did.
type ledger struct {
	store idempotent.Store

	mu      sync.Mutex
	effects []message
	steps   map[idempotent.MessageStep]int
	log     strings.Builder
}

func (l *ledger) Write(record []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.log.Write(record)
}

// records counts the log records that contain all of texts.
func (l *ledger) records(texts ...string) (n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for record := range strings.Lines(l.log.String()) {
		if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(record, text) }) {
			n++
		}
	}
	return n
}

// awaitRecord waits until exactly one log record contains all of texts.
func (l *ledger) awaitRecord(t *testing.T, texts ...string) {
	t.Helper()
	await(t, fmt.Sprintf("log records with %q", texts), 1, func() int { return l.records(texts...) })
}

func newLedger() *ledger {
	return &ledger{store: idempotent.NewMemoryStore(), steps: make(map[idempotent.MessageStep]int)}
}

func succeed(context.Context, message) error { return nil }

// declines is a handler that fails for one message.
func declines(id string) handler {
	return func(_ context.Context, m message) error {
		if m.ID == id {
			return errors.New("declined")
		}
		return nil
	}
}

// stuckAt is a handler that never finishes one message.
func stuckAt(id string) handler {
	return func(ctx context.Context, m message) error {
		if m.ID == id {
			<-ctx.Done()
			return ctx.Err()
		}
		return nil
	}
}

func (l *ledger) consumer(handle handler, opts ...idempotent.ConsumerOption) *idempotent.Consumer {
	return idempotent.NewConsumer(l.store, idempotent.MessageID, func(ctx context.Context, m message) error {
		if err := handle(ctx, m); err != nil {
			return err
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.effects = append(l.effects, m)
		return nil
	}, append([]idempotent.ConsumerOption{
		idempotent.WithName("ledger"),
		idempotent.WithDrainTimeout(0),
		idempotent.WithLogger(slog.New(slog.NewTextHandler(l, nil))),
		idempotent.WithRetry(2, idempotent.Backoff{}),
		idempotent.WithMessageHook(func(_ context.Context, e idempotent.MessageEvent) {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.steps[e.Step]++
		}),
	}, opts...)...)
}

func (l *ledger) count(step idempotent.MessageStep) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.steps[step]
}

// await returns the effects once there are n, and checks that each key's IDs rise.
func (l *ledger) await(t *testing.T, n int) []message {
	t.Helper()
	await(t, "effects", n, func() int { return l.count(idempotent.MessageApplied) })
	l.mu.Lock()
	defer l.mu.Unlock()
	last := make(map[string]string)
	for _, m := range l.effects {
		if strings.HasPrefix(m.Key, "key-") && m.ID <= last[m.Key] {
			t.Errorf("%s took effect after %s", m.ID, last[m.Key])
		}
		last[m.Key] = m.ID
	}
	return slices.Clone(l.effects)
}

// instance is a running call of an adapter's Consume.
type instance struct {
	cancel context.CancelFunc
	ended  chan struct{}
	err    error
}

func start(t *testing.T, consume func(context.Context, *idempotent.Consumer) error, c *idempotent.Consumer) *instance {
	ctx, cancel := context.WithCancel(t.Context())
	i := &instance{cancel: cancel, ended: make(chan struct{})}
	go func() {
		defer close(i.ended)
		i.err = consume(ctx, c)
	}()
	t.Cleanup(func() { i.stop(t) })
	return i
}

func (i *instance) wait(t *testing.T) {
	t.Helper()
	select {
	case <-i.ended:
	case <-time.After(time.Minute):
		t.Fatal("Consume did not return")
	}
}

func (i *instance) stop(t *testing.T) {
	t.Helper()
	i.cancel()
	i.wait(t)
	if !errors.Is(i.err, context.Canceled) {
		t.Errorf("Consume: %v", i.err)
	}
}

// wantFailure waits for Consume to stop by itself, with want in its error.
func (i *instance) wantFailure(t *testing.T, want string) {
	t.Helper()
	i.wait(t)
	if i.err == nil || !strings.Contains(i.err.Error(), want) {
		t.Errorf("Consume gave %v, want an error with %q", i.err, want)
	}
	i.err = context.Canceled
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
