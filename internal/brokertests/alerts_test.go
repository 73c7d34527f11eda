package brokertests

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	belaynats "github.com/belay/belay/contrib/nats"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/internal/testenv"
)

func TestKafkaReportsAMisspeltTopicAndReadsTheOthers(t *testing.T) {
	t.Parallel()
	topic := testenv.Kafka(t, 1)
	b, l := kafkaBroker(t, topic, kgo.ConsumeTopics(topic.Name, "paymnets")), newLedger()
	b.send(t, 0, 1)
	start(t, b.consume, l.consumer(succeed))
	l.awaitRecord(t, "level=ERROR", "does not exist", "paymnets")
	l.await(t, 1)
	if l.records(topic.Name) > 0 {
		t.Error("a topic that exists was reported")
	}
}

func TestKafkaReportsAnExpressionThatMatchesNoTopic(t *testing.T) {
	t.Parallel()
	b, l := kafkaBroker(t, testenv.Kafka(t, 1), kgo.ConsumeTopics("paymnets.*"), kgo.ConsumeRegex()), newLedger()
	start(t, b.consume, l.consumer(succeed))
	l.awaitRecord(t, "no topic matches", "paymnets")
}

func TestKafkaReportsBrokersThatAreAway(t *testing.T) {
	t.Parallel()
	topic, cluster := testenv.FakeKafka(t, 1)
	silent := make(chan struct{})
	defer close(silent)
	cluster.ControlKey(int16(kmsg.Metadata), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		select {
		case <-silent:
			return nil, nil, false
		default:
			return nil, context.Canceled, true // The connection is closed.
		}
	})
	l := newLedger()
	start(t, kafkaBroker(t, topic).consume, l.consumer(succeed))
	l.awaitRecord(t, "waits for its broker")
}

func TestKafkaReportsARefusedJoinOnceAndKeepsTrying(t *testing.T) {
	t.Parallel()
	topic, cluster := testenv.FakeKafka(t, 1)
	b, l := kafkaBroker(t, topic, kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond })), newLedger()
	for range 3 {
		cluster.ControlKey(int16(kmsg.JoinGroup), func(request kmsg.Request) (kmsg.Response, error, bool) {
			response := request.ResponseKind().(*kmsg.JoinGroupResponse)
			response.ErrorCode = kerr.GroupMaxSizeReached.Code
			return response, nil, true
		})
	}
	b.send(t, 0, 1)
	start(t, b.consume, l.consumer(succeed))
	l.await(t, 1)
	l.awaitRecord(t, "its group", "GROUP_MAX_SIZE_REACHED")
}

func TestNATSNamesTheKeyThatFillsItsWindow(t *testing.T) {
	t.Parallel()
	b, l := natsBroker(t, testenv.NATS(t), jetstream.ConsumerConfig{MaxAckPending: 5}), newLedger()
	for n := range 6 {
		check(t, b.publish(t.Context(), message{Topic: b.topic, ID: idOf(n), Key: "stuck"}))
	}
	start(t, b.consume, l.consumer(declines(idOf(0)), idempotent.WithRetry(2, idempotent.Backoff{Base: time.Hour})))
	l.awaitRecord(t, "MaxAckPending of 5", "stuck")
}

func TestNATSStartsWhileTheServerIsAway(t *testing.T) {
	t.Parallel()
	server := testenv.StartNATS(t)
	b, l := natsBroker(t, server.Stream, ackWait(time.Second)), newLedger()
	b.send(t, 0, 8)
	js, err := jetstream.New(server.Connect(t).Conn(), jetstream.WithDefaultTimeout(100*time.Millisecond))
	check(t, err)
	var durable jetstream.Consumer
	testenv.Eventually(t, "a handle with a short time-out", func() (err error) {
		durable, err = js.Consumer(t.Context(), server.Name, "ledger")
		return err
	})
	server.Kill()
	start(t, func(ctx context.Context, c *idempotent.Consumer) error { return belaynats.Consume(ctx, c, js, durable) }, l.consumer(succeed))
	l.awaitRecord(t, "waits for its broker")
	server.Restart()
	l.await(t, 8)
}
