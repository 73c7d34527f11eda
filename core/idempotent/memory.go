package idempotent

import (
	"bytes"
	"container/heap"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/belay/belay/core/internal/ctxval"
)

// MemoryStore keeps records in this process, for tests and for services that run as
// one process. Its records end with the process.
//
// It is bounded. When it is full it forgets keys whose effect failed, and their [Attempt]
// starts again at 1. If there are none, it refuses new keys with [ErrUnavailable], since
// to forget any other record early would let its effect run again.
type MemoryStore struct {
	maxBytes int64

	mu      sync.Mutex
	records map[string]*memoryRecord
	bytes   int64
	// A record that is not in flight is in one of these. One that failed only remembers
	// its attempts, so it can go early.
	kept, failed expiryHeap
}

var _ Store = (*MemoryStore)(nil)

// MemoryOption configures [NewMemoryStore], which panics on a bad one.
type MemoryOption func(*MemoryStore)

// WithMaxBytes bounds a [MemoryStore]. The default is 256 MiB. A record counts as
// its key, fingerprint, value and trace ID, and 200 bytes more. The values of effects
// that are already running are stored even past the bound.
func WithMaxBytes(n int64) MemoryOption {
	return func(s *MemoryStore) {
		if n < 1 {
			panic(fmt.Sprintf("idempotent: WithMaxBytes: %d is not positive", n))
		}
		s.maxBytes = n
	}
}

// NewMemoryStore returns an empty store. It starts no goroutine.
func NewMemoryStore(opts ...MemoryOption) *MemoryStore {
	s := &MemoryStore{maxBytes: 256 << 20, records: make(map[string]*memoryRecord)}
	for _, opt := range opts {
		opt(s)
	}
	return s
}

// Do implements [Store]. A key in flight gives [ErrInFlight] at once.
func (s *MemoryStore) Do(ctx context.Context, op Op, effect func(context.Context) ([]byte, error)) (Result, error) {
	ctx = ctxval.Request(ctx)
	op, err := admit(ctx, op)
	if err != nil {
		return Result{}, err
	}
	claim, stored, err := s.claim(op)
	if claim.Holder == nil {
		stored.Value = bytes.Clone(stored.Value)
		return stored, err
	}
	return claim.Run(ctx, effect)
}

func (s *MemoryStore) claim(op Op) (Claim, Result, error) {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()

	old := s.records[op.Key]
	attempt := 1
	switch {
	case old == nil, old.hasExpired(now):
	case old.state == freed && (!old.bound || old.fingerprint == string(op.Fingerprint)):
		attempt = old.attempt + 1
	case old.fingerprint != string(op.Fingerprint):
		return Claim{}, Result{}, ErrMismatch
	case old.state == inFlight:
		return Claim{}, Result{}, ErrInFlight
	case old.state == unknown:
		return Claim{}, Result{}, ErrOutcomeUnknown
	default:
		return Claim{}, Result{Value: old.value, Replayed: true, Expires: old.expires, TraceID: old.traceID}, nil
	}
	if op.Flags.Declines(false) { // No key is ever abandoned, since records end with their holders.
		return Claim{}, Result{}, ErrNotClaimed
	}

	r := &memoryRecord{store: s, key: op.Key, fingerprint: string(op.Fingerprint), attempt: attempt, ttl: op.TTL}
	if attempt > 1 {
		r.steps, r.bound = old.steps, old.bound
	}
	if old != nil {
		s.remove(old) // Its room is r's, even if the store is full.
	} else if !s.makeRoom(r.size(), now) {
		return Claim{}, Result{}, fmt.Errorf("%w: the memory store is full at %d bytes", ErrUnavailable, s.maxBytes)
	}
	s.records[r.key] = r
	s.bytes += r.size()
	return Claim{Op: op, Attempt: r.attempt, Holder: r}, Result{}, nil
}

// makeRoom drops as many expired records as it takes to fit size bytes, and a few
// more, so that they go faster than they come but no call pays for them all. If that is
// not enough, it drops records that failed.
func (s *MemoryStore) makeRoom(size int64, now time.Time) bool {
	fits := func() bool { return s.bytes+size <= s.maxBytes }
	for _, records := range [...]*expiryHeap{&s.kept, &s.failed} {
		for n := 0; (n < 8 || !fits()) && records.hasExpired(now); n++ {
			s.remove((*records)[0])
		}
	}
	for !fits() && len(s.failed) > 0 {
		s.remove(s.failed[0])
	}
	return fits()
}

func (s *MemoryStore) remove(r *memoryRecord) {
	heap.Remove(r.heap, r.index)
	delete(s.records, r.key)
	s.bytes -= r.size()
}

type memoryState uint8

const (
	inFlight memoryState = iota
	completed
	freed
	unknown
)

// recordOverhead is about what a record costs in memory besides its contents.
const recordOverhead = 200

// memoryRecord is one attempt at a key, and its [Holder].
type memoryRecord struct {
	store            *MemoryStore
	key, fingerprint string
	value            []byte
	steps            []byte // the journal of an unfinished record
	bound            bool   // Steps tie the key to its fingerprint, even when it is freed.
	traceID          string
	ttl              time.Duration
	expires          time.Time
	attempt          int
	heap             *expiryHeap // the one that has it, once it is settled
	index            int
	state            memoryState
}

func (r *memoryRecord) hasExpired(now time.Time) bool {
	return r.state != inFlight && !now.Before(r.expires)
}

func (r *memoryRecord) size() int64 {
	return int64(recordOverhead + len(r.key) + len(r.fingerprint) + len(r.value) + len(r.steps) + len(r.traceID))
}

func (r *memoryRecord) Renew(context.Context) error { return nil }

func (r *memoryRecord) Complete(_ context.Context, res Result) error {
	res.Value = bytes.Clone(res.Value)
	r.settle(completed, res)
	return nil
}

func (r *memoryRecord) Release(context.Context) error {
	r.settle(freed, Result{Expires: time.Now().Add(r.ttl)})
	return nil
}

func (r *memoryRecord) Hold(context.Context) error {
	r.settle(unknown, Result{Expires: time.Now().Add(r.ttl)})
	return nil
}

func (r *memoryRecord) settle(state memoryState, res Result) {
	s := r.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if state == completed {
		s.bytes -= int64(len(r.steps))
		r.steps, r.bound = nil, false
	}
	r.state = state
	r.value, r.traceID, r.expires = res.Value, res.TraceID, res.Expires
	s.bytes += int64(len(r.value) + len(r.traceID))
	r.heap = &s.kept
	if state == freed && !r.bound {
		r.heap = &s.failed
	}
	heap.Push(r.heap, r)
}

// expiryHeap has the record that expires first at its top.
type expiryHeap []*memoryRecord

func (h expiryHeap) hasExpired(now time.Time) bool {
	return len(h) > 0 && !now.Before(h[0].expires)
}

func (h expiryHeap) Len() int           { return len(h) }
func (h expiryHeap) Less(i, j int) bool { return h[i].expires.Before(h[j].expires) }

func (h expiryHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *expiryHeap) Push(x any) {
	r := x.(*memoryRecord)
	r.index = len(*h)
	*h = append(*h, r)
}

func (h *expiryHeap) Pop() any {
	last := len(*h) - 1
	r := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return r
}
