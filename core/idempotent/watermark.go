package idempotent

import (
	"container/list"
	"fmt"
	"sync"
)

// Watermark tells how far one partition can be committed while its messages finish
// out of order. Offsets need not be consecutive, as they are not after compaction or
// a transaction. It keeps only the unfinished ones, and each call takes constant time.
//
// It is only for the authors of broker adapters. The zero value is ready, and safe for concurrent use.
type Watermark struct {
	mu      sync.Mutex
	order   list.List // of the unfinished offsets, rising
	pending map[int64]*list.Element
	end     int64 // one past the last offset added
}

// Add notes that the message at offset was received. It refuses an offset that is not
// above all before it: a partition that was rewound needs a new Watermark.
func (w *Watermark) Add(offset int64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if offset < w.end {
		return fmt.Errorf("idempotent: the offset %d is below %d, the next expected", offset, w.end)
	}
	if w.pending == nil {
		w.pending = make(map[int64]*list.Element)
	}
	w.pending[offset] = w.order.PushBack(offset)
	w.end = offset + 1
	return nil
}

// Done notes that the message at offset is finished. Any other offset is ignored.
func (w *Watermark) Done(offset int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if e, ok := w.pending[offset]; ok {
		w.order.Remove(e)
		delete(w.pending, offset)
	}
}

// Next returns the offset to commit, which is the one to resume from: every message
// below it is finished. It never falls. Before the first Add, ok is false.
func (w *Watermark) Next() (offset int64, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if first := w.order.Front(); first != nil {
		return first.Value.(int64), true
	}
	return w.end, w.pending != nil
}
