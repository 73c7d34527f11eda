package idempotent

import (
	"container/heap"
	"sync"
	"time"
)

const (
	maxQueueBytes = 32 << 20
	// placesPerLane gives the default size of a queue.
	placesPerLane = 32
	// hotKeyRun is how many messages of one key must run back to back before the default
	// queue looks past that key for other work.
	hotKeyRun = 64

	// While new messages are ready, every messagesPerRetry of them earn one retry its turn.
	// Unused turns are saved up to retryBurst, so an occasional retry is on time, but a flood
	// of failures takes only a small share of the lanes.
	messagesPerRetry = 32
	retryBurst       = 8
)

// queue holds the messages of one run, and schedules them by message key.
//
// Each key has a list of its messages, of which only the first can run. At any time a key
// is in exactly one of these places:
//
//   - in ready, until a lane takes it; the key with the oldest message goes first;
//   - with a lane, or with a goroutine that writes its dead letter;
//   - in paused, while its first message waits to be tried again;
//   - in retries or letters, once that pause is over.
//
// Keys are not hashed to lanes, and a paused key holds none, so no key holds up another.
type queue struct {
	lanes       int
	limit       *laneLimit
	places      int
	skipHotKeys bool
	startWriter func()
	// changed is signalled when the queue may have gained room.
	changed chan struct{}

	mu      sync.Mutex
	wake    sync.Cond // for idle lanes
	byKey   map[string]*keyQueue
	ready   readyKeys
	retries []*keyQueue
	letters []*keyQueue
	paused  map[*keyQueue]*time.Timer
	waiting map[*keyQueue]struct{} // the keys whose class is waitingKey

	held        [keyClasses]int // messages, by the class of their key
	bytes       [keyClasses]int
	arrivals    uint64
	busyLanes   int
	writers     int
	retryCredit int
	closed      bool // no further message will be added
	stopping    bool // no key is paused any more
}

// keyClass says how a key's messages count against the queue's places. They always count
// against its bytes.
type keyClass uint8

const (
	// ordinaryKey messages each take a place.
	ordinaryKey keyClass = iota
	// waitingKey messages take none. The first of them waits to be retried, or is slow.
	waitingKey
	// backloggedKey messages take places only while every lane has work. The key has waited
	// or is hot, so it may have far more messages than one lane can soon work off.
	backloggedKey
	keyClasses
)

// keyQueue is the unfinished messages of one key, oldest first. A message with no key
// has a keyQueue to itself.
type keyQueue struct {
	head, tail   *delivery
	count, bytes int
	finished     int // messages since the list was last empty
	class        keyClass
}

func newQueue(c *Consumer, startWriter func()) *queue {
	q := &queue{
		lanes:       c.lanes,
		limit:       c.limit,
		places:      c.queueSize,
		startWriter: startWriter,
		changed:     make(chan struct{}, 1),
		byKey:       make(map[string]*keyQueue),
		paused:      make(map[*keyQueue]*time.Timer),
		waiting:     make(map[*keyQueue]struct{}),
		retryCredit: retryBurst * messagesPerRetry,
	}
	if q.places == 0 {
		// With batches, there is room for the next batch of each lane.
		q.places = c.lanes * max(placesPerLane, 2*c.batchSize)
		q.skipHotKeys = true
	}
	q.wake.L = &q.mu
	return q
}

// full reports whether the run must stop receiving. It is also blocked if the reason is
// that waiting keys have taken most of the bytes.
func (q *queue) full() (full, blocked bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	bytes := q.bytes[ordinaryKey] + q.bytes[waitingKey] + q.bytes[backloggedKey]
	if bytes >= maxQueueBytes {
		return true, q.bytes[waitingKey] > bytes/2
	}
	taken := q.held[ordinaryKey]
	laneIsIdle := q.busyLanes+len(q.ready)+len(q.retries) < q.lanes && q.limit.hasRoom()
	if !laneIsIdle {
		taken += q.held[backloggedKey]
	}
	return taken >= q.places, false
}

// largestWaitingKey returns the first message of the waiting key with the most bytes.
func (q *queue) largestWaitingKey() (head Message, messages, bytes int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for k := range q.waiting {
		if k.bytes > bytes {
			head, messages, bytes = k.head.message, k.count, k.bytes
		}
	}
	return head, messages, bytes
}

func (q *queue) add(d *delivery) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.arrivals++
	d.arrival = q.arrivals

	key := d.message.Key
	k := q.byKey[key]
	if k == nil {
		k = &keyQueue{head: d}
		if key != "" {
			q.byKey[key] = k
		}
		heap.Push(&q.ready, k)
		q.wake.Signal()
	} else {
		k.tail.next = d
	}
	k.tail = d
	d.keyQueue = k
	q.count(k, 1, d.size)
}

func (q *queue) count(k *keyQueue, messages, bytes int) {
	k.count += messages
	k.bytes += bytes
	q.held[k.class] += messages
	q.bytes[k.class] += bytes
}

func (q *queue) setClass(k *keyQueue, class keyClass) {
	if class == k.class {
		return
	}
	messages, bytes := k.count, k.bytes
	q.count(k, -messages, -bytes)
	k.class = class
	q.count(k, messages, bytes)
	if class == waitingKey {
		q.waiting[k] = struct{}{}
	} else {
		delete(q.waiting, k)
	}
}

