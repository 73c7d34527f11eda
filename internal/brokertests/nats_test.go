package brokertests

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	belaynats "github.com/belay/belay/contrib/nats"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/internal/testenv"
)

func ackWait(d time.Duration) jetstream.ConsumerConfig { return jetstream.ConsumerConfig{AckWait: d} }

// natsBroker makes the durable consumer "ledger", of the subjects below "in".
func natsBroker(t *testing.T, stream testenv.Stream, config jetstream.ConsumerConfig, opts ...belaynats.Option) broker {
	js := stream.Connect(t)
	config.Durable, config.FilterSubject = "ledger", stream.Name+".in.*"
	consume := func(config jetstream.ConsumerConfig) func(context.Context, *idempotent.Consumer) error {
		durable, err := js.CreateOrUpdateConsumer(t.Context(), stream.Name, config)
		check(t, err)
		return func(ctx context.Context, c *idempotent.Consumer) error {
			return belaynats.Consume(ctx, c, js, durable, opts...)
		}
	}
	b := broker{
		topic: stream.Name + ".in.a", publish: belaynats.Publisher(js), deadLetter: belaynats.DeadLetter(js, stream.Name+".dead", nil),
		consume: consume(config), consumeDead: consume(jetstream.ConsumerConfig{Durable: "dead", FilterSubject: stream.Name + ".dead"}),
	}
	b.unfinished = func() int {
		durable, err := js.Consumer(t.Context(), stream.Name, "ledger")
		if err != nil {
			return -1
		}
		return durable.CachedInfo().NumAckPending + int(durable.CachedInfo().NumPending)
	}
	return b
}

func durableOf(t *testing.T, stream testenv.Stream) jetstream.Consumer {
	durable, err := stream.Connect(t).Consumer(t.Context(), stream.Name, "ledger")
	check(t, err)
	return durable
}

// steal takes n messages and acknowledges none, as an instance does that then dies.
func steal(t *testing.T, stream testenv.Stream, n int) (stolen []jetstream.Msg) {
	batch, err := durableOf(t, stream).Fetch(n)
	check(t, err)
	for msg := range batch.Messages() {
		stolen = append(stolen, msg)
	}
	if len(stolen) != n {
		t.Fatalf("fetched %d of %d: %v", len(stolen), n, batch.Error())
	}
	return stolen
}

func TestNATSFormatsGolden(t *testing.T) {
	t.Parallel()
	stream := testenv.NATS(t)
	b, l := natsBroker(t, stream, ackWait(time.Hour)), newLedger()
	for range 2 { // The stream drops the second.
		check(t, b.publish(t.Context(), message{Topic: b.topic, ID: "a/b", Key: "k 1"}))
	}
	js := stream.Connect(t)
	for _, opts := range [][]jetstream.PublishOpt{{jetstream.WithMsgID("theirs")}, nil} {
		_, err := js.PublishMsg(t.Context(), &nats.Msg{Subject: b.topic, Header: nats.Header{"Belay-Key": {"k 1"}}}, opts...)
		check(t, err)
	}
	start(t, b.consume, l.consumer(succeed))
	got := l.await(t, 3)
	want := nats.Header{"Belay-Id": {"a%2Fb"}, "Belay-Key": {"k%201"}, "Nats-Msg-Id": {"a%2Fb"}}
	if header := got[0].Raw.(*jetstream.RawStreamMsg).Header; !reflect.DeepEqual(header, want) {
		t.Errorf("the headers are %v", header)
	}
	stored, err := js.Stream(t.Context(), stream.Name)
	check(t, err)
	third, err := stored.GetMsg(t.Context(), 3)
	check(t, err)
	if want := fmt.Sprintf("%s/3/%d", stream.Name, third.Time.UnixNano()); got[1].ID != "theirs" || got[2].ID != want {
		t.Errorf("the IDs are %q and %q, want theirs and %q", got[1].ID, got[2].ID, want)
	}
	bucket, err := js.KeyValue(t.Context(), "belay-"+stream.Name)
	check(t, err)
	_, err = bucket.Get(t.Context(), leaseKey(stream))
	check(t, err)
}

