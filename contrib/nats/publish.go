package nats

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/redact"
)

const (
	// lookUpTimeout bounds a question that only explains the answer to a publish.
	lookUpTimeout = time.Second
	// missingStreamGrace is how long Consume waits for a dead-letter stream that the
	// server does not know.
	missingStreamGrace = 15 * time.Second
)

// Publisher returns a function that publishes a message on the subject in its Topic and
// waits until a stream has it, for an outbox's relay. The ID and the key travel in the
// headers Belay-Id and Belay-Key.
//
// The ID is also the Nats-Msg-Id, by which the stream drops most repeats of a message. The
// same ID on another subject is no repeat, and is stored too.
//
// A header that the server or a client would take for an order, such as Nats-Rollup, is not
// obeyed. It travels percent-encoded inside the header Belay-Header, and [Consume] restores it.
//
// The error is [idempotent.Permanent] for a message that is too large or malformed, and
// [idempotent.ErrUnavailable] while the server is away or the stream has no leader.
func Publisher(js jetstream.JetStream) func(context.Context, idempotent.Message) error {
	return func(ctx context.Context, m idempotent.Message) error {
		ack, err := publish(ctx, js, m, escape(m.ID))
		if err != nil || !ack.Duplicate || isStoredOn(ctx, js, ack, m.Topic) {
			return err
		}
		// A stream remembers an ID for all of its subjects together. No plain ID is taken
		// for this one, since an escaped ID has no slash.
		_, err = publish(ctx, js, m, escape(m.ID)+"/"+escape(m.Topic))
		return err
	}
}

// isStoredOn reports whether the message that ack names is sure to have that subject.
func isStoredOn(ctx context.Context, js jetstream.JetStream, ack *jetstream.PubAck, subject string) bool {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	stream, err := js.Stream(ctx, ack.Stream)
	if err != nil {
		return false
	}
	stored, err := stream.GetMsg(ctx, ack.Sequence)
	return err == nil && stored.Subject == subject
}

// publish marks its error as [Publisher] says. streamID is the Nats-Msg-Id, if there is to be one.
func publish(ctx context.Context, js jetstream.JetStream, m idempotent.Message, streamID string) (*jetstream.PubAck, error) {
	ack, err := js.PublishMsg(ctx, encode(m, streamID))
	if err == nil {
		return ack, nil
	}
	err = fmt.Errorf("nats: publishing on %q: %w", m.Topic, err)
	switch {
	case isUnacceptable(err):
		return nil, idempotent.Permanent(err)
	case isUnavailable(err), errors.Is(err, jetstream.ErrNoStreamResponse) && mayHaveStream(ctx, js, m.Topic):
		return nil, fmt.Errorf("%w: %w", idempotent.ErrUnavailable, err)
	}
	return nil, err
}

// mayHaveStream tells a stream that is electing a leader from one that does not exist. Neither
// answers a publish.
func mayHaveStream(ctx context.Context, js jetstream.JetStream, subject string) bool {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	_, err := js.StreamNameBySubject(ctx, subject)
	return err == nil || isUnavailable(err)
}

// DeadLetter returns a function for [idempotent.WithDeadLetter] that publishes on
// subject, which a stream must hold. The message is described at
// [idempotent.Message.DeadLetter], and what happens if it is too large at
// [idempotent.Message.PublishDeadLetter]. A nil redactor means [redact.Default]. It panics if
// subject is empty.
//
// [Consume] waits while that stream elects a leader, and for 15 seconds if there is no such
// stream.
func DeadLetter(js jetstream.JetStream, subject string, r *redact.Redactor) func(context.Context, idempotent.Message, error) error {
	if subject == "" {
		panic("nats: DeadLetter: the subject is empty")
	}
	// With no Nats-Msg-Id, no stream can take the letter for its original and drop it.
	publishLetter := func(ctx context.Context, letter idempotent.Message) error {
		_, err := publish(ctx, js, letter, "")
		return err
	}
	var missing missingStream
	return func(ctx context.Context, m idempotent.Message, cause error) error {
		from, inConsume := ctx.Value(sourceKey{}).(*source)
		if inConsume && from.wouldDelete(subject) {
			return fmt.Errorf("nats: the consumer reads %q from a work queue, so it would delete its own dead letters: give it a filter that leaves that subject out", subject)
		}
		redactor := r.For(r.ContextWithBody(ctx, m.Headers.Get("Content-Type"), m.Value))
		err := m.PublishDeadLetter(ctx, subject, cause, redactor.String, publishLetter)
		if missing.isRecent(err) && inConsume {
			return fmt.Errorf("%w: %w", idempotent.ErrUnavailable, err)
		}
		return err
	}
}

// missingStream remembers since when a subject has had no stream.
type missingStream struct {
	mu    sync.Mutex
	since time.Time
}

// isRecent notes the result of a publish. It reports whether that found no stream, and the
// stream has not been missing for long.
func (s *missingStream) isRecent(err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !errors.Is(err, jetstream.ErrNoStreamResponse) || errors.Is(err, idempotent.ErrUnavailable) {
		s.since = time.Time{}
		return false
	}
	if s.since.IsZero() {
		s.since = time.Now()
	}
	return time.Since(s.since) < missingStreamGrace
}

// wouldDelete reports whether a message on subject would come to this consumer, and be deleted
// when it is acknowledged.
func (s *source) wouldDelete(subject string) bool {
	matches := func(filter string) bool { return subjectMatches(filter, subject) }
	return s.streamConfig.Retention == jetstream.WorkQueuePolicy &&
		slices.ContainsFunc(s.streamConfig.Subjects, matches) &&
		slices.ContainsFunc(filtersOf(*s.config), matches)
}

func subjectMatches(filter, subject string) bool {
	wanted, tokens := strings.Split(filter, "."), strings.Split(subject, ".")
	for i, want := range wanted {
		switch {
		case i == len(tokens):
			return false
		case want == ">":
			return true
		case want != "*" && want != tokens[i]:
			return false
		}
	}
	return len(wanted) == len(tokens)
}
