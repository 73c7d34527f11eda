package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/redact"
)

// idHeader carries a message's ID.
const idHeader = "Belay-Id"

// Publisher returns a function that produces a message and waits until the brokers have
// it, for an outbox's relay. The ID travels in the header Belay-Id. Messages with one
// key stay in order as long as the client's partitioner keeps them together, as the
// default one does.
//
// The error is [idempotent.Permanent] for a record that is too large or invalid, and
// [idempotent.ErrUnavailable] while the brokers are away or a partition has no leader.
func Publisher(client *kgo.Client) func(context.Context, idempotent.Message) error {
	return func(ctx context.Context, m idempotent.Message) error {
		// Once a record is in flight, the client waits for its answer whatever becomes
		// of ctx. If it arrives after all, it is one more duplicate.
		produced := make(chan error, 1)
		go func() { produced <- client.ProduceSync(ctx, record(m)).FirstErr() }()
		var err error
		select {
		case err = <-produced:
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return classify(fmt.Errorf("kafka: producing to %q: %w", m.Topic, err))
		}
		return nil
	}
}

// classify marks the error of a produce as [Publisher] says.
func classify(err error) error {
	_, network := errors.AsType[net.Error](err)
	switch {
	case isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTopicException):
		return idempotent.Permanent(err)
	case isAny(err, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID): // The client has already waited for the topic.
		return err
	case network, kerr.IsRetriable(err), kgo.IsRetryableBrokerErr(err), isAny(err, kgo.ErrRecordTimeout, kgo.ErrRecordRetries, kgo.ErrMaxBuffered):
		return fmt.Errorf("%w: %w", idempotent.ErrUnavailable, err)
	}
	return err
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// DeadLetter returns a function for [idempotent.WithDeadLetter] that produces to topic,
// which must exist. The record is described at [idempotent.Message.DeadLetter], and what
// happens if it is too large at [idempotent.Message.PublishDeadLetter]. A nil redactor means
// [redact.Default]. It panics if topic is empty.
func DeadLetter(client *kgo.Client, topic string, r *redact.Redactor) func(context.Context, idempotent.Message, error) error {
	if topic == "" {
		panic("kafka: DeadLetter: the topic is empty")
	}
	publish := Publisher(client)
	return func(ctx context.Context, m idempotent.Message, cause error) error {
		redactor := r.For(r.ContextWithBody(ctx, m.Headers.Get("Content-Type"), m.Value))
		return m.PublishDeadLetter(ctx, topic, cause, redactor.String, publish)
	}
}

func record(m idempotent.Message) *kgo.Record {
	r := &kgo.Record{Topic: m.Topic, Value: m.Value}
	if m.Key != "" {
		r.Key = []byte(m.Key)
	}
	if m.ID != "" {
		m.Headers.Set(idHeader, m.ID)
	}
	for _, h := range m.Headers {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: h.Name, Value: []byte(h.Value)})
	}
	return r
}

func message(r *kgo.Record) idempotent.Message {
	m := idempotent.Message{Key: string(r.Key), Value: r.Value, Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Raw: r}
	for _, h := range r.Headers {
		if h.Key == idHeader {
			m.ID = string(h.Value)
		} else {
			m.Headers = append(m.Headers, idempotent.Header{Name: h.Key, Value: string(h.Value)})
		}
	}
	if m.ID == "" {
		// The time tells apart the records of a topic that was deleted and made again.
		m.ID = fmt.Sprintf("%s/%d/%d/%d", r.Topic, r.Partition, r.Offset, r.Timestamp.UnixMilli())
	}
	return m
}
