package idempotent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// The headers of a dead letter. Other programs read them, so they never change.
const (
	deadFormatHeader    = "Belay-Dead-Format"
	deadTopicHeader     = "Belay-Dead-Topic"
	deadPartitionHeader = "Belay-Dead-Partition"
	deadOffsetHeader    = "Belay-Dead-Offset"
	deadConsumerHeader  = "Belay-Dead-Consumer"
	deadAttemptsHeader  = "Belay-Dead-Attempts"
	deadCauseHeader     = "Belay-Dead-Cause"
	deadMarkHeader      = "Belay-Dead-Mark"
	deadPartHeader      = "Belay-Dead-Part"
	deadSizeHeader      = "Belay-Dead-Size"
)

const (
	// shortCauseSize is how much of the cause is kept when a whole letter does not fit.
	shortCauseSize = 200
	// minPartSize is the size of part below which a refusal cannot be about size.
	minPartSize = 128
)

// DeadLetter returns m as it is to be published on a dead-letter topic. It keeps the
// ID, key, value and headers, and sets these, of which the first is the version of
// the list:
//
//	Belay-Dead-Format     1
//	Belay-Dead-Topic      where the message came from
//	Belay-Dead-Partition
//	Belay-Dead-Offset
//	Belay-Dead-Consumer   from the [MessageError] in cause
//	Belay-Dead-Attempts
//	Belay-Dead-Cause      cause's text after redact, as one line of up to 4,096 bytes
//	Belay-Dead-Mark       by which the consumer knows its own letter, if it comes back
func (m Message) DeadLetter(topic string, cause error, redact func(string) string) Message {
	failure, ok := errors.AsType[*MessageError](cause)
	if !ok {
		failure = new(MessageError)
	}
	summarized := failure
	if cause != error(failure) { //nolint:errorlint // The text of whatever wraps it is kept too.
		summarized = &MessageError{Err: cause}
	}

	letter := Message{ID: m.ID, Key: m.Key, Value: m.Value, Headers: m.Headers, Topic: topic}
	letter.Headers.Set(deadFormatHeader, "1")
	letter.Headers.Set(deadTopicHeader, m.Topic)
	letter.Headers.Set(deadPartitionHeader, strconv.Itoa(int(m.Partition)))
	letter.Headers.Set(deadOffsetHeader, strconv.FormatInt(m.Offset, 10))
	letter.Headers.Set(deadConsumerHeader, failure.Consumer)
	letter.Headers.Set(deadAttemptsHeader, strconv.Itoa(failure.Attempts))
	letter.Headers.Set(deadCauseHeader, oneLine(summarized.Summary(redact)))
	if failure.source != "" {
		letter.Headers.Set(deadMarkHeader, letterMark(failure.Consumer, failure.source, topic))
	}
	return letter
}

// letterMark identifies the letters that one consumer of one subscription wrote to one
// topic. If such a letter arrives from that topic through the same subscription, the
// consumer is reading its own letters. If a person has republished the letter on another
// topic, or has subscribed to the dead-letter topic on purpose, the mark does not match.
func letterMark(consumer, source, topic string) string {
	const prefix, digits = len("mark:"), 12
	return Key("mark", consumer, source, topic)[prefix : prefix+digits]
}

// PublishDeadLetter publishes [Message.DeadLetter]. It is for the authors of broker
// adapters, whose publish must mark a message that is too large with [Permanent].
//
// A letter is larger than its message, so the broker may refuse it. These forms are then
// tried in turn, and each has the whole message:
//
//  1. The cause is cut to 200 bytes.
//  2. Of the Belay-Dead headers, only Format, Consumer and Mark are set.
//  3. The letter is published in parts. Their values, joined, are the message's value and
//     then a JSON object with its ID, Key and Headers in base64. The header
//     Belay-Dead-Part is "start-end/total" in those bytes, and Belay-Dead-Size is the
//     length of the value. The parts of a letter share a key. They can repeat and overlap.
//
// If m is a dead letter that came from topic, nothing is published, since it is there already.
func (m Message) PublishDeadLetter(ctx context.Context, topic string, cause error, redact func(string) string, publish func(context.Context, Message) error) error {
	if m.Topic == topic && m.Headers.Get(deadFormatHeader) != "" {
		return nil
	}
	whole := m.DeadLetter(topic, cause, redact)

	short := whole
	short.Headers.Set(deadCauseHeader, cutText(whole.Headers.Get(deadCauseHeader), shortCauseSize))

	brief := whole
	brief.Headers = slices.DeleteFunc(slices.Clone(whole.Headers), func(h Header) bool {
		return isLetterHeader(h) && h.Name != deadFormatHeader && h.Name != deadConsumerHeader && h.Name != deadMarkHeader
	})

	for _, letter := range []Message{whole, short, brief} {
		if err := publish(ctx, letter); !IsPermanent(err) {
			return err
		}
	}
	parts := newLetterParts(m, short, publish)
	return parts.publishRange(ctx, 0, len(parts.content))
}

func isLetterHeader(h Header) bool { return strings.HasPrefix(h.Name, "Belay-Dead-") }

// letterParts publishes a dead letter that does not fit in one message.
type letterParts struct {
	template Message // a part without its value and its range
	content  []byte
	publish  func(context.Context, Message) error
}

func newLetterParts(m, letter Message, publish func(context.Context, Message) error) letterParts {
	// The fields are bytes, which JSON writes in base64, because they need not be UTF-8.
	type header struct{ Name, Value []byte }
	rest := struct {
		ID, Key []byte
		Headers []header
	}{ID: []byte(m.ID), Key: []byte(m.Key)}
	for _, h := range m.Headers {
		rest.Headers = append(rest.Headers, header{[]byte(h.Name), []byte(h.Value)})
	}
	encoded, _ := json.Marshal(rest) // Bytes cannot fail.

	template := Message{Topic: letter.Topic, Key: m.digest("parts")}
	for _, h := range letter.Headers {
		if isLetterHeader(h) {
			template.Headers = append(template.Headers, h)
		}
	}
	template.Headers.Set(deadSizeHeader, strconv.Itoa(len(m.Value)))
	return letterParts{template: template, content: slices.Concat(m.Value, encoded), publish: publish}
}

// publishRange publishes content[start:end], and halves the range for as long as the broker
// refuses it. That finds the broker's limit without having to know it.
func (p letterParts) publishRange(ctx context.Context, start, end int) error {
	byteRange := fmt.Sprintf("%d-%d/%d", start, end, len(p.content))
	part := p.template
	part.ID = part.Key + "/" + byteRange
	part.Value = p.content[start:end]
	part.Headers.Set(deadPartHeader, byteRange)

	err := p.publish(ctx, part)
	if !IsPermanent(err) || end-start <= minPartSize {
		return err
	}
	middle := (start + end) / 2
	if err := p.publishRange(ctx, start, middle); err != nil {
		return err
	}
	return p.publishRange(ctx, middle, end)
}

func oneLine(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, s)
}