func leaseKey(stream testenv.Stream) string {
	return "v1." + base64.RawURLEncoding.EncodeToString([]byte(stream.Name+".ledger"))
}

func TestNATSExtendsTheDeadlineWhileAMessageWaitsOrRuns(t *testing.T) {
	t.Parallel()
	stream := testenv.NATS(t)
	const deadline, messages = 2 * time.Second, 40
	b, l := natsBroker(t, stream, ackWait(deadline)), newLedger()
	b.send(t, 0, messages)
	start(t, b.consume, l.consumer(func(_ context.Context, m message) error {
		if m.ID == idOf(0) {
			time.Sleep(deadline * 3 / 2)
		}
		return nil
	}, idempotent.WithLanes(1), idempotent.WithQueue(4)))
	l.await(t, messages)
	b.awaitUnfinished(t, 0)
	if n := durableOf(t, stream).CachedInfo().Delivered.Consumer; n != messages {
		t.Errorf("%d messages took %d deliveries", messages, n)
	}
}

func TestNATSReadsWhatWentToAnotherInstanceFirst(t *testing.T) {
	t.Parallel()
	stream := testenv.NATS(t)
	b, l := natsBroker(t, stream, ackWait(time.Hour)), newLedger()
	b.send(t, 0, 10)
	check(t, b.publish(t.Context(), message{Topic: stream.Name + ".other", ID: "not the consumer's"}))
	b.send(t, 10, 40)
	stolen := steal(t, stream, 20)
	start(t, b.consume, l.consumer(succeed))
	l.await(t, 40)

	b.awaitUnfinished(t, 20)
	for _, msg := range stolen {
		check(t, msg.Nak())
	}
	b.awaitUnfinished(t, 0)
	l.await(t, 40)
}

func TestNATSKeepsOrderWhenDeliveriesGoAstray(t *testing.T) {
	t.Parallel()
	stream := testenv.NATS(t)
	b, l := natsBroker(t, stream, ackWait(time.Hour)), newLedger()
	start(t, b.consume, l.consumer(succeed))
	b.send(t, 0, 8)
	l.await(t, 8)
	batch, err := durableOf(t, stream).Fetch(10)
	check(t, err)
	sent := 8
	for ; len(batch.Messages()) < 10 && sent < 5000; sent++ {
		b.send(t, sent, sent+1)
	}
	b.send(t, sent, sent+8)
	l.await(t, sent+8)
	b.awaitUnfinished(t, 10)
}

func TestNATSReadsNothingFromBeforeTheConsumersStart(t *testing.T) {
	t.Parallel()
	for _, policy := range []jetstream.DeliverPolicy{jetstream.DeliverNewPolicy, jetstream.DeliverByStartSequencePolicy} {
		stream := testenv.NATS(t)
		early := broker{topic: stream.Name + ".in.a", publish: belaynats.Publisher(stream.Connect(t))}
		early.send(t, 0, 10)
		config := jetstream.ConsumerConfig{DeliverPolicy: policy, AckWait: time.Hour}
		if policy == jetstream.DeliverByStartSequencePolicy {
			config.OptStartSeq = 11
		}
		b, l := natsBroker(t, stream, config), newLedger()
		b.send(t, 10, 30)
		steal(t, stream, 5)
		start(t, b.consume, l.consumer(succeed))
		b.awaitUnfinished(t, 5)
		l.await(t, 20)
	}
}

func TestNATSInstancesStandByUnlessOrderIsWaived(t *testing.T) {
	t.Parallel()
	for working, opts := range map[int][]belaynats.Option{1: nil, 2: {belaynats.WithoutOrder()}} {
		stream := testenv.NATS(t)
		b, l := natsBroker(t, stream, ackWait(time.Hour), opts...), newLedger()
		var handled [2]atomic.Bool
		for n := range handled {
			start(t, b.consume, l.consumer(func(context.Context, message) error {
				handled[n].Store(true)
				return nil
			}))
		}
		durable := durableOf(t, stream)
		await(t, "instances that pull", working, func() int {
			info, err := durable.Info(t.Context())
			check(t, err)
			return info.NumWaiting
		})
		if working == 1 {
			l.awaitRecord(t, "on standby")
		}
		b.send(t, 0, 600)
		b.awaitUnfinished(t, 0)
		if both := handled[0].Load() && handled[1].Load(); both != (working == 2) || l.count(idempotent.MessageApplied) != 600 {
			t.Errorf("with %d to work, both did: %t; %d messages took effect", working, both, l.count(idempotent.MessageApplied))
		}
	}
}

