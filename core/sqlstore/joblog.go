package sqlstore

import (
	"context"
	"log/slog"
	"time"

	"github.com/belay/belay/core/internal/loglimit"
	"github.com/belay/belay/core/internal/safelog"
)

// logInterval is the shortest time between two records with the same message.
const logInterval = 30 * time.Second

// jobLog writes the records of a job that runs in the background, redacted and rate-limited.
type jobLog struct {
	to      *slog.Logger // nil means slog.Default
	limiter loglimit.Limiter
}

func (l *jobLog) write(ctx context.Context, level slog.Level, message string, attrs ...any) {
	suppressed, allowed := l.limiter.Allow(message, logInterval)
	if !allowed {
		return
	}
	if suppressed > 0 {
		attrs = append(attrs, "suppressed", suppressed)
	}
	safelog.Logger(l.to).Log(ctx, level, message, attrs...)
}
