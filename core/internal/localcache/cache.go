// Package localcache keeps completed records in memory, within a number of bytes. It is the
// first tier of a tiered store, and only ever answers replays, so to forget a record costs no more
// than a look-up in the next tier.
//
// Most keys are never retried. A Bloom filter therefore admits a key only when it has been seen
// before, which keeps keys that come once from pushing out those that are in use.
package localcache

import (
	"container/list"
	"sync"
	"sync/atomic"
	"time"
)

// Entry is a completed record. Its Value is never changed.
type Entry struct {
	Fingerprint string
	Value       []byte
	Expires     time.Time
	TraceID     string
}

// overhead is about what an entry costs in memory besides its contents.
const overhead = 200

type item struct {
	Entry
	key   string
	place *list.Element
	used  atomic.Bool
}

func (it *item) size() int64 {
	return int64(overhead + len(it.key) + len(it.Fingerprint) + len(it.Value) + len(it.TraceID))
}

// Cache evicts in order of arrival, but gives an entry that has been used a second
// chance. So a hit only sets a flag, and hits do not wait for each other. It is safe
// for concurrent use.
type Cache struct {
	maxBytes int64
	door     *doorkeeper

	mu    sync.RWMutex
	items map[string]*item
	queue list.List // of *item, oldest first
	bytes int64
}

// New returns an empty cache.
func New(maxBytes int64) *Cache {
	return &Cache{maxBytes: maxBytes, door: newDoorkeeper(maxBytes / 64), items: make(map[string]*item)}
}

// Get returns key's entry, unless it has expired.
func (c *Cache) Get(key string) (Entry, bool) {
	c.mu.RLock()
	it := c.items[key]
	c.mu.RUnlock()
	if it == nil || time.Until(it.Expires) <= 0 {
		return Entry{}, false
	}
	if !it.used.Load() {
		it.used.Store(true)
	}
	return it.Entry, true
}

// Admit notes that key has been seen, and reports whether it is worth a [Cache.Put]:
// that is, whether it has probably been seen lately.
func (c *Cache) Admit(key string) bool { return c.door.seen(key) }

// Put stores e, unless it has expired or is larger than the cache.
func (c *Cache) Put(key string, e Entry) {
	it := &item{Entry: e, key: key}
	if it.size() > c.maxBytes || time.Until(e.Expires) <= 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.items[key]; old != nil {
		c.remove(old)
	}
	// The chances are counted, so that no Put walks the whole queue.
	for chances := 32; c.bytes+it.size() > c.maxBytes; {
		oldest := c.queue.Front().Value.(*item)
		if chances > 0 && oldest.used.Swap(false) {
			chances--
			c.queue.MoveToBack(oldest.place)
		} else {
			c.remove(oldest)
		}
	}
	it.place = c.queue.PushBack(it)
	c.items[key] = it
	c.bytes += it.size()
}

func (c *Cache) remove(it *item) {
	c.queue.Remove(it.place)
	delete(c.items, it.key)
	c.bytes -= it.size()
}

// Clear removes every entry.
func (c *Cache) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.items, c.bytes = make(map[string]*item), 0
	c.queue.Init()
}

// Size returns the bytes that the entries count for.
func (c *Cache) Size() int64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.bytes
}
