package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/belay/belay/core/idempotent"
)

// closeTimeout is how long a session that is ending waits for the server, at each step.
const closeTimeout = 2 * time.Second

// session is one unbroken period of consuming. Messages go from receive through feed to
// the consumer, and come back to ack.
type session struct {
	*source
	info       *jetstream.ConsumerInfo // as the session began
	deliveries chan idempotent.Message
	stop       context.CancelCauseFunc

	// These belong to feed. The messages up to and including fed are done, or have gone to the consumer.
	fed   uint64
	ahead readAheadState

	mu      sync.Mutex
	held    map[position]*nats.Msg // delivered and not acknowledged
	running map[position]string    // given to the consumer and not done, with their keys
	lastAck time.Time              // when the server was last sent an acknowledgement
}

// position names a message, even if its stream is deleted and made again.
type position struct {
	sequence uint64
	stored   int64
}

func positionOf(raw *jetstream.RawStreamMsg) position {
	return position{raw.Sequence, raw.Time.UnixNano()}
}

// arrival is a message as the server delivered it.
type arrival struct {
	raw    *jetstream.RawStreamMsg
	number uint64 // among the consumer's deliveries
	first  bool   // It had not been delivered before, here or elsewhere.
	// follows is true if every earlier message has been through this session.
	follows bool
}

func arrivalOf(msg *nats.Msg) (arrival, error) {
	meta, err := msg.Metadata()
	if err != nil {
		return arrival{}, err
	}
	return arrival{number: meta.Sequence.Consumer, first: meta.NumDelivered == 1, raw: &jetstream.RawStreamMsg{
		Subject: msg.Subject, Sequence: meta.Sequence.Stream, Header: msg.Header, Data: msg.Data, Time: meta.Timestamp,
	}}, nil
}

// run always returns an error: the cause of its end.
func (s *source) run(ctx context.Context) error {
	info, err := s.info(ctx)
	if err != nil {
		return errors.Join(context.Cause(ctx), err)
	}
	messages, err := newPuller(s.js, info)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	n := &session{
		source: s, info: info, deliveries: make(chan idempotent.Message), stop: stop,
		held: make(map[position]*nats.Msg), running: make(map[position]string), lastAck: time.Now(),
	}
	// There is room for all that the server can send, so that no message waits in the
	// client's buffer, where its deadline could not be extended.
	arrivals, drained := make(chan arrival, info.Config.MaxAckPending), make(chan struct{})
	var tasks sync.WaitGroup
	tasks.Go(func() { stop(n.receive(ctx, messages, arrivals)) })
	tasks.Go(func() { stop(n.feed(ctx, arrivals)) })
	tasks.Go(func() { n.extend(drained) })
	tasks.Go(func() { n.watchWindow(ctx) })
	stop(s.consumer.Run(ctx, n.deliveries, n.ack))
	close(drained)
	tasks.Wait()

	n.giveBack(ctx)
	return context.Cause(ctx)
}

// giveBack spares the next instance a wait. If it fails, the deadlines pass.
func (n *session) giveBack(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	// This makes the server forget our last pull request, on which a 2.9 server would
	// waste a redelivery.
	_, _ = n.durable.Info(ctx)
	for _, msg := range n.heldMessages() {
		_ = msg.Nak()
	}
	_ = n.js.Conn().FlushWithContext(ctx)
}

func (n *session) receive(ctx context.Context, messages *puller, arrivals chan<- arrival) error {
	defer n.unsubscribe(ctx, messages)
	// The server numbers its deliveries, so one that went elsewhere leaves a gap.
	last, unbroken := n.info.Delivered.Consumer, n.info.NumAckPending == 0
	for {
		msg, err := n.pull(ctx, messages)
		if err != nil {
			return err
		}
		a, err := arrivalOf(msg)
		if err != nil {
			return err
		}
		// The server does not count a delivery that found no subscriber.
		newest := a.first && a.raw.Sequence > n.info.Delivered.Stream
		unbroken = unbroken && a.number == last+1
		a.follows = unbroken && newest
		// Nothing after the newest has been sent, and feed fills in all before it.
		last, unbroken = a.number, unbroken || newest
		if !n.hold(a.raw, msg) {
			continue
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case arrivals <- a:
		}
	}
}

