package kafka

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/belay/belay/core/idempotent"
)

const (
	// pauseAt is the size of backlog at which a partition is no longer fetched.
	pauseAt = 1 << 20
	// recordOverhead is about what a record costs in memory besides its contents.
	recordOverhead = 256
)

// partition runs the consumer on one partition, for as long as it is assigned.
type partition struct {
	topicPartition
	client  *kgo.Client
	cancel  context.CancelFunc
	running sync.WaitGroup
	mark    idempotent.Watermark
	epoch   atomic.Int32 // of the last record fed
	end     int64        // one past the last offset pushed

	arrived chan struct{}
	mu      sync.Mutex
	backlog []*kgo.Record
	bytes   int
}

func (g *group) start(client *kgo.Client, id topicPartition) *partition {
	ctx, cancel := context.WithCancel(g.ctx)
	p := &partition{topicPartition: id, client: client, cancel: cancel, arrived: make(chan struct{}, 1)}
	fail := func(err error) {
		if err != nil && ctx.Err() == nil {
			g.stop(fmt.Errorf("kafka: partition %d of %q: %w", id.number, id.topic, err))
		}
	}
	deliveries := make(chan idempotent.Message)
	p.running.Go(func() { fail(p.feed(ctx, deliveries)) })
	p.running.Go(func() {
		fail(g.consumer.Run(ctx, deliveries, func(m idempotent.Message, err error) {
			if err != nil {
				fail(fmt.Errorf("offset %d: %w", m.Offset, err))
				return
			}
			p.done(m.Offset)
		}))
	})
	return p
}

// wait returns when a cancelled partition has drained. A pause would outlast the
// assignment, so it lifts any.
func (p *partition) wait() {
	p.running.Wait()
	p.take()
}

func (p *partition) push(records []*kgo.Record) {
	p.end = records[len(records)-1].Offset + 1
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range records {
		p.bytes += recordOverhead + len(r.Key) + len(r.Value)
		for _, h := range r.Headers {
			p.bytes += len(h.Key) + len(h.Value)
		}
	}
	p.backlog = append(p.backlog, records...)
	if p.bytes >= pauseAt {
		p.client.PauseFetchPartitions(map[string][]int32{p.topic: {p.number}})
	}
	select {
	case p.arrived <- struct{}{}:
	default:
	}
}

// take empties the backlog, so that one fetch is made while another is fed.
func (p *partition) take() []*kgo.Record {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bytes >= pauseAt {
		p.client.ResumeFetchPartitions(map[string][]int32{p.topic: {p.number}})
	}
	records := p.backlog
	p.backlog, p.bytes = nil, 0
	return records
}

func (p *partition) feed(ctx context.Context, deliveries chan<- idempotent.Message) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-p.arrived:
		}
		for _, r := range p.take() {
			p.epoch.Store(r.LeaderEpoch)
			if err := p.mark.Add(r.Offset); err != nil {
				return err
			}
			if r.Attrs.IsControl() {
				p.done(r.Offset)
				continue
			}
			select {
			case <-ctx.Done():
				return nil
			case deliveries <- message(r):
			}
		}
	}
}

func (p *partition) done(offset int64) {
	p.mark.Done(offset)
	next, _ := p.mark.Next()
	p.client.MarkCommitOffsets(map[string]map[int32]kgo.EpochOffset{p.topic: {p.number: {Epoch: p.epoch.Load(), Offset: next}}})
}
