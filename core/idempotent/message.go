package idempotent

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// Message is what a [Consumer] handles and an outbox publishes.
type Message struct {
	// Key orders messages: those with the same key run one after another. A message
	// with no key waits for no other.
	Key string
	// Value is the body. Nil is a tombstone where the broker has them.
	Value []byte
	// ID is the same on every delivery. The outbox sets it, and the broker adapters
	// make one from the position of a message that was published without.
	ID string
	// Headers travel with the message through the outbox, brokers and dead letters.
	Headers Headers
	// Topic is the Kafka topic or the NATS subject.
	Topic string
	// Partition and Offset say where a delivered message lies. On NATS, Offset is
	// the stream sequence.
	Partition int32
	Offset    int64
	// Redelivered is true if the source knows that it has delivered the message before. The
	// consumer then takes care that a crash in the handler is counted. It is not stored.
	Redelivered bool
	// Raw is the source's own form of a delivered message, such as a *kgo.Record.
	// It is not stored.
	Raw any
}

// MessageID is the key function for [NewConsumer] that tells messages apart by ID.
func MessageID(m Message) (string, error) {
	if m.ID == "" {
		return "", errors.New("idempotent: the message has no ID")
	}
	return m.ID, nil
}

func (m Message) size() int {
	n := len(m.Key) + len(m.Value) + len(m.ID) + len(m.Topic)
	for _, h := range m.Headers {
		n += len(h.Name) + len(h.Value)
	}
	return n
}

// digest stands for a message whose key cannot be derived.
func (m Message) digest(namespace string) string {
	position := strconv.Itoa(int(m.Partition)) + "/" + strconv.FormatInt(m.Offset, 10)
	return Key(namespace, m.ID, m.Topic, position, m.Key, string(m.Value))
}

// Header is one of a message's [Headers].
type Header struct{ Name, Value string }

// Headers is a list in which a name can repeat. Its methods match names without
// regard to case. A *Headers is a carrier for OpenTelemetry's propagators.
type Headers []Header

// Get returns the last value of name, or "".
func (h Headers) Get(name string) string {
	for _, header := range slices.Backward(h) {
		if strings.EqualFold(header.Name, name) {
			return header.Value
		}
	}
	return ""
}

// Set replaces all values of name. It changes no other copy of the list.
func (h *Headers) Set(name, value string) {
	*h = slices.DeleteFunc(slices.Clone(*h), func(header Header) bool { return strings.EqualFold(header.Name, name) })
	*h = append(*h, Header{name, value})
}

// Keys returns the name of each header.
func (h Headers) Keys() []string {
	names := make([]string, len(h))
	for i, header := range h {
		names[i] = header.Name
	}
	return names
}
