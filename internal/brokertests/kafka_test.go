package brokertests

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/belay/belay/contrib/kafka"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/internal/testenv"
)

func kafkaBroker(t *testing.T, topic testenv.Topic, opts ...kgo.Opt) broker {
	client := topic.Client(t, kgo.ProducerBatchCompression(kgo.NoCompression()))
	consume := func(name string) func(context.Context, *idempotent.Consumer) error {
		return func(ctx context.Context, c *idempotent.Consumer) error {
			return kafka.Consume(ctx, c, append([]kgo.Opt{
				kgo.SeedBrokers(topic.Brokers...), kgo.ConsumeTopics(name), kgo.ConsumerGroup(name), kgo.MetadataMinAge(10 * time.Millisecond),
				kgo.HeartbeatInterval(100 * time.Millisecond), kgo.AutoCommitInterval(100 * time.Millisecond),
			}, opts...)...)
		}
	}
	return broker{
		topic: topic.Name, publish: kafka.Publisher(client), deadLetter: kafka.DeadLetter(topic.Client(t), topic.Dead, nil),
		consume: consume(topic.Name), consumeDead: consume(topic.Dead),
		unfinished: func() int {
			lag, err := topic.Lag(t.Context(), client)
			check(t, err)
			return lag
		},
	}
}

type fetchCounter struct{ atomic.Int64 }

func (c *fetchCounter) OnFetchRecordUnbuffered(_ *kgo.Record, polled bool) {
	if polled {
		c.Add(1)
	}
}

var commitsOnlyAtTheEnd = kgo.AutoCommitInterval(time.Hour)

func TestKafkaRecordGolden(t *testing.T) {
	t.Parallel()
	topic := testenv.Kafka(t, 1)
	b := kafkaBroker(t, topic)
	check(t, b.publish(t.Context(), message{Topic: b.topic, ID: "id", Key: "k", Headers: idempotent.Headers{{Name: "Belay-Id", Value: "old"}}}))
	check(t, b.publish(t.Context(), message{Topic: b.topic, Key: "k"}))
	l := newLedger()
	start(t, b.consume, l.consumer(succeed))
	got := l.await(t, 2)
	if r := got[0].Raw.(*kgo.Record); r.Value != nil || !reflect.DeepEqual(r.Headers, []kgo.RecordHeader{{Key: "Belay-Id", Value: []byte("id")}}) {
		t.Errorf("the record is %+v", r)
	}
	if want := fmt.Sprintf("%s/0/1/%d", b.topic, got[1].Raw.(*kgo.Record).Timestamp.UnixMilli()); got[1].ID != want {
		t.Errorf("the ID is %q, want %q", got[1].ID, want)
	}
}

func TestKafkaCommitsOnlyTheWatermark(t *testing.T) {
	t.Parallel()
	b, l := kafkaBroker(t, testenv.Kafka(t, 1)), newLedger()
	b.send(t, 0, 16)
	first := start(t, b.consume, l.consumer(stuckAt(idOf(9))))
	l.await(t, 15)
	b.awaitUnfinished(t, 7)
	first.stop(t)
	if b.unfinished() != 7 {
		t.Errorf("on stopping, %d records were left uncommitted, want 7", b.unfinished())
	}
	start(t, b.consume, l.consumer(succeed))
	b.awaitUnfinished(t, 0)
	l.await(t, 16)
	if l.count(idempotent.MessageDuplicate) != 6 {
		t.Errorf("%d records were duplicates, want the 6 past the watermark", l.count(idempotent.MessageDuplicate))
	}
}

func TestKafkaRebalance(t *testing.T) {
	t.Parallel()
	for _, balancer := range []kgo.GroupBalancer{kgo.CooperativeStickyBalancer(), kgo.RangeBalancer()} {
		t.Run(balancer.ProtocolName(), func(t *testing.T) {
			t.Parallel()
			b, l := kafkaBroker(t, testenv.Kafka(t, 4), kgo.Balancers(balancer), commitsOnlyAtTheEnd), newLedger()
			var handled [2]atomic.Int64
			// With one lane, nothing finishes past the watermark.
			join := func(n int) *instance {
				return start(t, b.consume, l.consumer(func(context.Context, message) error {
					handled[n].Add(1)
					time.Sleep(5 * time.Millisecond)
					return nil
				}, idempotent.WithLanes(1), idempotent.WithDrainTimeout(time.Minute)))
			}
			sent := 0
			sendUntilHandledBy := func(n int) {
				for ; handled[n].Load() < 20 && sent < 30_000; sent++ {
					b.send(t, sent, sent+1)
					time.Sleep(2 * time.Millisecond)
				}
			}
			first := join(0)
			sendUntilHandledBy(0)
			second := join(1)
			sendUntilHandledBy(1)
			first.stop(t)
			l.await(t, sent)
			second.stop(t)
			if waits, again := l.count(idempotent.MessageDelayed), l.count(idempotent.MessageDuplicate); waits+again+b.unfinished() > 0 {
				t.Errorf("partitions moved before they were drained and committed: %d waits, %d duplicates, %d uncommitted", waits, again, b.unfinished())
			}
		})
	}
}

