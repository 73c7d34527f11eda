package idempotent_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/belay/belay/core/idempotent"
)

// smallTopic refuses a message above its limit, as a broker does.
type smallTopic struct {
	limit    int
	messages []idempotent.Message
}

func sizeOf(m idempotent.Message) int {
	size := len(m.ID) + len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		size += len(h.Name) + len(h.Value)
	}
	return size
}

func (s *smallTopic) publish(_ context.Context, m idempotent.Message) error {
	if sizeOf(m) > s.limit {
		return idempotent.Permanent(errors.New("too large"))
	}
	s.messages = append(s.messages, m)
	return nil
}

// joinParts reads the parts of a dead letter as the documentation says to.
func joinParts(t *testing.T, parts []idempotent.Message) idempotent.Message {
	var content []byte
	for _, part := range parts {
		var start, end, total int
		if _, err := fmt.Sscanf(part.Headers.Get("Belay-Dead-Part"), "%d-%d/%d", &start, &end, &total); err != nil || part.Key != parts[0].Key {
			t.Fatalf("a part has the key %q and the headers %q", part.Key, part.Headers)
		}
		if content == nil {
			content = make([]byte, total)
		}
		copy(content[start:end], part.Value)
	}
	size, _ := strconv.Atoi(parts[0].Headers.Get("Belay-Dead-Size"))
	var rest struct {
		ID, Key []byte
		Headers []struct{ Name, Value []byte }
	}
	if err := json.Unmarshal(content[size:], &rest); err != nil {
		t.Fatal(err)
	}
	m := idempotent.Message{ID: string(rest.ID), Key: string(rest.Key), Value: content[:size]}
	for _, h := range rest.Headers {
		m.Headers = append(m.Headers, idempotent.Header{Name: string(h.Name), Value: string(h.Value)})
	}
	return m
}

func TestADeadLetterThatDoesNotFitLosesNothingOfItsMessage(t *testing.T) {
	bulk := strings.Repeat("0123456789\xff", 1000)
	tag := idempotent.Header{Name: "Tag", Value: "a"}
	cause := &idempotent.MessageError{Consumer: "ledger", Attempts: 5, Err: errors.New(strings.Repeat("long ", 1000))}
	for _, m := range []idempotent.Message{
		{ID: "id", Key: "k", Value: []byte(bulk), Headers: idempotent.Headers{tag}},
		{ID: "id", Key: bulk, Headers: idempotent.Headers{tag}},
		{ID: "id", Headers: idempotent.Headers{{Name: "Bulk", Value: bulk}, tag}},
	} {
		for room, want := range map[int]struct{ causeSize int }{5000: {4096}, 500: {200}, 150: {0}, 0: {200}, -9000: {200}} {
			topic := &smallTopic{limit: sizeOf(m) + room}
			if err := m.PublishDeadLetter(t.Context(), "dead", cause, strings.Clone, topic.publish); err != nil {
				t.Fatalf("with %d bytes to spare: %v", room, err)
			}
			got := topic.messages[0]
			if size := len(got.Headers.Get("Belay-Dead-Cause")); size != want.causeSize || got.Headers.Get("Belay-Dead-Consumer") != "ledger" {
				t.Errorf("with %d bytes to spare, the cause has %d bytes, and the headers are %q", room, size, got.Headers.Keys())
			}
			if room <= 0 {
				got = joinParts(t, topic.messages)
			} else if len(topic.messages) != 1 {
				t.Errorf("with %d bytes to spare, there are %d letters", room, len(topic.messages))
			}
			if got.ID != m.ID || got.Key != m.Key || !bytes.Equal(got.Value, m.Value) || !slices.Equal(got.Headers[:len(m.Headers)], m.Headers) {
				t.Errorf("with %d bytes to spare, the message has changed", room)
			}
		}
	}
}

func TestADeadLetterThatNothingMakesFitIsAnError(t *testing.T) {
	topic := &smallTopic{limit: 10}
	err := idempotent.Message{Value: make([]byte, 1<<20)}.PublishDeadLetter(t.Context(), "dead", errDeclined, strings.Clone, topic.publish)
	if !idempotent.IsPermanent(err) {
		t.Errorf("got %v", err)
	}
}

func TestALetterIsNotWrittenAgainToTheTopicThatHasIt(t *testing.T) {
	letter := idempotent.Message{ID: "1", Topic: "orders"}.DeadLetter("dead", errDeclined, strings.Clone)
	for destination, want := range map[string]int{"dead": 0, "deader": 1} {
		topic := &smallTopic{limit: 1000}
		if err := letter.PublishDeadLetter(t.Context(), destination, errDeclined, strings.Clone, topic.publish); err != nil || len(topic.messages) != want {
			t.Errorf("to %q: %d letters, and %v", destination, len(topic.messages), err)
		}
	}
}

func TestAConsumerSkipsOnlyItsOwnLettersThatComeBackByThemselves(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		deliveries := make(chan idempotent.Message, 10)
		var letter idempotent.Message
		feedBack := idempotent.WithDeadLetter(func(_ context.Context, m idempotent.Message, cause error) error {
			letter = m.DeadLetter("dead", cause, strings.Clone)
			deliveries <- letter
			return nil
		})
		name := idempotent.WithName("ledger")
		deliveries <- idempotent.Message{ID: "1", Topic: "orders"}
		stop := r.start(r.consumer(declineOnly("1"), name, oneAttempt, feedBack).ForSource("everything"), deliveries)
		synctest.Wait()
		stop()
		r.want("1", "dead_lettered skipped")
		if mark := letter.Headers.Get("Belay-Dead-Mark"); mark != "c9b9d01c5fcf" {
			t.Errorf("the mark is %q: letters that are already written would no longer be recognised", mark)
		}

		replayed := letter
		replayed.Topic = "orders"
		for id, test := range map[string]struct {
			message      idempotent.Message
			name, source string
			steps        string
		}{
			"after a restart":        {letter, "ledger", "everything", "skipped"},
			"republished":            {replayed, "ledger", "everything", "applied"},
			"subscribed to by hand":  {letter, "ledger", "only dead", "applied"},
			"given to Run by hand":   {letter, "ledger", "", "applied"},
			"for another consumer's": {letter, "audit", "everything", "applied"},
		} {
			test.message.ID = id
			r.run(r.consumer(alwaysSucceed, idempotent.WithName(test.name)).ForSource(test.source), []idempotent.Message{test.message})
			r.want(id, test.steps)
		}
	})
}
