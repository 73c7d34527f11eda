package service

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/runner"
)

// Run relays events to the ledger, keeps the keys in order, and serves the API if the config has an
// address. When ctx ends it lets all of that finish, and returns ctx's error.
func (s *Service) Run(ctx context.Context) error {
	return cmp.Or(s.runner.Run(ctx), ctx.Err())
}

func (s *Service) newRunner() *runner.Runner {
	broker := make(channelBroker)
	publish := func(ctx context.Context, m idempotent.Message) (err error) {
		for i := 0; i <= s.config.Redeliveries && err == nil; i++ {
			err = broker.publish(ctx, m)
		}
		return err
	}
	opts := []runner.Option{
		runner.WithLogger(s.log),
		runner.WithReconcile(s.resolve, ownKeys),
		runner.WithRelay(s.outbox, publish),
		runner.WithConsumer("ledger", func(ctx context.Context) error { return s.consumer.Run(ctx, broker, broker.ack) }),
		runner.WithRedelivery(s.letters, s.consumer),
	}
	if s.config.Addr != "" {
		opts = append(opts, runner.WithServer(&http.Server{Addr: s.config.Addr, Handler: s, ReadTimeout: 10 * time.Second}, nil))
	}
	return runner.New(s.store, opts...)
}

// channelBroker takes the place of Kafka or NATS. It stores nothing, so a message counts
// as published only when the consumer is done with it.
type channelBroker chan idempotent.Message

func (b channelBroker) publish(ctx context.Context, m idempotent.Message) error {
	done := make(chan error, 1)
	m.Raw = done
	select {
	case b <- m:
		return <-done
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (channelBroker) ack(m idempotent.Message, err error) { m.Raw.(chan error) <- err }
