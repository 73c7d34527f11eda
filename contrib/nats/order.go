package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// feed gives the consumer the messages in the stream's order. It gives a redelivered
// one again unless it is running, since only the store knows whether it is done.
func (n *session) feed(ctx context.Context, arrivals <-chan arrival) error {
	// The messages up to and including fed are done, or have gone to the consumer.
	for fed := n.doneThrough(); ; {
		var a arrival
		select {
		case <-ctx.Done():
			return ctx.Err()
		case a = <-arrivals:
		}
		sequence := a.raw.Sequence
		if !n.unordered && !a.follows && sequence > fed+1 {
			if err := n.fill(ctx, fed, sequence); err != nil {
				return fmt.Errorf("reading what precedes message %d of %q: %w", sequence, n.streamName, err)
			}
		}
		if sequence > fed || a.first { // fed falls if the stream or the consumer was made again.
			fed = sequence
		}
		if err := n.deliver(ctx, a.raw, !a.first); err != nil {
			return err
		}
	}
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

// fill delivers the consumer's messages that lie strictly between two sequences.
func (n *session) fill(ctx context.Context, after, before uint64) error {
	type head struct {
		filter string
		raw    *jetstream.RawStreamMsg
	}
	var heads []head // the next message of each filter that has one
	advance := func(filter string, after uint64) error {
		var raw *jetstream.RawStreamMsg
		err := n.persist(ctx, func() (err error) {
			raw, err = n.stream.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(filter))
			return err
		})
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		}
		if err == nil && raw.Sequence < before {
			heads = append(heads, head{filter, raw})
			slices.SortFunc(heads, func(a, b head) int { return cmp.Compare(b.raw.Sequence, a.raw.Sequence) })
		}
		return err
	}

	for _, filter := range filtersOf(n.info.Config) {
		if err := advance(filter, after); err != nil {
			return err
		}
	}
	for len(heads) > 0 {
		next := heads[len(heads)-1]
		heads = heads[:len(heads)-1]
		if !next.raw.Time.Before(n.notBefore()) {
			if err := n.deliver(ctx, next.raw, true); err != nil {
				return err
			}
		}
		if err := advance(next.filter, next.raw.Sequence); err != nil {
			return err
		}
	}
	return nil
}
