package brokertests

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sort"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/belay/belay/contrib/kafka"
	belaynats "github.com/belay/belay/contrib/nats"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/internal/testenv"
)

// largestValue finds the size of the largest value that the broker takes, with messages that
// have the ID "probe". Both clients refuse a larger one without sending it.
func largestValue(t *testing.T, b broker, key string) int {
	const atLeast = 999_000
	return atLeast - 1 + sort.Search(50_000, func(extra int) bool {
		err := b.publish(t.Context(), message{Topic: b.topic, ID: "probe", Key: key, Value: make([]byte, atLeast+extra)})
		if err != nil && !idempotent.IsPermanent(err) {
			t.Fatalf("a message that is too large gave %v", err)
		}
		return err != nil
	})
}

func TestAFailingMessageAtTheSizeLimitStopsNothingAndLosesNothing(t *testing.T) {
	eachBroker(t, func(t *testing.T, b broker) {
		limit := largestValue(t, b, "k")
		values := map[string][]byte{"bad-1": bytes.Repeat([]byte("1"), limit-150), "bad-2": bytes.Repeat([]byte("2"), limit)}
		for id, value := range values {
			check(t, b.publish(t.Context(), message{Topic: b.topic, ID: id, Key: "k", Value: value}))
		}
		check(t, b.publish(t.Context(), message{Topic: b.topic, ID: "next", Key: "k"}))
		l, dead := newLedger(), newLedger()
		start(t, b.consume, l.consumer(func(_ context.Context, m message) error {
			if values[m.ID] != nil {
				return errors.New("declined")
			}
			return nil
		}, idempotent.WithDeadLetter(b.deadLetter)))
		l.await(t, 2) // The probes, and the next.
		b.awaitUnfinished(t, 0)

		start(t, b.consumeDead, dead.consumer(succeed))
		var whole, parts []byte
		for _, letter := range dead.await(t, 3) {
			if letter.Headers.Get("Belay-Dead-Part") == "" {
				whole = letter.Value
			} else {
				parts = append(parts, letter.Value...)
			}
		}
		if !bytes.Equal(whole, values["bad-1"]) || !bytes.HasPrefix(parts, values["bad-2"]) {
			t.Errorf("the whole letter has %d bytes and the parts %d, from values of up to %d", len(whole), len(parts), limit)
		}
	})
}

func TestADeadLettersCauseHidesTheMessagesSecrets(t *testing.T) {
	eachBroker(t, func(t *testing.T, b broker) {
		m := message{Topic: b.topic, ID: "1", Value: []byte(`{"password":"quince7204Lw"}`)}
		check(t, b.deadLetter(t.Context(), m, errors.New(`parsing "quince7204Lw"`)))
		dead := newLedger()
		start(t, b.consumeDead, dead.consumer(succeed))
		if cause := dead.await(t, 1)[0].Headers.Get("Belay-Dead-Cause"); !strings.HasPrefix(cause, "parsing") || strings.Contains(cause, "quince") {
			t.Errorf("the cause is %q", cause)
		}
	})
}

// wantOneLetter fails one message on a broker whose consumer also reads the dead letters.
func wantOneLetter(t *testing.T, b broker) {
	var calls atomic.Int64
	l := newLedger()
	start(t, b.consume, l.consumer(func(context.Context, message) error {
		calls.Add(1)
		return idempotent.Permanent(errors.New("declined"))
	}, idempotent.WithDeadLetter(b.deadLetter)))
	b.send(t, 0, 1)
	l.awaitRecord(t, "its own dead letters")
	b.awaitUnfinished(t, 0)
	if letters := l.count(idempotent.MessageDeadLettered); letters != 1 || calls.Load() != 1 {
		t.Errorf("one message made %d letters in %d runs", letters, calls.Load())
	}
}

