package sqlstore

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/belay/belay/core/internal/safelog"
)

// logInterval is the shortest time between two records with the same message.
const logInterval = 30 * time.Second

// jobLog writes the records of a job that runs in the background. Such a job can meet the
// same trouble a thousand times a second, so each message is written at most once in
// logInterval, and then says how many were left out.
type jobLog struct {
	to *slog.Logger // nil means slog.Default

	mu     sync.Mutex
	recent map[string]recentRecord // by message
}

type recentRecord struct {
	written    time.Time
	suppressed int
}

func (l *jobLog) write(ctx context.Context, level slog.Level, message string, attrs ...any) {
	suppressed, allowed := l.allow(message)
	if !allowed {
		return
	}
	if suppressed > 0 {
		attrs = append(attrs, "suppressed", suppressed)
	}
	safelog.Logger(l.to).Log(ctx, level, message, attrs...)
}

func (l *jobLog) allow(message string) (suppressed int, allowed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.recent == nil {
		l.recent = make(map[string]recentRecord)
	}
	last := l.recent[message]
	if time.Since(last.written) < logInterval {
		last.suppressed++
		l.recent[message] = last
		return 0, false
	}
	l.recent[message] = recentRecord{written: time.Now()}
	return last.suppressed, true
}
