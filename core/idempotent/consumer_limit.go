package idempotent

import (
	"context"
	"sync/atomic"
	"time"
)

// maxLanePause is the longest that a pause waits for the other lanes to finish, and then the
// longest that it keeps them stopped.
const maxLanePause = 10 * time.Second

// laneLimit is a semaphore that limits the lanes in use, over all the runs of one consumer.
type laneLimit struct {
	tokens chan struct{} // holds a token for each lane that is in use
	// resumed is set during a pause, and is closed when the pause ends.
	resumed atomic.Pointer[chan struct{}]
}

func newLaneLimit(lanes int) *laneLimit {
	return &laneLimit{tokens: make(chan struct{}, lanes)}
}

// acquire waits for a token. It returns false if ctx ends first.
func (l *laneLimit) acquire(ctx context.Context) bool {
	for l.takeToken(ctx) {
		resumed := l.resumed.Load()
		if resumed == nil {
			return true
		}
		// Many lanes can be queued for a token when a pause begins. Each passes its token on, so
		// the pause waits only for the handlers that were already running.
		l.release()
		select {
		case <-*resumed:
		case <-ctx.Done():
			return false
		}
	}
	return false
}

func (l *laneLimit) takeToken(ctx context.Context) bool {
	select {
	case l.tokens <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (l *laneLimit) release() { <-l.tokens }

func (l *laneLimit) hasRoom() bool { return len(l.tokens) < cap(l.tokens) }

// pauseOthers keeps new handlers from starting, and waits for the running ones to finish. The
// caller has a token, and only one caller pauses at a time.
func (l *laneLimit) pauseOthers(ctx context.Context) (resume func()) {
	resumed := make(chan struct{})
	l.resumed.Store(&resumed)

	ctx, cancel := context.WithTimeout(ctx, maxLanePause)
	defer cancel()
	taken := 0
	for taken < cap(l.tokens)-1 && l.takeToken(ctx) {
		taken++
	}
	return atLatestAfter(maxLanePause, func() {
		l.resumed.Store(nil)
		close(resumed)
		for range taken {
			l.release()
		}
	})
}
