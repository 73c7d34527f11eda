package web_test

import (
	"fmt"
	"hash"
	"hash/crc32"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
)

func newLimiter(t *testing.T) *ratelimit.Limiter {
	l, err := ratelimit.New("api", ratelimit.Window(1, time.Hour))
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestABadOptionPanicsAtOnceAndByName(t *testing.T) {
	logger := func(opts ...web.LoggerOption) { web.NewAccessLog(nil, opts...) }
	limit := func(opts ...web.RateLimitOption) { web.NewRateGate(newLimiter(t), opts...) }
	check := func(opts ...web.RulesOption) { web.NewRuleGate(rules.NewEngine(rules.Static{}), opts...) }
	once := func(opts ...web.IdempotentOption) { web.NewIdempotency(idempotent.NewMemoryStore(), opts...) }
	realIP := web.WithClientIPHeader("X-Real-IP")

	for _, c := range []struct {
		name      string
		construct func()
	}{
		{"WithTrustedProxies", func() { logger(web.WithTrustedProxies(netip.Prefix{})) }},
		{"WithProxyHops", func() { logger(web.WithProxyHops(0)) }},
		{"WithProxyHops", func() { logger(web.WithProxyHops(2), realIP) }},
		{"WithClientIPHeader", func() { logger(web.WithClientIPHeader("")) }},
		{"WithClientIPHeader", func() { logger(realIP) }},
		{"WithClientIPHeader", func() { limit(realIP) }},
		{"WithClientIPHeader", func() { check(realIP) }},
		{"WithClientIPHeader", func() { once(realIP) }},
		{"WithBodies", func() { logger(web.WithBodies(0)) }},

		{"Rules", func() { web.NewRuleGate(nil) }},
		{"WithDefaultTenant", func() { check(web.WithDefaultTenant("")) }},
		{"WithLocation", func() { check(web.WithLocation(nil)) }},
		{"WithBankCard", func() { check(web.WithBankCard(nil)) }},

		{"RateLimit", func() { web.NewRateGate(nil) }},
		{"WithCost", func() { limit(web.WithCost(nil)) }},
		{"WithLimitPerKey", func() { limit(web.WithLimitPerKey(nil)) }},
		{"WithLimitPerTenant", func() { limit(web.WithLimitPerIP(), web.WithLimitPerTenant()) }},

		{"Idempotent", func() { web.NewIdempotency(nil) }},
		{"WithService", func() { once(web.WithService(strings.Repeat("s", 65))) }},
		{"WithIdempotentMethods", func() { once(web.WithIdempotentMethods()) }},
		{"WithKeyFromHeader", func() { once(web.WithKeyFromHeader("")) }},
		{"WithKeyFromField", func() { once(web.WithKeyFromField("")) }},
		{"WithKeyFromFingerprint", func() { once(web.WithIgnoredBody(), web.WithKeyFromFingerprint(time.Second)) }},
		{"WithKeyFromFunc", func() { once(web.WithKeyFromFunc(nil)) }},
		{"WithKeyScope", func() { once(web.WithKeyScope(nil)) }},
		{"WithIgnoredFields", func() { once(web.WithIgnoredFields("a", "")) }},
		{"WithFingerprintHash", func() { once(web.WithFingerprintHash(func() hash.Hash { return crc32.NewIEEE() })) }},
		{"WithKeyTTL", func() { once(web.WithKeyTTL(1 << 62)) }},
		{"WithInFlightWait", func() { once(web.WithInFlightWait(-1)) }},
		{"WithKeptStatuses", func() { once(web.WithKeptStatuses(nil)) }},
		{"WithHandlerTimeout", func() { once(web.WithHandlerTimeout(0)) }},
		{"WithMaxRequestBytes", func() { once(web.WithMaxRequestBytes(0)) }},
		{"WithMaxResponseBytes", func() { once(web.WithMaxResponseBytes(3<<20 + 1)) }},
		{"WithEncryption", func() { once(web.WithEncryption(web.EncryptionKey{ID: "1", Secret: redact.NewSecret("short")})) }},
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.HasPrefix(got, "web: "+c.name+": ") {
					t.Errorf("want a panic that names %s, got %s", c.name, got)
				}
			}()
			c.construct()
		}()
	}
}