// unfiltered is a broker whose durable consumer reads the whole stream.
func unfiltered(t *testing.T, stream testenv.Stream, opts ...belaynats.Option) broker {
	js := stream.Connect(t)
	durable, err := js.CreateConsumer(t.Context(), stream.Name, jetstream.ConsumerConfig{Durable: "ledger"})
	check(t, err)
	return broker{
		topic: stream.Name + ".in.a", publish: belaynats.Publisher(js), deadLetter: belaynats.DeadLetter(js, stream.Name+".dead", nil),
		consume: func(ctx context.Context, c *idempotent.Consumer) error {
			return belaynats.Consume(ctx, c, js, durable, opts...)
		},
		unfinished: func() int {
			info := durableOf(t, stream).CachedInfo()
			return info.NumAckPending + int(info.NumPending)
		},
	}
}

func TestAConsumerDoesNotEatItsOwnDeadLetters(t *testing.T) {
	t.Parallel()
	t.Run("nats", func(t *testing.T) { wantOneLetter(t, unfiltered(t, testenv.NATS(t))) })
	t.Run("kafka, by an expression", func(t *testing.T) {
		topic := testenv.Kafka(t, 1)
		wantOneLetter(t, kafkaBroker(t, topic, kgo.ConsumeRegex()))
	})
	t.Run("kafka, on its own topic", func(t *testing.T) {
		topic := testenv.Kafka(t, 1)
		b := kafkaBroker(t, topic)
		b.deadLetter = kafka.DeadLetter(topic.Client(t), topic.Name, nil)
		wantOneLetter(t, b)
	})
}

func TestNATSWritesNoLetterThatItsOwnAcknowledgementWouldDelete(t *testing.T) {
	t.Parallel()
	stream := testenv.NATS(t)
	js := stream.Connect(t)
	check(t, js.DeleteStream(t.Context(), stream.Name))
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: stream.Name, Subjects: []string{stream.Name + ".>"}, Retention: jetstream.WorkQueuePolicy})
	check(t, err)
	b := unfiltered(t, stream, belaynats.WithoutOrder())
	b.send(t, 0, 1)
	start(t, b.consume, newLedger().consumer(declines(idOf(0)), idempotent.WithDeadLetter(b.deadLetter))).wantFailure(t, "work queue")
	b.awaitUnfinished(t, 1)
}

// leaderless answers publishes as a stream does that has no leader.
type leaderless struct {
	jetstream.JetStream
	refusals atomic.Int64
}

func (l *leaderless) PublishMsg(ctx context.Context, m *nats.Msg, opts ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	if l.refusals.Add(-1) >= 0 {
		return nil, jetstream.ErrNoStreamResponse
	}
	return l.JetStream.PublishMsg(ctx, m, opts...)
}

func TestNATSWaitsWhileTheDeadLetterStreamElectsALeader(t *testing.T) {
	t.Parallel()
	stream := testenv.NATS(t)
	b, l, js := natsBroker(t, stream, ackWait(time.Hour)), newLedger(), &leaderless{JetStream: stream.Connect(t)}
	deadLetter := belaynats.DeadLetter(js, stream.Name+".dead", nil)
	js.refusals.Store(7)
	if err := deadLetter(t.Context(), message{}, errors.New("declined")); !errors.Is(err, idempotent.ErrUnavailable) {
		t.Errorf("during an election: %v", err)
	}
	b.send(t, 0, 9)
	start(t, b.consume, l.consumer(declines(idOf(0)), idempotent.WithDeadLetter(deadLetter)))
	l.await(t, 8)
	l.awaitRecord(t, "became a dead letter")
}

func TestNATSWaitsAMomentForAMissingDeadLetterStream(t *testing.T) {
	t.Parallel()
	stream, late := testenv.NATS(t), testenv.NATS(t)
	b, l, js := natsBroker(t, stream, ackWait(time.Hour)), newLedger(), stream.Connect(t)
	check(t, js.DeleteStream(t.Context(), late.Name))
	b.send(t, 0, 9)
	start(t, b.consume, l.consumer(declines(idOf(0)), idempotent.WithDeadLetter(belaynats.DeadLetter(js, late.Name+".dead", nil))))
	testenv.Eventually(t, "more tries than the consumer has attempts", func() error {
		if n := l.count(idempotent.MessageDelayed); n < 3 {
			return fmt.Errorf("there were %d", n)
		}
		return nil
	})
	late.Create(t, js)
	l.await(t, 8)
}