func TestNATSTakesTheLeaseOfADeadInstanceAndRemakesItsBucket(t *testing.T) {
	t.Parallel()
	const term = 500 * time.Millisecond
	stream := testenv.NATS(t)
	b, l, js := natsBroker(t, stream, ackWait(term)), newLedger(), stream.Connect(t)
	bucket, err := js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "belay-" + stream.Name})
	check(t, err)
	_, err = bucket.PutString(t.Context(), leaseKey(stream), "another")
	check(t, err)
	b.send(t, 0, 8)
	began := time.Now()
	start(t, b.consume, l.consumer(succeed))
	l.await(t, 8)
	if time.Since(began) < term {
		t.Errorf("it took the lease after %v", time.Since(began))
	}

	check(t, js.DeleteKeyValue(t.Context(), bucket.Bucket()))
	testenv.Eventually(t, "a new lease", func() error {
		_, err := bucket.Get(t.Context(), leaseKey(stream))
		return err
	})
	b.send(t, 8, 16)
	l.await(t, 16)
}

func TestNATSOrdersBySubject(t *testing.T) {
	t.Parallel()
	b, l := natsBroker(t, testenv.NATS(t), ackWait(time.Hour), belaynats.WithSubjectKeys()), newLedger()
	b.send(t, 0, 1)
	start(t, b.consume, l.consumer(succeed))
	if key := l.await(t, 1)[0].Key; key != b.topic {
		t.Errorf("the key is %q", key)
	}
}

func TestNATSKeepsWithinTheConsumersRequestLimits(t *testing.T) {
	t.Parallel()
	b, l := natsBroker(t, testenv.NATS(t), jetstream.ConsumerConfig{MaxRequestBatch: 3, MaxRequestExpires: time.Second}), newLedger()
	b.send(t, 0, 20)
	start(t, b.consume, l.consumer(succeed))
	l.await(t, 20)
}

func TestNATSWaitsOutTheServersAbsence(t *testing.T) {
	t.Parallel()
	server := testenv.StartNATS(t)
	b, l, dead := natsBroker(t, server.Stream, ackWait(300*time.Millisecond)), newLedger(), newLedger()
	b.send(t, 0, 100)
	running, killed := make(chan struct{}, 1), make(chan struct{})
	start(t, b.consume, l.consumer(func(_ context.Context, m message) error {
		if m.ID != idOf(50) {
			return nil
		}
		select {
		case running <- struct{}{}:
		default:
		}
		<-killed
		return idempotent.Permanent(errors.New("declined"))
	}, idempotent.WithDeadLetter(b.deadLetter)))
	<-running
	server.Kill()
	close(killed)
	time.Sleep(time.Second)
	server.Restart()

	b.awaitUnfinished(t, 0)
	b.send(t, 100, 120)
	l.await(t, 119)
	start(t, b.consumeDead, dead.consumer(succeed))
	dead.await(t, 1)
}

func TestNATSDeadLetterTellsAnAbsentServerFromAMissingStream(t *testing.T) {
	t.Parallel()
	server := testenv.StartNATS(t)
	js, cause := server.Connect(t), errors.New("declined")
	if err := belaynats.DeadLetter(js, "nowhere", nil)(t.Context(), message{}, cause); err == nil || errors.Is(err, idempotent.ErrUnavailable) {
		t.Errorf("with no stream: %v", err)
	}
	// This subscriber takes the letter and never answers, so the connection breaks under it.
	_, err := js.Conn().Subscribe("silent", func(*nats.Msg) { js.Conn().ForceReconnect() }) //nolint:errcheck // The letter's error tells.
	check(t, err)
	if err := belaynats.DeadLetter(js, "silent", nil)(t.Context(), message{}, cause); !errors.Is(err, idempotent.ErrUnavailable) {
		t.Errorf("with a broken connection: %v", err)
	}
}

