package redisstore

import (
	"context"
	_ "embed" // for the script
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/belay/belay/core/ratelimit"
)

var (
	//go:embed scripts/limit.lua
	limitSource string
	limitScript = redis.NewScript(limitSource)
)

// Counters is a [ratelimit.Store] and a [ratelimit.Settler] in Redis. A request is one
// atomic script, and a counter expires once it is empty. Windows are timed to the
// millisecond. If a reply is lost and the client sends the script again, it counts once.
//
// A flush, an eviction or a failover can forget what was spent.
type Counters struct {
	prefix string
	calls  *batcher
}

var (
	_ ratelimit.Store   = (*Counters)(nil)
	_ ratelimit.Settler = (*Counters)(nil)
)

// NewCounters returns counters that use c. It does not connect. Of the options, only
// [WithPrefix] applies.
func NewCounters(c redis.UniversalClient, opts ...Option) *Counters {
	if c == nil {
		panic("redisstore: NewCounters: the client is nil")
	}
	return &Counters{prefix: newConfig(opts).prefix + "limit:1:", calls: newBatcher(c, limitScript)}
}

// Take implements [ratelimit.Store].
func (c *Counters) Take(ctx context.Context, counter string, limit ratelimit.Limit, cost int64) (ratelimit.Usage, error) {
	args, err := limitArgs("take", limit, cost)
	if err != nil {
		return ratelimit.Usage{}, err
	}
	usage, err := readUsage(c.run(ctx, counter, args))
	if err != nil {
		return usage, fmt.Errorf("redisstore: counting: %w", err)
	}
	return usage, nil
}

// Settle implements [ratelimit.Settler].
func (c *Counters) Settle(ctx context.Context, counter string, limit ratelimit.Limit, taken ratelimit.Usage, charged, cost int64) (ratelimit.Usage, error) {
	args, err := limitArgs("settle", limit, cost-charged)
	if err != nil {
		return ratelimit.Usage{}, err
	}
	usage, err := readUsage(c.run(ctx, counter, append(args, charged, taken.Receipt)))
	if err != nil {
		return usage, fmt.Errorf("redisstore: settling a charge: %w", err)
	}
	return usage, nil
}

// Reset implements [ratelimit.Store].
func (c *Counters) Reset(ctx context.Context, counter string) error {
	if _, err := c.run(ctx, counter, []any{"reset"}); err != nil {
		return fmt.Errorf("redisstore: resetting a counter: %w", err)
	}
	return nil
}

// Spent reads a counter without knowing its limit, for tools such as `belay limits show`.
// It returns what is spent, and how long the counter will take to empty. Both are zero if
// there is no such counter.
func (c *Counters) Spent(ctx context.Context, counter string) (spent float64, emptyIn time.Duration, err error) {
	usage, err := readUsage(c.run(ctx, counter, []any{"read"}))
	if err != nil {
		return 0, 0, fmt.Errorf("redisstore: reading a counter: %w", err)
	}
	return usage.Spent, usage.ClosesIn, nil
}

// limitArgs returns the arguments that taking and settling have in common.
func limitArgs(action string, limit ratelimit.Limit, amount int64) ([]any, error) {
	switch limit.Algorithm {
	case ratelimit.AlgorithmWindow:
		return []any{action, "window", amount, limit.Count, millisUp(limit.Period)}, nil
	case ratelimit.AlgorithmLockout:
		return []any{action, "lockout", amount, limit.Count, millisUp(limit.Period)}, nil
	case ratelimit.AlgorithmSmooth:
		perMicrosecond := float64(limit.Count) * float64(time.Microsecond) / float64(limit.Period)
		return []any{action, "smooth", amount, limit.Burst, perMicrosecond}, nil
	}
	return nil, fmt.Errorf("redisstore: this release does not know the algorithm %d", limit.Algorithm)
}

// maxSendTime is how long the client may go on sending one call. The script remembers a
// call for twice as long.
const maxSendTime = 5 * time.Second

func (c *Counters) run(ctx context.Context, counter string, args []any) (string, error) {
	if deadline, ok := ctx.Deadline(); !ok || time.Until(deadline) > maxSendTime {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, maxSendTime)
		defer cancel()
	}
	key := c.prefix + counter
	callID := strconv.FormatUint(rand.Uint64(), 36) //nolint:gosec // An ID need only be unique.
	return c.calls.run(ctx, []string{key, companionKey(key, ":state:"), companionKey(key, ":call:"+callID)}, args...)
}

// readUsage reads the script's reply: a flag, two doubles, and the receipt.
func readUsage(reply string, err error) (ratelimit.Usage, error) {
	const receiptAt = 1 + 8 + 8
	if err != nil {
		return ratelimit.Usage{}, err
	}
	if len(reply) < receiptAt {
		return ratelimit.Usage{}, fmt.Errorf("the reply has %d bytes", len(reply))
	}
	double := func(at int) float64 {
		return math.Float64frombits(binary.LittleEndian.Uint64([]byte(reply[at : at+8])))
	}
	return ratelimit.Usage{
		Taken:    reply[0] == 1,
		Spent:    double(1),
		ClosesIn: time.Duration(double(9)) * time.Millisecond,
		Receipt:  reply[receiptAt:],
	}, nil
}

func millisUp(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }
