package nats

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/belay/belay/core/idempotent"
)

// The window is the MaxAckPending messages that the server lets go unacknowledged. The messages
// behind a failing key stay in it, and once they fill it the server sends nothing for any key.
//
// A session then reads ahead: it takes the further messages from the stream itself, in order, and
// gives them to the consumer. When the window opens again, the server delivers those messages too,
// and the session only acknowledges them. If the process dies in between, the store skips them.
const (
	// windowCheckInterval is how long most of the window must stay taken before a session reads ahead.
	windowCheckInterval = 250 * time.Millisecond
	// blockedAfter is how long the server must have been unable to deliver before that is reported.
	blockedAfter = 2 * time.Second
)

// readAheadState is what a session remembers of reading ahead.
type readAheadState struct {
	// Every message after the sequence after, up to and including last, has gone to the consumer.
	after uint64
	last  position
	// fedAtLastCheck tells the messages that have been held since the last check from newer ones.
	fedAtLastCheck uint64
}

// canReadAhead is false if other instances share the messages. It is also false for a window of
// one, which is how a user asks NATS to run all messages one after another.
func (n *session) canReadAhead() bool { return !n.unordered && n.info.Config.MaxAckPending > 1 }

// readAhead feeds the consumer from the stream, while old messages fill nine tenths of the window.
// It returns when it has reached the end of the stream, or the window has room.
func (n *session) readAhead(ctx context.Context, arrivals <-chan arrival) error {
	old := n.ahead.fedAtLastCheck
	defer func() { n.ahead.fedAtLastCheck = n.fed }()
	window := n.info.Config.MaxAckPending
	for n.canReadAhead() {
		for range len(arrivals) {
			if err := n.feedArrival(ctx, <-arrivals); err != nil {
				return err
			}
		}
		if n.heldThrough(old) < window-window/10 {
			return nil
		}
		more, err := n.readSomeAhead(ctx)
		if err != nil || !more {
			return err
		}
	}
	return nil
}

// readSomeAhead delivers the next messages of the stream, and reports whether there may be more.
func (n *session) readSomeAhead(ctx context.Context) (more bool, err error) {
	const limit = 256
	count := 0
	for raw, err := range n.storedBetween(ctx, n.fed, math.MaxUint64) {
		if err != nil {
			return false, fmt.Errorf("reading what follows message %d of %q: %w", n.fed, n.streamName, err)
		}
		if err := n.deliver(ctx, raw, false); err != nil {
			return false, err
		}
		if n.fed != n.ahead.last.sequence { // The server has delivered all that was read before.
			n.ahead.after = n.fed
		}
		n.fed = raw.Sequence
		n.ahead.last = positionOf(raw)
		count++
		if count == limit {
			return true, nil
		}
	}
	return false, nil
}

// wasReadAhead reports whether the consumer has been given a message by reading ahead. The time
// and the subject are compared too, since the stream can be made again and the filter can change.
func (n *session) wasReadAhead(raw *jetstream.RawStreamMsg) bool {
	at, last := positionOf(raw), n.ahead.last
	inRange := n.ahead.after < at.sequence && at.sequence <= last.sequence && at.stored <= last.stored
	matches := func(filter string) bool { return subjectMatches(filter, raw.Subject) }
	return inRange && slices.ContainsFunc(filtersOf(n.info.Config), matches)
}

// heldThrough counts the held messages up to and including a sequence.
func (n *session) heldThrough(sequence uint64) (count int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for at := range n.held {
		if at.sequence <= sequence {
			count++
		}
	}
	return count
}

// watchWindow reports when the server can send nothing more, because the window is full.
func (n *session) watchWindow(ctx context.Context) {
	consequence := "all other keys wait"
	if n.canReadAhead() {
		consequence = "other keys are read from the stream, which is slower"
	}
	for sleep(ctx, blockedAfter/2) {
		if key, waiting := n.blockingKey(); waiting > 0 {
			n.consumer.Alert(ctx, idempotent.AlertBlocked, fmt.Errorf(
				"nats: the consumer %q has reached its MaxAckPending of %d, and %d waiting messages have the key %q; %s",
				n.info.Name, n.info.Config.MaxAckPending, waiting, key, consequence))
		}
	}
}

// blockingKey returns the key with the most waiting messages, if the window has been full for a while.
func (n *session) blockingKey() (key string, waiting int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.held) < n.info.Config.MaxAckPending || time.Since(n.lastAck) < blockedAfter {
		return "", 0
	}
	counts := make(map[string]int)
	for _, k := range n.running {
		counts[k]++
		if counts[k] > waiting {
			key, waiting = k, counts[k]
		}
	}
	return key, waiting
}
