package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/belay/belay/core/idempotent"
)

// commitTimeout bounds the commit that is made as partitions are given up.
const commitTimeout = 10 * time.Second

// Consume joins a consumer group and gives c the records of each partition that it is
// assigned. The options name at least the brokers and the topics. By default the group
// has c's name, and records of aborted transactions are left out.
//
// An offset is committed only when every record below it is done. Before a partition
// passes to another member, its running handlers finish and its offset is committed.
// For that, Consume overrides the options on commit marks and the OnPartitions callbacks.
//
// It runs until ctx ends, and then drains, commits, leaves the group and returns the
// context's error. It stops in the same way, with another error, if a message can be
// neither handled nor dead-lettered, a topic is deleted, or the brokers refuse the
// client for good. It waits for brokers that are away, for a topic that does not exist yet,
// and for a group that turns it away, and reports each as an [idempotent.Alert].
//
// A record without a Belay-Id header gets the ID "topic/partition/offset/timestamp".
func Consume(ctx context.Context, c *idempotent.Consumer, opts ...kgo.Opt) error {
	if c.Name() == "" {
		return errors.New("kafka: the consumer needs a name: see idempotent.WithName")
	}
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	g := &group{ctx: running, stop: stop, partitions: make(map[topicPartition]*partition)}
	defaults := []kgo.Opt{
		kgo.ConsumerGroup(c.Name()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		// A partition that is resumed waits for the fetch in progress, which left it out.
		kgo.FetchMaxWait(250 * time.Millisecond),
	}
	required := []kgo.Opt{
		kgo.AutoCommitMarks(),
		kgo.BlockRebalanceOnPoll(),
		kgo.KeepControlRecords(), // so that the offset passes a transaction's last marker
		kgo.OnPartitionsRevoked(g.revoked),
		kgo.OnPartitionsLost(g.lost),
	}
	client, err := kgo.NewClient(slices.Concat(defaults, opts, required)...)
	if err != nil {
		return fmt.Errorf("kafka: %w", err)
	}
	subscribed := subscriptionOf(client)
	g.consumer = c.ForSource(subscribed.String())
	if len(subscribed.topics) == 0 && !subscribed.isRegex {
		stop(errors.New("kafka: there is nothing to consume: see kgo.ConsumeTopics"))
	}
	var watcher sync.WaitGroup
	watcher.Go(func() { watchTopics(running, c, client, subscribed) })
	for running.Err() == nil {
		g.poll(client)
	}
	watcher.Wait()
	// Leaving the group revokes what is still assigned.
	client.CloseAllowingRebalance()
	for _, p := range g.partitions {
		p.wait()
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return context.Cause(running)
}

type topicPartition struct {
	topic  string
	number int32
}

// group is this process's membership.
type group struct {
	ctx      context.Context
	stop     context.CancelCauseFunc
	consumer *idempotent.Consumer
	// partitions needs no lock: with BlockRebalanceOnPoll, the client runs no callback
	// between a poll that returned records and AllowRebalance.
	partitions map[topicPartition]*partition
}

// poll never waits for a partition, so a slow one delays neither others nor a rebalance.
func (g *group) poll(client *kgo.Client) {
	defer client.AllowRebalance()
	client.PollFetches(g.ctx).EachPartition(func(fetched kgo.FetchTopicPartition) {
		if fetched.Err != nil && g.ctx.Err() == nil {
			g.fetchFailed(fetched)
		}
		if len(fetched.Records) == 0 {
			return
		}
		id := topicPartition{fetched.Topic, fetched.Partition}
		p := g.partitions[id]
		if p != nil && fetched.Records[0].Offset < p.end { // The log was truncated.
			p.cancel()
			p.wait()
			p = nil
		}
		if p == nil {
			p = g.start(client, id)
			g.partitions[id] = p
		}
		p.push(fetched.Records)
	})
}

func (g *group) fetchFailed(fetched kgo.FetchTopicPartition) {
	err := fmt.Errorf("kafka: fetching partition %d of %q: %w", fetched.Partition, fetched.Topic, fetched.Err)
	if session, ok := errors.AsType[*kgo.ErrGroupSession](err); ok {
		err = fmt.Errorf("kafka: %w", session)
		kind := idempotent.AlertBrokerAway
		if _, answered := errors.AsType[*kerr.Error](err); answered {
			kind = idempotent.AlertJoinRefused
		}
		g.consumer.Alert(g.ctx, kind, err)
	}
	if !recoverable(err) {
		g.stop(err)
	}
}

// recoverable reports whether the client recovers from err by itself.
func recoverable(err error) bool {
	_, session := errors.AsType[*kgo.ErrGroupSession](err)
	_, truncated := errors.AsType[*kgo.ErrDataLoss](err)
	_, network := errors.AsType[net.Error](err)
	refused := isAny(err,
		kerr.GroupAuthorizationFailed, kerr.TopicAuthorizationFailed, kerr.SaslAuthenticationFailed,
		kerr.InvalidGroupID, kerr.InvalidSessionTimeout, kerr.InconsistentGroupProtocol, kerr.FencedInstanceID,
		kerr.UnknownTopicID, // The topic was deleted, and this client would never read a new one.
	)
	return !refused && (session || truncated || network || kerr.IsRetriable(err) || kgo.IsRetryableBrokerErr(err))
}

func (g *group) revoked(ctx context.Context, client *kgo.Client, topics map[string][]int32) {
	g.lost(ctx, client, topics)
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	_ = client.CommitMarkedOffsets(ctx) // At worst, the next owner skips more duplicates.
}

func (g *group) lost(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
	var ending []*partition
	for topic, numbers := range topics {
		for _, number := range numbers {
			id := topicPartition{topic, number}
			if p := g.partitions[id]; p != nil {
				p.cancel()
				ending = append(ending, p)
				delete(g.partitions, id)
			}
		}
	}
	for _, p := range ending {
		p.wait()
	}
}
