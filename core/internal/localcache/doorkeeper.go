package localcache

import (
	"hash/maphash"
	"sync"
)

// doorkeeper is a Bloom filter of the keys seen lately. A key's four bits are in one
// word, so it costs one cache miss. It is emptied when it holds four keys to a word,
// which keeps false positives under 1%. Either kind of mistake only changes what is
// cached.
type doorkeeper struct {
	seed maphash.Seed

	mu    sync.Mutex
	words []uint64
	keys  int
}

func newDoorkeeper(bytes int64) *doorkeeper {
	return &doorkeeper{seed: maphash.MakeSeed(), words: make([]uint64, min(max(bytes, 512), 16<<20)/8)}
}

// seen adds key, and reports whether it was there already.
func (d *doorkeeper) seen(key string) bool {
	h := maphash.String(d.seed, key)
	var bits uint64 = 1<<(h&63) | 1<<(h>>6&63) | 1<<(h>>12&63) | 1<<(h>>18&63)
	word := &d.words[(h>>32)*uint64(len(d.words))>>32]

	d.mu.Lock()
	defer d.mu.Unlock()
	if *word&bits == bits {
		return true
	}
	d.keys++
	if d.keys > 4*len(d.words) {
		clear(d.words)
		d.keys = 1
	}
	*word |= bits
	return false
}
