package redisstore

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// ruleFeed is a stream of the tenants that were invalidated. Unlike a message that is
// published, an entry waits for a reader that was cut off. A reader that cannot find
// the last entry that it read, after a flush or a long absence, reports every tenant.
type ruleFeed struct {
	client redis.UniversalClient
	key    string
	last   string // the ID of the last entry read; only the goroutine uses it

	mu          sync.Mutex
	subscribers []func(...string)
	stop        context.CancelFunc // nil until the goroutine starts
	closed      bool
	running     sync.WaitGroup
}

const (
	feedEvery  = 200 * time.Millisecond
	feedLength = 1000
)

func (f *ruleFeed) add(ctx context.Context, field, value string) (id string, err error) {
	return f.client.XAdd(ctx, &redis.XAddArgs{Stream: f.key, MaxLen: feedLength, Approx: true, Values: []string{field, value}}).Result()
}

func (f *ruleFeed) subscribe(changed func(...string)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.subscribers = append(f.subscribers, changed)
	if f.stop == nil && !f.closed {
		ctx, stop := context.WithCancel(context.Background())
		f.stop = stop
		f.running.Go(func() { f.follow(ctx) })
	}
}

func (f *ruleFeed) close() {
	f.mu.Lock()
	f.closed = true
	if f.stop != nil {
		f.stop()
	}
	f.mu.Unlock()
	f.running.Wait()
}

func (f *ruleFeed) follow(ctx context.Context) {
	ticker := time.NewTicker(feedEvery)
	defer ticker.Stop()
	for {
		// After an error the place stays, so nothing is lost. Engines report an outage
		// of Redis when they load.
		tenants, changed, err := f.read(ctx)
		if changed && err == nil {
			f.mu.Lock()
			subscribers := f.subscribers
			f.mu.Unlock()
			for _, notify := range subscribers {
				notify(tenants...)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// read returns the tenants that have changed, or none if any may have.
func (f *ruleFeed) read(ctx context.Context) (tenants []string, changed bool, err error) {
	if f.last == "" {
		return nil, true, f.skipToEnd(ctx)
	}
	entries, err := f.client.XRange(ctx, f.key, f.last, "+").Result()
	if err != nil {
		return nil, false, err
	}
	if len(entries) == 0 || entries[0].ID != f.last {
		return nil, true, f.skipToEnd(ctx)
	}
	for _, e := range entries[1:] {
		if tenant, ok := e.Values["tenant"].(string); ok {
			tenants = append(tenants, tenant)
		}
		f.last = e.ID
	}
	return tenants, tenants != nil, nil
}

// skipToEnd adds an entry to an empty stream, so that there is one to miss later.
func (f *ruleFeed) skipToEnd(ctx context.Context) error {
	newest, err := f.client.XRevRangeN(ctx, f.key, "+", "-", 1).Result()
	if err != nil {
		return err
	}
	if len(newest) > 0 {
		f.last = newest[0].ID
		return nil
	}
	f.last, err = f.add(ctx, "start", "")
	return err
}
