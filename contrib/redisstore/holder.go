package redisstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/belay/belay/core/idempotent"
)

// settleTimeout is how long an outcome that must not be lost is offered to a Redis
// that does not take it, during a failover, say.
const settleTimeout = 5 * time.Second

// holder is the [idempotent.Holder] of a claimed key.
type holder struct {
	claim  idempotent.Claim
	client redis.UniversalClient
	keys   []string
	token  string
	// The server's clock read serverTime between claim.Asked and answered.
	serverTime int64
	answered   time.Time
}

// onServer converts t to the server's clock. It errs early, by at most clockError,
// so that a front tier never outlives its authority, however slow the network is.
func (h *holder) onServer(t time.Time) int64 {
	return h.serverTime + t.Sub(h.answered).Milliseconds() - 1 // A key lives through its last millisecond.
}

func (h *holder) clockError() time.Duration {
	return h.answered.Sub(h.claim.Asked) + 3*time.Millisecond // Three roundings.
}

func (h *holder) Renew(ctx context.Context) error {
	return h.run(ctx, renewScript, h.token, h.claim.Lease.Milliseconds(), h.claim.Op.TTL.Milliseconds())
}

func (h *holder) Complete(ctx context.Context, res idempotent.Result) error {
	err := h.settleWithRetries(ctx, "success", res)
	if errors.Is(err, idempotent.ErrUnavailable) {
		return fmt.Errorf("%w: %w", idempotent.ErrOutcomeUnknown, err)
	}
	return err
}

func (h *holder) Hold(ctx context.Context) error {
	return h.settleWithRetries(ctx, "unknown", h.noResult())
}

func (h *holder) Release(ctx context.Context) error {
	return h.settle(ctx, "failed", h.noResult())
}

func (h *holder) noResult() idempotent.Result {
	return idempotent.Result{Expires: time.Now().Add(h.claim.Op.TTL), TraceID: h.claim.Op.TraceID}
}

// settleWithRetries is settle, tried again while Redis fails.
func (h *holder) settleWithRetries(ctx context.Context, state string, res idempotent.Result) error {
	for start := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		err := h.settle(ctx, state, res)
		mayRecover := errors.Is(err, idempotent.ErrUnavailable) && !errors.Is(err, redis.ErrClosed)
		outOfTime := time.Since(start) > min(settleTimeout, h.claim.Lease)
		if !mayRecover || outOfTime {
			return err
		}
	}
}

func (h *holder) settle(ctx context.Context, state string, res idempotent.Result) error {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	return h.run(ctx, settleScript, h.token, state, res.Value, res.TraceID, h.onServer(res.Expires))
}

func (h *holder) run(ctx context.Context, script *redis.Script, args ...any) error {
	held, err := script.Run(ctx, h.client, h.keys, args...).Bool()
	switch {
	case err != nil:
		return redisFailed(err)
	case !held:
		return idempotent.ErrLeaseLost
	}
	return nil
}