// pull returns the next message. It waits out all that interrupts a request, unless the reason
// is that the consumer has gone.
func (s *source) pull(ctx context.Context, messages *puller) (*nats.Msg, error) {
	var lastFailure time.Time
	for failures := 0; ; {
		msg, err := messages.next(ctx)
		if _, interrupted := errors.AsType[interruptedPullError](err); !interrupted {
			return msg, err
		}
		// On a quiet stream, failures that are far apart have nothing to do with each other.
		if time.Since(lastFailure) > 4*maxPullExpiry {
			failures = 0
		}
		failures++
		if _, err := s.info(ctx); err != nil {
			return nil, fmt.Errorf("consumer %q: %w", cmp.Or(s.config.Durable, s.config.Name), err)
		}
		s.waitAfter(ctx, failures, err)
		lastFailure = time.Now()
	}
}

// unsubscribe takes what is on its way, so that it can be given back at once, and so
// that what is given back does not come here again.
func (n *session) unsubscribe(ctx context.Context, messages *puller) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	var late []*nats.Msg
	if n.clustered {
		late = messages.finishRequest(ctx)
	}
	for _, msg := range append(late, messages.close(ctx)...) {
		if a, err := arrivalOf(msg); err == nil {
			n.hold(a.raw, msg)
		}
	}
}

// hold reports whether the message was not held already.
func (n *session) hold(raw *jetstream.RawStreamMsg, msg *nats.Msg) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	_, known := n.held[positionOf(raw)]
	n.held[positionOf(raw)] = msg
	return !known
}

func (n *session) deliver(ctx context.Context, raw *jetstream.RawStreamMsg, redelivered bool) error {
	m := decode(raw, n.streamName)
	m.Redelivered = redelivered
	if n.subjectKeys {
		m.Key = raw.Subject
	}
	n.mu.Lock()
	_, already := n.running[positionOf(raw)]
	n.running[positionOf(raw)] = m.Key
	n.mu.Unlock()
	if already {
		return nil
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case n.deliveries <- m:
		return nil
	}
}

func (n *session) ack(m idempotent.Message, err error) {
	if err != nil {
		n.stop(fmt.Errorf("message %d of %q: %w", m.Offset, n.streamName, err))
		return
	}
	raw := m.Raw.(*jetstream.RawStreamMsg)
	n.mu.Lock()
	delete(n.running, positionOf(raw))
	n.mu.Unlock()
	n.ackIfDone(raw)
}

// ackIfDone acknowledges a message that has gone to the consumer, unless it is still there. A
// message that was read from the stream cannot be acknowledged until the server delivers it too.
func (n *session) ackIfDone(raw *jetstream.RawStreamMsg) {
	at := positionOf(raw)
	n.mu.Lock()
	_, running := n.running[at]
	msg := n.held[at]
	canAck := !running && msg != nil
	if canAck {
		delete(n.held, at)
		n.lastAck = time.Now()
	}
	n.mu.Unlock()
	if canAck {
		_ = msg.Ack() // If it is lost, the message comes again.
	}
}

// extend keeps the server from redelivering the held messages, until drained is closed.
func (n *session) extend(drained <-chan struct{}) {
	for tick := time.Tick(n.info.Config.AckWait / 3); ; {
		select {
		case <-drained:
			return
		case <-tick:
			for _, msg := range n.heldMessages() {
				_ = msg.InProgress() // As for an acknowledgement.
			}
		}
	}
}

// heldMessages returns them in the stream's order.
func (n *session) heldMessages() (messages []*nats.Msg) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, at := range slices.SortedFunc(maps.Keys(n.held), func(a, b position) int { return cmp.Compare(a.sequence, b.sequence) }) {
		messages = append(messages, n.held[at])
	}
	return messages
}
