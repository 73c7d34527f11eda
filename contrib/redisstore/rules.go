package redisstore

import (
	"context"
	"crypto/rand"
	_ "embed" // for the scripts
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/belay/belay/core/rules"
)

var (
	//go:embed scripts/rules_get.lua
	rulesGetSource string
	//go:embed scripts/rules_put.lua
	rulesPutSource string

	rulesGetScript = redis.NewScript(rulesGetSource)
	rulesPutScript = redis.NewScript(rulesPutSource)
)

// versionLife is how long a load may take and still be cached.
const versionLife = time.Minute

// RuleCache is a [rules.Cache] that engines share through Redis. When one of them
// invalidates a tenant, the others drop its rules within about a fifth of a second.
//
// Redis gets the rules as the store has them, so hash card numbers; see [rules.CardKey].
// Engines on different stores need different prefixes.
type RuleCache struct {
	client redis.UniversalClient
	prefix string
	feed   *ruleFeed
}

var (
	_ rules.Cache    = (*RuleCache)(nil)
	_ rules.Notifier = (*RuleCache)(nil)
)

// NewRuleCache returns a cache that uses c. From when it is given to an engine until
// Close, it asks Redis for changes five times a second. Of the options, only
// [WithPrefix] applies.
func NewRuleCache(c redis.UniversalClient, opts ...Option) *RuleCache {
	if c == nil {
		panic("redisstore: NewRuleCache: the client is nil")
	}
	prefix := newConfig(opts).prefix
	return &RuleCache{c, prefix + "rules:1:", &ruleFeed{client: c, key: prefix + "rules:changes"}}
}

// Get implements [rules.Cache].
func (c *RuleCache) Get(ctx context.Context, tenant string) (_ *rules.RuleSet, version string, err error) {
	reply, err := rulesGetScript.Run(ctx, c.client, []string{c.prefix + tenant}, rand.Text(), versionLife.Milliseconds()).StringSlice()
	switch {
	case err != nil:
		return nil, "", fmt.Errorf("redisstore: getting rules: %w", err)
	case reply[1] == "":
		return nil, reply[0], nil
	}
	set, err := rules.Unmarshal([]byte(reply[1]))
	if err != nil {
		return nil, "", fmt.Errorf("redisstore: %w", err)
	}
	return &set, reply[0], nil
}

// Put implements [rules.Cache].
func (c *RuleCache) Put(ctx context.Context, tenant, version string, set rules.RuleSet, ttl time.Duration) error {
	err := rulesPutScript.Run(ctx, c.client, []string{c.prefix + tenant}, version, rules.Marshal(set), millisUp(ttl)).Err()
	if err != nil {
		return fmt.Errorf("redisstore: putting rules: %w", err)
	}
	return nil
}

// Invalidate implements [rules.Cache], and tells every engine. A program that only
// saves rules, and has no engine, can call it itself.
func (c *RuleCache) Invalidate(ctx context.Context, tenant string) error {
	// The entry goes first, or an engine that had been told could load it again.
	err := c.client.Del(ctx, c.prefix+tenant).Err()
	if err == nil {
		_, err = c.feed.add(ctx, "tenant", tenant)
	}
	if err != nil {
		return fmt.Errorf("redisstore: invalidating rules: %w", err)
	}
	return nil
}

// Notify implements [rules.Notifier].
func (c *RuleCache) Notify(changed func(tenants ...string)) { c.feed.subscribe(changed) }

// Close stops asking for changes. It does not close the client.
func (c *RuleCache) Close() error {
	c.feed.close()
	return nil
}
