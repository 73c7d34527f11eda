package redisstore

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// batcher sends the script calls that arrive together in one pipeline. Most of a call's
// cost, in this process and in Redis, is the system calls that carry it.
//
// The first caller to find no batch open leads a new one. If fewer than maxSenders batches
// are on their way, the leader sends at once, so a quiet service never waits. Otherwise it
// waits for one of them to return, and the callers that arrive meanwhile join its batch.
// It waits no longer than maxBatchWait, so a connection that hangs holds up nobody else.
type batcher struct {
	client  redis.UniversalClient
	script  *redis.Script
	senders chan struct{} // one element for each batch on its way; nil if calls go singly

	mu   sync.Mutex
	open *batch
}

const (
	maxSenders   = 2
	maxBatchSize = 128
	maxBatchWait = time.Millisecond
)

type batch struct {
	calls []*scriptCall
	done  chan struct{}
}

type scriptCall struct {
	keys []string
	args []any
	// reply is nil if the caller must send the call itself.
	reply *redis.Cmd
}

func newBatcher(client redis.UniversalClient, script *redis.Script) *batcher {
	b := &batcher{client: client, script: script}
	// A pipeline to several nodes would make every call wait for the slowest node.
	if _, isOneNode := client.(*redis.Client); isOneNode {
		b.senders = make(chan struct{}, maxSenders)
	}
	return b
}

// run runs the script, which must be safe to send twice.
func (b *batcher) run(ctx context.Context, keys []string, args ...any) (string, error) {
	call := &scriptCall{keys: keys, args: args}
	if b.senders != nil {
		group, leads := b.join(call)
		if leads {
			b.lead(ctx, group)
		} else {
			<-group.done
		}
	}
	if call.reply == nil || redis.HasErrorPrefix(call.reply.Err(), "NOSCRIPT") {
		return b.script.Run(ctx, b.client, keys, args...).Text()
	}
	return call.reply.Text()
}

func (b *batcher) join(call *scriptCall) (_ *batch, leads bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	leads = b.open == nil || len(b.open.calls) == maxBatchSize
	if leads {
		b.open = &batch{done: make(chan struct{})}
	}
	b.open.calls = append(b.open.calls, call)
	return b.open, leads
}

func (b *batcher) lead(ctx context.Context, group *batch) {
	defer close(group.done)
	if b.takeTurn() {
		defer func() { <-b.senders }()
	}
	b.mu.Lock()
	if b.open == group {
		b.open = nil
	}
	b.mu.Unlock()

	if len(group.calls) == 1 {
		call := group.calls[0]
		call.reply = b.script.EvalSha(ctx, b.client, call.keys, call.args...)
		return
	}
	pipe := b.client.Pipeline()
	replies := make([]*redis.Cmd, len(group.calls))
	for i, call := range group.calls {
		replies[i] = b.script.EvalSha(ctx, pipe, call.keys, call.args...)
	}
	_, err := pipe.Exec(ctx)
	if err != nil && ctx.Err() != nil {
		return // The leader's context has ended, but the others' may not have.
	}
	for i, call := range group.calls {
		call.reply = replies[i]
	}
}

// takeTurn waits for a place among the senders, and reports whether it got one.
func (b *batcher) takeTurn() bool {
	select {
	case b.senders <- struct{}{}:
		return true
	default:
	}
	select {
	case b.senders <- struct{}{}:
		return true
	case <-time.After(maxBatchWait):
		return false
	}
}
