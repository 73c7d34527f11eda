// Package loglimit keeps trouble that repeats from flooding the log. A consumer or a relay
// can meet the same failure a thousand times a second, and one record says as much.
package loglimit

import (
	"sync"
	"time"
)

// Limiter counts the records of each kind. The zero value is ready, and it is safe for
// concurrent use. It never forgets a kind, so the kinds must be constants.
type Limiter struct {
	mu    sync.Mutex
	kinds map[string]count
}

type count struct {
	next       time.Time
	suppressed int
}

// Allow lets through one record of a kind in each interval. With that record, it returns how
// many were left out since the last one.
func (l *Limiter) Allow(kind string, interval time.Duration) (suppressed int, allowed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.kinds == nil {
		l.kinds = make(map[string]count)
	}
	last, now := l.kinds[kind], time.Now()
	if now.Before(last.next) {
		last.suppressed++
		l.kinds[kind] = last
		return 0, false
	}
	l.kinds[kind] = count{next: now.Add(interval)}
	return last.suppressed, true
}
