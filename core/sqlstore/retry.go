package sqlstore

import (
	"context"
	"time"

	"github.com/belay/belay/core/internal/backoff"
)

// retryBackoff paces statements that lost a race for a lock, which is soon free again.
var retryBackoff = backoff.Policy{Base: 1500 * time.Microsecond, Max: 75 * time.Millisecond, Jitter: 2.0 / 3}

// retry calls try until it succeeds, again refuses its error, or ctx ends. It returns
// try's last error.
func retry(ctx context.Context, again func(error) bool, try func() error) error {
	for failures := 1; ; failures++ {
		err := try()
		if err == nil || !again(err) || !retryBackoff.Wait(ctx, failures) {
			return err
		}
	}
}
