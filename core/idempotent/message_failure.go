package idempotent

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrParked is the cause given for a message that did not run, because an earlier
// one with its message key is not done and must not be overtaken.
var ErrParked = errors.New("idempotent: parked behind an earlier message with the same key")

// ErrCrashed is the cause given for a message that was dead-lettered because the
// process died each time that its handler ran.
var ErrCrashed = errors.New("idempotent: the process died while it handled the message")

// Permanent marks err as one that no retry can mend, so that a [Consumer] dead-letters
// the message at once. The mark survives wrapping, and it wins over the error that it
// wraps: a permanent [ErrInFlight] is not waited out. Permanent(nil) is nil.
//
// A publisher uses the same mark for a message that its broker can never take.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

// IsPermanent reports whether err, or an error that it wraps, was marked by [Permanent].
func IsPermanent(err error) bool {
	_, marked := errors.AsType[permanentError](err)
	return marked
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// MessageError says why a [Consumer] gave a message up. It is the error that a
// dead-letter function receives. [errors.Is] and [errors.As] find the error of any attempt.
type MessageError struct {
	// Consumer is the consumer's name.
	Consumer string
	// Key is the message's [Op].Key, or a hash of the message if none could be
	// derived. It is the same on every delivery.
	Key string
	// Attempts is how often the handler failed.
	Attempts int
	// Err is the last failure, or [ErrParked].
	Err error

	// earlier has the failures before the last, oldest first, up to maxEarlierErrors. It is
	// behind a pointer, which can be nil, so that programs can compare two MessageErrors.
	earlier *[]error
	// source names the subscription that delivered the message, if that is known.
	source string
}

const (
	// maxEarlierErrors is how many failures a message remembers besides its last.
	maxEarlierErrors = 32
	// maxCauseSize is how much of an error's text a dead letter keeps.
	maxCauseSize = 4096
)

// Error returns the last failure's text, followed by that of the earlier attempts
// unless they all failed in the same words.
func (e *MessageError) Error() string { return strings.Join(e.texts(), "") }

// Unwrap returns the last failure.
func (e *MessageError) Unwrap() error { return e.Err }

// Is reports whether an earlier attempt failed with target.
func (e *MessageError) Is(target error) bool {
	return slices.ContainsFunc(e.earlierErrors(), func(err error) bool { return errors.Is(err, target) })
}

// As finds the latest failure that matches target.
func (e *MessageError) As(target any) bool {
	if errors.As(e.Err, target) {
		return true
	}
	for _, err := range slices.Backward(e.earlierErrors()) {
		if errors.As(err, target) {
			return true
		}
	}
	return false
}

func (e *MessageError) earlierErrors() []error {
	if e.earlier == nil {
		return nil
	}
	return *e.earlier
}

// Summary is [MessageError.Error] for storing: redacted, and at most 4,096 bytes of valid
// UTF-8. If the text is too long, the attempts share the room, so that one long error
// does not push out the others.
func (e *MessageError) Summary(redact func(string) string) string {
	// A text is cut only after it is redacted, since half a secret may not be recognised.
	texts := e.texts()
	sizes := make([]int, len(texts))
	for i, text := range texts {
		texts[i] = redact(text)
		sizes[i] = len(texts[i])
	}
	share := fairShare(sizes, maxCauseSize)
	for i, text := range texts {
		texts[i] = cutText(text, share)
	}
	return strings.Join(texts, "")
}

// texts returns the last failure's text, and then one for each run of earlier attempts
// that failed in the same words.
func (e *MessageError) texts() []string {
	last, earlier := e.Err.Error(), e.earlierErrors()
	texts := []string{last}
	for first := 0; first < len(earlier); {
		text := earlier[first].Error()
		end := first + 1
		for end < len(earlier) && earlier[end].Error() == text {
			end++
		}
		switch count := end - first; {
		case count == len(earlier) && text == last:
		case count == 1:
			texts = append(texts, fmt.Sprintf(" | attempt %d: %s", end, text))
		default:
			texts = append(texts, fmt.Sprintf(" | attempts %d to %d: %s", first+1, end, text))
		}
		first = end
	}
	return texts
}

// fairShare returns the largest size to which all of sizes can be cut and still fit in
// room. What the short ones do not need goes to the long ones.
func fairShare(sizes []int, room int) int {
	slices.Sort(sizes)
	for i, size := range sizes {
		share := room / (len(sizes) - i)
		if size > share {
			return share
		}
		room -= size
	}
	return sizes[len(sizes)-1]
}

// cutText returns at most size bytes of text, as valid UTF-8.
func cutText(text string, size int) string {
	return strings.ToValidUTF8(text[:min(len(text), size)], "?")
}
