package redisstore

import (
	"context"
	_ "embed" // for the script
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/belay/belay/core/idempotent"
)

var (
	//go:embed scripts/steps.lua
	stepsSource string
	stepsScript = redis.NewScript(stepsSource)
)

var _ idempotent.StepHolder = (*holder)(nil)

func (h *holder) LoadSteps(ctx context.Context) ([]byte, error) {
	if h.claim.Attempt == 1 {
		return nil, nil
	}
	// A script, unlike a plain read, goes to the primary even if the client prefers replicas.
	journal, err := loadStepsScript.Run(ctx, h.client, h.keys).Text()
	if err != nil && !errors.Is(err, redis.Nil) {
		return nil, redisFailed(err)
	}
	return []byte(journal), nil
}

var loadStepsScript = redis.NewScript(`return redis.call('HGET', KEYS[1], 'steps')`)

func (h *holder) SaveSteps(ctx context.Context, journal []byte, binding bool) error {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	format := "1"
	if binding {
		format = "2" // See claim.lua.
	}
	return h.run(ctx, stepsScript, h.token, format, journal)
}