func TestKafkaRejoinsAfterItIsExpelled(t *testing.T) {
	t.Parallel()
	topic, cluster := testenv.FakeKafka(t, 1)
	b, l := kafkaBroker(t, topic), newLedger()
	b.send(t, 0, 16)
	var expelled atomic.Bool
	start(t, b.consume, l.consumer(func(ctx context.Context, m message) error {
		if expelled.Load() {
			return nil
		}
		return stuckAt(idOf(3))(ctx, m)
	}))
	l.await(t, 14)
	cluster.ControlKey(int16(kmsg.Heartbeat), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.HeartbeatResponse)
		response.ErrorCode = kerr.IllegalGeneration.Code
		expelled.Store(true)
		return response, nil, true
	})
	l.await(t, 16)
	b.awaitUnfinished(t, 0)
}

func TestKafkaCommitsPastTransactions(t *testing.T) {
	t.Parallel()
	topic := testenv.Kafka(t, 1)
	b, l := kafkaBroker(t, topic), newLedger()
	client := topic.Client(t, kgo.TransactionalID(topic.Name))
	b.publish = kafka.Publisher(client)
	for n, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		check(t, client.BeginTransaction())
		b.send(t, 3*n, 3*n+3)
		check(t, client.EndTransaction(t.Context(), end))
	}
	start(t, b.consume, l.consumer(succeed))
	await(t, "committed offsets", 12+4, func() int {
		offsets, err := topic.Committed(t.Context(), client)
		check(t, err)
		return int(offsets[0])
	})
	l.await(t, 6)
}

func TestKafkaCommitsPastCompaction(t *testing.T) {
	t.Parallel()
	topic, cluster := testenv.FakeKafka(t, 1)
	check(t, cluster.DeleteTopic(topic.Name))
	check(t, cluster.CreateTopic(topic.Name, 1, map[string]string{"cleanup.policy": "compact"}))
	b, l := kafkaBroker(t, topic), newLedger()
	check(t, b.publish(t.Context(), message{Topic: b.topic, Key: "kept"}))
	b.send(t, 0, 40)
	cluster.Compact()
	start(t, b.consume, l.consumer(succeed))
	b.awaitUnfinished(t, 0)
	if n := l.count(idempotent.MessageApplied); n < 9 || n > 10 { // The last batch is not compacted.
		t.Errorf("%d records took effect, want the last of each key", n)
	}
}

func TestKafkaStopsFetchingAPartitionThatIsBehind(t *testing.T) {
	t.Parallel()
	var fetched fetchCounter
	b, l := kafkaBroker(t, testenv.Kafka(t, 1), kgo.WithHooks(&fetched)), newLedger()
	const records = 200
	for n := range records {
		check(t, b.publish(t.Context(), message{Topic: b.topic, ID: idOf(n), Key: "key-0", Value: make([]byte, 100_000)}))
	}
	var ahead atomic.Int64
	start(t, b.consume, l.consumer(func(_ context.Context, m message) error {
		if m.Offset == 0 {
			time.Sleep(500 * time.Millisecond)
		}
		ahead.Store(max(ahead.Load(), fetched.Load()-m.Offset))
		return nil
	}, idempotent.WithQueue(1)))
	l.await(t, records)
	if ahead.Load() > 50 {
		t.Errorf("it held %d records of 100 kB at once", ahead.Load())
	}
}

func TestKafkaStopsWhenItsTopicIsMadeAgain(t *testing.T) {
	t.Parallel()
	topic, cluster := testenv.FakeKafka(t, 1)
	b, l := kafkaBroker(t, topic, kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond })), newLedger()
	b.send(t, 0, 1)
	i := start(t, b.consume, l.consumer(succeed))
	l.await(t, 1)
	check(t, cluster.DeleteTopic(topic.Name))
	check(t, cluster.CreateTopic(topic.Name, 1, nil))
	i.wantFailure(t, "UNKNOWN_TOPIC_ID")
}

func TestKafkaRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	topic := testenv.Kafka(t, 1)
	for want, opt := range map[string]kgo.Opt{
		"nothing to consume":      kgo.ConsumeTopics(),
		"autocommit":              kgo.DisableAutoCommit(),
		"greedy":                  kgo.GreedyAutoCommit(),
		"INVALID_SESSION_TIMEOUT": kgo.SessionTimeout(200 * time.Millisecond),
	} {
		start(t, kafkaBroker(t, topic, opt).consume, newLedger().consumer(succeed)).wantFailure(t, want)
	}
}

func TestKafkaPublisherReportsARefusal(t *testing.T) {
	t.Parallel()
	b := kafkaBroker(t, testenv.Kafka(t, 1))
	if err := b.publish(t.Context(), message{Topic: b.topic, Value: make([]byte, 2<<20)}); err == nil || !strings.Contains(err.Error(), "TOO_LARGE") {
		t.Errorf("publishing 2 MiB gave %v", err)
	}
}
