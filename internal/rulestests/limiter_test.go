package rulestests

import (
	"log/slog"
	"testing"
	"time"

	"github.com/belay/belay/core/ratelimit"
)

var discard = slog.New(slog.DiscardHandler)

func perHour(n int64) ratelimit.Limit { return ratelimit.Window(n, time.Hour) }

func newLimiter(t *testing.T, limit ratelimit.Limit, opts ...ratelimit.Option) *ratelimit.Limiter {
	t.Helper()
	l, err := ratelimit.New("api", limit, append(opts, ratelimit.WithLogger(discard), ratelimit.WithTimeout(time.Minute))...)
	if err != nil {
		t.Fatal(err)
	}
	return l
}