func (q *queue) markWaiting(k *keyQueue) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.setClass(k, waitingKey)
	q.signalChange()
}

func (q *queue) signalChange() {
	select {
	case q.changed <- struct{}{}:
	default:
	}
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.wake.Broadcast()
}

func (q *queue) drained() bool { return q.closed && q.held == [keyClasses]int{} }

// take waits for work, and appends to taken one message, or up to limit that can share a
// batch. It never waits for more than the first. It appends none once the queue is drained.
func (q *queue) take(taken []*delivery, limit int) []*delivery {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.ready) == 0 && len(q.retries) == 0 {
		if q.drained() {
			return taken
		}
		q.wake.Wait()
	}
	q.busyLanes++

	retryHasTurn := len(q.ready) == 0 || q.retryCredit >= messagesPerRetry
	if len(q.retries) > 0 && retryHasTurn {
		q.retryCredit = max(q.retryCredit-messagesPerRetry, 0)
		taken = append(taken, shift(&q.retries).head)
	} else {
		taken = q.takeReady(taken, limit)
		q.retryCredit = min(q.retryCredit+len(taken), retryBurst*messagesPerRetry)
	}
	// Each lane that finds more work than it can take wakes the next.
	if len(q.ready) > 0 || len(q.retries) > 0 {
		q.wake.Signal()
	}
	return taken
}

// takeReady takes as much as it can of one key before it goes on to the next, which leaves
// the most keys for other lanes.
func (q *queue) takeReady(taken []*delivery, limit int) []*delivery {
	if q.ready[0].head.alone {
		return append(taken, heap.Pop(&q.ready).(*keyQueue).head)
	}
	for len(taken) < limit && len(q.ready) > 0 && !q.ready[0].head.alone {
		k := heap.Pop(&q.ready).(*keyQueue)
		for d := k.head; d != nil && !d.alone && len(taken) < limit; d = d.next {
			taken = append(taken, d)
		}
	}
	return taken
}

// takeLetter returns a message whose dead letter is due. After nil, its caller must end.
func (q *queue) takeLetter() *delivery {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.letters) == 0 {
		q.writers--
		return nil
	}
	return shift(&q.letters).head
}

// giveBack removes the messages that are done, and schedules what is left of their keys.
// If freesLane is true, the caller is a lane and will call take next.
func (q *queue) giveBack(taken []*delivery, freesLane bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	var previous *keyQueue
	for _, d := range taken {
		if d.keyQueue != previous {
			previous = d.keyQueue
			q.reschedule(previous)
		}
	}
	if freesLane {
		q.busyLanes--
	} else {
		q.wake.Signal()
	}
	if q.drained() {
		q.wake.Broadcast()
	}
	q.signalChange()
}

func (q *queue) reschedule(k *keyQueue) {
	key := k.head.message.Key
	for k.head != nil && k.head.done {
		q.count(k, -1, -k.head.size)
		k.head = k.head.next
		k.finished++
	}

	switch d := k.head; {
	case d == nil:
		delete(q.byKey, key)
		delete(q.waiting, k)
	case !d.postponed:
		isHot := q.skipHotKeys && k.finished >= hotKeyRun
		if isHot || k.class == waitingKey {
			q.setClass(k, backloggedKey)
		}
		heap.Push(&q.ready, k)
	case d.storeIsDown:
		// No other message could run either, so there is no point in receiving more.
		q.setClass(k, ordinaryKey)
		q.pause(k)
	default:
		q.setClass(k, waitingKey)
		q.pause(k)
	}
}

func (q *queue) pause(k *keyQueue) {
	if k.head.pause <= 0 || q.stopping {
		q.resume(k)
		return
	}
	q.paused[k] = time.AfterFunc(k.head.pause, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		delete(q.paused, k)
		q.resume(k)
	})
}

func (q *queue) resume(k *keyQueue) {
	if k.head.letter == nil {
		q.retries = append(q.retries, k)
		q.wake.Signal()
		return
	}
	q.letters = append(q.letters, k)
	if q.writers < q.lanes {
		q.writers++
		q.startWriter()
	}
}

// endPauses resumes every key at once, so that a run which is stopping can return its messages.
func (q *queue) endPauses() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.stopping = true
	for k, timer := range q.paused {
		if timer.Stop() {
			delete(q.paused, k)
			q.resume(k)
		}
	}
}

// shift removes and returns the first key of a list.
func shift(list *[]*keyQueue) *keyQueue {
	first := (*list)[0]
	(*list)[0] = nil
	*list = (*list)[1:]
	return first
}

// readyKeys is a heap whose top is the key with the oldest message.
type readyKeys []*keyQueue

func (h readyKeys) Len() int           { return len(h) }
func (h readyKeys) Less(i, j int) bool { return h[i].head.arrival < h[j].head.arrival }
func (h readyKeys) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *readyKeys) Push(x any)        { *h = append(*h, x.(*keyQueue)) }

func (h *readyKeys) Pop() any {
	last := len(*h) - 1
	k := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return k
}
