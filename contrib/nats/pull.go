package nats

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	maxPullBatch = 500
	// maxPullExpiry is short, because a request that is lost with a connection or a leader
	// is noticed only when its answer is overdue.
	maxPullExpiry = 2 * time.Second
	// pullSlack is how long after a request's expiry the server's answer counts as overdue.
	pullSlack = time.Second
)

// puller asks the server for a durable consumer's messages, one request at a time.
//
// The client library has such an iterator, but it takes any message that has no body and a
// Status header for the server's own answer. One such message would stop the consumer at every
// start, or never be acknowledged. A puller tells them apart by the reply subject, which only a
// stream's messages have.
type puller struct {
	conn         *nats.Conn
	subject      string // of the requests
	request      pullRequest
	inbox        string
	subscription *nats.Subscription
	received     chan *nats.Msg

	requests int         // how many have been sent
	reply    string      // the subject on which the last one is answered
	expected int         // how many more messages the last one can bring
	overdue  *time.Timer // for the last one
}

type pullRequest struct {
	Batch   int           `json:"batch"`
	Expires time.Duration `json:"expires"`
}

// interruptedPullError is the end of a request in a way that is not routine. The consumer may have
// been deleted, or the server may only be electing a leader.
type interruptedPullError struct{ reason string }

func (e interruptedPullError) Error() string { return "a pull request ended: " + e.reason }

func newPuller(js jetstream.JetStream, info *jetstream.ConsumerInfo) (*puller, error) {
	config := info.Config
	p := &puller{
		conn:    js.Conn(),
		subject: fmt.Sprintf("%sCONSUMER.MSG.NEXT.%s.%s", apiPrefix(js.Options()), info.Stream, info.Name),
		// Past the consumer's limits, the server refuses every request.
		request: pullRequest{
			Batch:   min(maxPullBatch, cmp.Or(config.MaxRequestBatch, maxPullBatch)),
			Expires: min(maxPullExpiry, cmp.Or(config.MaxRequestExpires, maxPullExpiry)),
		},
		inbox: js.Conn().NewInbox(),
		// A request that was taken for lost can still be answered beside the next.
		received: make(chan *nats.Msg, 4*maxPullBatch),
		overdue:  time.NewTimer(maxPullExpiry),
	}
	var err error
	p.subscription, err = p.conn.ChanSubscribe(p.inbox+".*", p.received)
	return p, err
}

func apiPrefix(options jetstream.JetStreamOptions) string {
	switch {
	case options.APIPrefix != "":
		return strings.TrimSuffix(options.APIPrefix, ".") + "."
	case options.Domain != "":
		return "$JS." + options.Domain + ".API."
	}
	return jetstream.DefaultAPIPrefix
}

// next waits for a message. After an [interruptedPullError], it can be called again.
func (p *puller) next(ctx context.Context) (*nats.Msg, error) {
	for ctx.Err() == nil {
		if p.expected <= 0 {
			if err := p.ask(); err != nil {
				return nil, err
			}
		}
		select {
		case <-ctx.Done():
		case <-p.overdue.C:
			p.expected = 0
			return nil, interruptedPullError{"the server did not answer"}
		case msg := <-p.received:
			if msg.Reply != "" {
				p.expected--
				return msg, nil
			}
			if err := p.readStatus(msg); err != nil {
				return nil, err
			}
		}
	}
	return nil, ctx.Err()
}

func (p *puller) ask() error {
	p.requests++
	p.reply = p.inbox + "." + strconv.Itoa(p.requests)
	request, _ := json.Marshal(p.request) // Numbers cannot fail.
	err := p.conn.PublishRequest(p.subject, p.reply, request)
	if isUnavailable(err) {
		return interruptedPullError{err.Error()}
	}
	p.expected = p.request.Batch
	p.overdue.Reset(p.request.Expires + pullSlack)
	return err
}

// readStatus handles the server's own answer to a request.
func (p *puller) readStatus(msg *nats.Msg) error {
	if msg.Subject != p.reply {
		return nil
	}
	p.expected = 0
	status := msg.Header.Get("Status")
	reason := strings.TrimSpace(status + " " + msg.Header.Get("Description"))
	switch {
	case status == "404", status == "408": // There are no messages, or the request has expired.
		return nil
	case strings.EqualFold(reason, "409 Consumer Deleted"):
		return jetstream.ErrConsumerDeleted
	case status == "400":
		return fmt.Errorf("the server refuses pull requests: %s", reason)
	}
	return interruptedPullError{reason}
}

// finishRequest returns what the last request still brings, until that is answered or nearly
// expired. In a cluster, the consumer's leader learns late that a subscription has ended. What it
// sends meanwhile reaches nobody, and is not sent again before its AckWait has passed.
func (p *puller) finishRequest(ctx context.Context) (late []*nats.Msg) {
	ctx, cancel := context.WithTimeout(ctx, closeTimeout*3/4)
	defer cancel()
	for p.expected > 0 {
		msg, err := p.receive(ctx)
		if err != nil {
			break
		}
		if msg.Reply == "" {
			_ = p.readStatus(msg) // However the request ended, no other follows.
			continue
		}
		p.expected--
		late = append(late, msg)
	}
	return late
}

func (p *puller) receive(ctx context.Context) (*nats.Msg, error) {
	select {
	case msg := <-p.received:
		return msg, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// close ends the subscription, and returns the messages that were on their way.
func (p *puller) close(ctx context.Context) (late []*nats.Msg) {
	p.overdue.Stop()
	closed := p.subscription.StatusChanged(nats.SubscriptionClosed)
	if p.subscription.Drain() == nil {
		select {
		case <-closed:
		case <-ctx.Done():
			_ = p.subscription.Unsubscribe() // The server is away.
		}
	}
	for len(p.received) > 0 {
		if msg := <-p.received; msg.Reply != "" {
			late = append(late, msg)
		}
	}
	return late
}
