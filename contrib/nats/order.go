package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// feed gives the consumer the messages in the stream's order. It gives a redelivered
// one again unless it is running, since only the store knows whether it is done.
func (n *session) feed(ctx context.Context, arrivals <-chan arrival) error {
	n.fed = n.doneThrough()
	checks := time.Tick(windowCheckInterval)
	for {
		var err error
		select {
		case <-ctx.Done():
			return ctx.Err()
		case a := <-arrivals:
			err = n.feedArrival(ctx, a)
		case <-checks:
			err = n.readAhead(ctx, arrivals)
		}
		if err != nil {
			return err
		}
	}
}

// feedArrival delivers a message from the server, after any earlier ones that went elsewhere.
func (n *session) feedArrival(ctx context.Context, a arrival) error {
	if n.wasReadAhead(a.raw) {
		n.ackIfDone(a.raw)
		return nil
	}
	sequence := a.raw.Sequence
	mayFollowGap := !n.unordered && !a.follows && sequence > n.fed+1
	if mayFollowGap {
		for raw, err := range n.storedBetween(ctx, n.fed, sequence) {
			if err != nil {
				return fmt.Errorf("reading what precedes message %d of %q: %w", sequence, n.streamName, err)
			}
			if err := n.deliver(ctx, raw, true); err != nil {
				return err
			}
		}
	}
	if sequence > n.fed || a.first { // fed falls if the stream or the consumer was made again.
		n.fed = sequence
	}
	return n.deliver(ctx, a.raw, !a.first)
}

// doneThrough returns a sequence up to which every message is acknowledged.
func (n *session) doneThrough() uint64 {
	if n.info.NumAckPending == 0 {
		return n.info.Delivered.Stream
	}
	return max(n.info.AckFloor.Stream, max(n.info.Config.OptStartSeq, 1)-1)
}

// notBefore returns the time of the oldest message that is the consumer's. Until it has
// acknowledged one, its floor need not tell.
func (n *session) notBefore() time.Time {
	switch config := n.info.Config; {
	case config.DeliverPolicy == jetstream.DeliverNewPolicy:
		return n.info.Created
	case config.OptStartTime != nil:
		return *config.OptStartTime
	}
	return time.Time{}
}

// storedBetween reads from the stream, in order, the consumer's messages that lie strictly between
// two sequences. The server finds the next message of one filter at a time, so this merges the filters.
func (n *session) storedBetween(ctx context.Context, after, before uint64) iter.Seq2[*jetstream.RawStreamMsg, error] {
	type head struct {
		filter string
		raw    *jetstream.RawStreamMsg
	}
	return func(yield func(*jetstream.RawStreamMsg, error) bool) {
		var heads []head // the next message of each filter that has one, in order
		advance := func(filter string, after uint64) (ok bool) {
			raw, err := n.nextStored(ctx, filter, after)
			if err != nil {
				yield(nil, err)
				return false
			}
			if raw != nil && raw.Sequence < before {
				heads = append(heads, head{filter, raw})
				slices.SortFunc(heads, func(a, b head) int { return cmp.Compare(a.raw.Sequence, b.raw.Sequence) })
			}
			return true
		}

		for _, filter := range filtersOf(n.info.Config) {
			if !advance(filter, after) {
				return
			}
		}
		for len(heads) > 0 {
			next := heads[0]
			heads = heads[1:]
			isConsumers := !next.raw.Time.Before(n.notBefore())
			if isConsumers && !yield(next.raw, nil) {
				return
			}
			if !advance(next.filter, next.raw.Sequence) {
				return
			}
		}
	}
}

// nextStored returns the first message after a sequence that matches filter, or nil.
func (n *session) nextStored(ctx context.Context, filter string, after uint64) (raw *jetstream.RawStreamMsg, err error) {
	err = n.retry(ctx, func() (err error) {
		raw, err = n.stream.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(filter))
		return err
	})
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return raw, err
}
