package redisstore

import (
	"context"
	"crypto/rand"
	_ "embed" // for the scripts
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/request"
)

// Each script touches one key, so it runs in a Cluster, and each is safe to send
// twice, as the client does when a reply is lost.
var (
	//go:embed scripts/claim.lua
	claimSource string
	//go:embed scripts/renew.lua
	renewSource string
	//go:embed scripts/settle.lua
	settleSource string

	claimScript  = redis.NewScript(claimSource)
	renewScript  = redis.NewScript(renewSource)
	settleScript = redis.NewScript(settleSource)
)

// Store is an [idempotent.Store] in Redis. A new key takes two round trips, and a
// replay takes one.
//
// An effect runs once for as long as Redis remembers its key. A flush, an eviction
// or a failover can lose it, and so can a crash between the effect and the storing
// of its result. Where that matters, make this the front of an [idempotent.Tiered]
// whose authority is SQL.
type Store struct {
	client redis.UniversalClient
	config
}

var _ idempotent.Store = (*Store)(nil)

// New returns a store that uses c. It does not connect.
func New(c redis.UniversalClient, opts ...Option) *Store {
	if c == nil {
		panic("redisstore: New: the client is nil")
	}
	return &Store{c, newConfig(opts)}
}

// Do implements [idempotent.Store]. A key in flight gives [idempotent.ErrInFlight] at
// once.
func (s *Store) Do(ctx context.Context, op idempotent.Op, effect func(context.Context) ([]byte, error)) (idempotent.Result, error) {
	ctx = request.Context(ctx)
	op, err := op.Normalize()
	if err != nil {
		return idempotent.Result{}, err
	}
	h, stored, err := s.claim(ctx, s.prefix+"idem:"+op.Key, op)
	if h == nil {
		return stored, err
	}
	res, err := h.claim.Run(ctx, effect)
	if err == nil {
		res.Expires = res.Expires.Add(-h.clockError())
	}
	return res, err
}

// claim returns the holder of key or, without one, the answer to the call.
func (s *Store) claim(ctx context.Context, key string, op idempotent.Op) (*holder, idempotent.Result, error) {
	if err := ctx.Err(); err != nil {
		return nil, idempotent.Result{}, redisFailed(err)
	}
	keys := []string{key}
	token := rand.Text()
	asked := time.Now()
	reply, err := readClaimReply(claimScript.Run(ctx, s.client, keys,
		token, op.Fingerprint, op.TraceID, s.lease.Milliseconds(), op.TTL.Milliseconds(),
		op.Flags.Declines(false), op.Flags.Declines(true)))
	if err != nil {
		return nil, idempotent.Result{}, redisFailed(err)
	}
	switch reply.outcome {
	case "claimed":
		h := &holder{client: s.client, keys: keys, token: token, serverTime: reply.millis, answered: time.Now()}
		h.claim = idempotent.Claim{Op: op, Attempt: int(reply.attempt), Lease: s.lease, Asked: asked, Holder: h}
		return h, idempotent.Result{}, nil
	case "success":
		left := time.Duration(reply.millis-1) * time.Millisecond
		return nil, idempotent.Result{Value: []byte(reply.value), Replayed: true, Expires: asked.Add(left), TraceID: reply.traceID}, nil
	case "mismatch":
		err = idempotent.ErrMismatch
	case "declined":
		err = idempotent.ErrNotClaimed
	case "unknown":
		err = idempotent.ErrOutcomeUnknown
	default:
		err = idempotent.ErrInFlight
	}
	return nil, idempotent.Result{}, err
}

type claimReply struct {
	outcome string
	attempt int64
	millis  int64 // the server's time for a claim, and the time left for a success
	value   string
	traceID string
}

func readClaimReply(cmd *redis.Cmd) (claimReply, error) {
	fields, err := cmd.Slice()
	if err != nil {
		return claimReply{}, err
	}
	if len(fields) == 5 {
		outcome, ok0 := fields[0].(string)
		attempt, ok1 := fields[1].(int64)
		millis, ok2 := fields[2].(int64)
		value, ok3 := fields[3].(string)
		traceID, ok4 := fields[4].(string)
		if ok0 && ok1 && ok2 && ok3 && ok4 {
			return claimReply{outcome, attempt, millis, value, traceID}, nil
		}
	}
	return claimReply{}, fmt.Errorf("the record is damaged: its reply has %d fields, or one of the wrong type", len(fields))
}

func redisFailed(cause error) error {
	return fmt.Errorf("%w: redis: %w", idempotent.ErrUnavailable, cause)
}
