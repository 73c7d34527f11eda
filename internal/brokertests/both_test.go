package brokertests

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/internal/testenv"
)

func TestMessagesArriveAsTheyWerePublished(t *testing.T) {
	eachBroker(t, func(t *testing.T, b broker) {
		sent := message{
			Topic: b.topic, ID: " id\r\nBelay-Key: 100%\xff", Key: "\x00 k%41\n", Value: []byte("\x00body"),
			Headers: idempotent.Headers{{Name: "Tag", Value: "b"}, {Name: "Tag", Value: "a"}, {Name: "traceparent", Value: "00-1"}},
		}
		for range 3 {
			check(t, b.publish(t.Context(), sent))
		}
		l := newLedger()
		start(t, b.consume, l.consumer(succeed))
		b.awaitUnfinished(t, 0)
		got := l.await(t, 1)[0]
		got.Partition, got.Offset, got.Raw = 0, 0, nil
		if !reflect.DeepEqual(got, sent) {
			t.Errorf("got  %#v\nwant %#v", got, sent)
		}
	})
}

func TestAMessageWithNoIDGetsOneThatIsStable(t *testing.T) {
	eachBroker(t, func(t *testing.T, b broker) {
		for range 2 {
			check(t, b.publish(t.Context(), message{Topic: b.topic, Key: "k"}))
		}
		l, ids := newLedger(), make(chan string, 1)
		first := start(t, b.consume, l.consumer(func(ctx context.Context, m message) error {
			ids <- m.ID
			return stuckAt(m.ID)(ctx, m)
		}))
		await(t, "deliveries", 1, func() int { return len(ids) })
		first.stop(t)
		start(t, b.consume, l.consumer(succeed))
		if id, again := <-ids, l.await(t, 2)[0].ID; id != again {
			t.Errorf("the ID was %q, and then %q", id, again)
		}
	})
}

func TestADeadLetterKeepsItsHeadersAndARedactedCause(t *testing.T) {
	eachBroker(t, func(t *testing.T, b broker) {
		b.send(t, 0, 1)
		tag := idempotent.Header{Name: "Tag", Value: "a"}
		check(t, b.publish(t.Context(), message{Topic: b.topic, ID: "bad", Key: "key-0", Value: []byte("body"), Headers: idempotent.Headers{tag}}))
		b.send(t, 8, 9)
		l, dead, failed := newLedger(), newLedger(), atomic.Pointer[message]{}
		start(t, b.consume, l.consumer(func(_ context.Context, m message) error {
			if m.ID != "bad" {
				return nil
			}
			failed.Store(&m)
			return errors.New("refused:\npassword=hunter2")
		}, idempotent.WithDeadLetter(b.deadLetter)))
		l.await(t, 2)
		b.awaitUnfinished(t, 0)

		start(t, b.consumeDead, dead.consumer(succeed))
		letter := dead.await(t, 1)[0]
		if letter.ID != "bad" || letter.Key != "key-0" || string(letter.Value) != "body" || !slices.Contains(letter.Headers, tag) {
			t.Errorf("the letter is %#v", letter)
		}
		for name, want := range map[string]string{
			"Topic": b.topic, "Offset": strconv.FormatInt(failed.Load().Offset, 10), "Consumer": "ledger", "Attempts": "2",
			"Cause": "refused: password=[REDACTED]",
		} {
			if got := letter.Headers.Get("Belay-Dead-" + name); got != want {
				t.Errorf("Belay-Dead-%s is %q, want %q", name, got, want)
			}
		}
	})
}

func TestAMessageThatCannotBeDeadLetteredStopsConsumeAndIsKept(t *testing.T) {
	eachBroker(t, func(t *testing.T, b broker) {
		b.send(t, 0, 40)
		l := newLedger()
		start(t, b.consume, l.consumer(func(_ context.Context, m message) error {
			if m.ID == idOf(10) {
				return errors.New("declined")
			}
			return nil
		})).wantFailure(t, "nowhere to put dead letters: declined")
		start(t, b.consume, l.consumer(succeed))
		l.await(t, 40)
		b.awaitUnfinished(t, 0)
	})
}

func TestStoppingDrainsAndHandsOverAtOnce(t *testing.T) {
	eachBroker(t, func(t *testing.T, b broker) {
		b.send(t, 0, 300)
		l, running, stopping := newLedger(), make(chan struct{}), make(chan struct{})
		first := start(t, b.consume, l.consumer(func(ctx context.Context, m message) error {
			if m.ID == idOf(20) {
				close(running)
				<-stopping
				time.Sleep(50 * time.Millisecond)
			}
			return ctx.Err()
		}, idempotent.WithDrainTimeout(time.Minute)))
		<-running
		first.cancel()
		close(stopping)
		first.stop(t)
		if done := l.await(t, l.count(idempotent.MessageApplied)); !slices.ContainsFunc(done, func(m message) bool { return m.ID == idOf(20) }) {
			t.Error("the running handler was not let finish")
		}
		start(t, b.consume, l.consumer(succeed))
		l.await(t, 300)
		b.awaitUnfinished(t, 0)
	})
}

func TestConsumeNeedsAName(t *testing.T) {
	eachBroker(t, func(t *testing.T, b broker) {
		start(t, b.consume, idempotent.NewConsumer(idempotent.NewMemoryStore(), idempotent.MessageID, succeed)).wantFailure(t, "WithName")
	})
}

// It is not parallel, so that every goroutine of the adapters is its own.
func TestConsumeLeavesNoGoroutine(t *testing.T) {
	for _, b := range []broker{kafkaBroker(t, testenv.Kafka(t, 4)), natsBroker(t, testenv.NATS(t), ackWait(time.Hour))} {
		l := newLedger()
		b.send(t, 0, 16)
		i := start(t, b.consume, l.consumer(stuckAt(idOf(15))))
		l.await(t, 15)
		i.stop(t)
	}
	testenv.Eventually(t, "the goroutines to end", func() error {
		stacks := make([]byte, 1<<20)
		for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
			for _, frame := range []string{"belay/contrib/", "belay/core/", "groupConsumer", "pullSubscription"} {
				if strings.Contains(stack, frame) {
					return fmt.Errorf("one is left:\n%s", stack)
				}
			}
		}
		return nil
	})
}