func TestNATSStopsWhenItsConsumerIsDeleted(t *testing.T) {
	t.Parallel()
	stream := testenv.NATS(t)
	b, l := natsBroker(t, stream, ackWait(time.Second)), newLedger()
	b.send(t, 0, 1)
	i := start(t, b.consume, l.consumer(succeed))
	l.await(t, 1)
	check(t, stream.Connect(t).DeleteConsumer(t.Context(), stream.Name, "ledger"))
	i.wantFailure(t, "nats: consumer")
}

func TestNATSRefusesAConsumerThatWouldLoseMessages(t *testing.T) {
	t.Parallel()
	for want, config := range map[string]jetstream.ConsumerConfig{
		"explicit":          {AckPolicy: jetstream.AckAllPolicy},
		"MaxDeliver":        {MaxDeliver: 5},
		"MaxAckPending":     {MaxAckPending: -1},
		"AckWait":           {AckWait: time.Millisecond},
		"MaxRequestExpires": {MaxRequestExpires: 500 * time.Millisecond},
		"headers only":      {HeadersOnly: true},
		"WithoutOrder":      {DeliverPolicy: jetstream.DeliverLastPolicy},
	} {
		start(t, natsBroker(t, testenv.NATS(t), config).consume, newLedger().consumer(succeed)).wantFailure(t, want)
	}
}

func TestNATSHeadersStayText(t *testing.T) {
	t.Parallel()
	b, l := natsBroker(t, testenv.NATS(t), ackWait(time.Hour)), newLedger()
	for _, m := range []message{
		{Topic: b.topic + " reply"},
		{Topic: b.topic, Headers: idempotent.Headers{{Name: "a\r\nBelay-Key", Value: "forged"}}},
	} {
		if b.publish(t.Context(), m) == nil {
			t.Errorf("%#v was published", m)
		}
	}
	check(t, b.publish(t.Context(), message{Topic: b.topic, Headers: idempotent.Headers{{Name: "Tag", Value: "a\r\nBelay-Key: forged"}}}))
	start(t, b.consume, l.consumer(succeed))
	if m := l.await(t, 1)[0]; m.Key != "" {
		t.Errorf("a header's value became the key %q", m.Key)
	}
}

func TestNATSReadsPastAKeyThatFillsItsWindow(t *testing.T) {
	t.Parallel()
	const stuck, others = 30, 600
	b, l := natsBroker(t, testenv.NATS(t), jetstream.ConsumerConfig{MaxAckPending: 10}), newLedger()
	for n := range stuck {
		check(t, b.publish(t.Context(), message{Topic: b.topic, ID: idOf(n), Key: "key-stuck"}))
	}
	b.send(t, stuck, stuck+others/2)
	var mended atomic.Bool
	givenUp := idOf(stuck + 1)
	start(t, b.consume, l.consumer(func(ctx context.Context, m message) error {
		if m.Key == "key-stuck" && !mended.Load() {
			return idempotent.ErrInFlight
		}
		return declines(givenUp)(ctx, m)
	}, idempotent.WithDeadLetter(b.deadLetter)))
	l.await(t, others/2-1)
	b.send(t, stuck+others/2, stuck+others)
	l.await(t, others-1)

	mended.Store(true)
	b.send(t, stuck+others, stuck+others+50)
	b.awaitUnfinished(t, 0)
	l.await(t, stuck+others+50-1)
	if duplicates, letters := l.count(idempotent.MessageDuplicate), l.count(idempotent.MessageDeadLettered); duplicates != 0 || letters != 1 {
		t.Errorf("the server's own deliveries made %d duplicates, and there were %d dead letters", duplicates, letters)
	}
}

func TestNATSDoesNotReadPastAWindowOfOne(t *testing.T) {
	t.Parallel()
	b, l := natsBroker(t, testenv.NATS(t), jetstream.ConsumerConfig{MaxAckPending: 1}), newLedger()
	b.send(t, 0, 8)
	start(t, b.consume, l.consumer(stuckAt(idOf(0))))
	l.awaitRecord(t, "MaxAckPending of 1", "all other keys wait")
	l.await(t, 0)
}
