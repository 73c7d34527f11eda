package rulestests

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/belay/belay/contrib/redisstore"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/internal/frameworks"
	"github.com/belay/belay/internal/testenv"
)

const day = 24 * time.Hour

func TestARetryGetsItsReplayPastTheLimit(t *testing.T) {
	eachShop(t, func(_ *testing.T, s *shop) {
		limit := ratelimit.Window(100, day)
		l := s.limiter("daily", limit)
		first := s.instance(limitBy(l, costInHeader))
		s.wantStatus(call(first, "POST /pay/1", "a", 60), 201)
		s.wantReplay(call(first, "POST /pay/1", "a", 60), "run 1")
		s.wantStatus(call(first, "POST /pay/1", "b", 60), 429)

		fresh := s.instance(limitBy(s.twin(l, limit), costInHeader))
		s.wantReplay(call(fresh, "POST /pay/1", "a", 60), "run 1")
		s.wantStatus(call(fresh, "POST /pay/1", "b", 40), 201)
		s.wantLeft(l, 0)
		s.wantRuns(2)
	})
}

func TestAnInstanceThatSeesItsGuardNeedsNoEarlierRequest(t *testing.T) {
	eachShop(t, func(_ *testing.T, s *shop) {
		s.opaque = s.opaque && s.framework == "gin" // Only gin shows what lies behind other middleware.
		s.wantStatus(call(s.instance(), "POST /pay/1", "a", 1), 201)
		closed := s.instance(limitBy(s.limiter("closed", ratelimit.Window(0, day))))
		s.wantReplay(call(closed, "POST /pay/1", "a", 1), "run 1")
	})
}

func TestARequestPastItsLimitReachesNoHandler(t *testing.T) {
	eachShop(t, func(_ *testing.T, s *shop) {
		server := s.instance(limitBy(s.limiter("daily", ratelimit.Window(2, day))))
		s.wantStatus(call(server, "POST /pay/1", "a", 1), 201)
		s.wantStatus(call(server, "POST /plain/1", "a", 1), 201)
		for _, line := range []string{"POST /plain/1", "POST /pay/2", "POST /pay/1?again", "PUT /pay/1", "GET /pay/1"} {
			for _, key := range []string{"a", "b", "", "not a key"} {
				s.wantStatus(call(server, line, key, 1), 429)
			}
		}
		s.wantReplay(call(server, "POST /pay/1", "a", 1), "run 1")
		s.wantRuns(2)
	})
}

type countedKeys struct {
	idempotent.Store
	calls atomic.Int64
}

func (c *countedKeys) Do(ctx context.Context, op idempotent.Op, effect func(context.Context) ([]byte, error)) (idempotent.Result, error) {
	c.calls.Add(1)
	op.Flags = 0 // A store is free to ignore them.
	return c.Store.Do(ctx, op, effect)
}

func TestAFloodOfKeysReachesTheStoreAtTheStatedRate(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		keys := &countedKeys{Store: s.keys}
		s.keys = keys
		server := s.instance(limitBy(s.limiter("daily", ratelimit.Window(1, day))))
		s.wantStatus(call(server, "POST /pay/1", "a", 1), 201)
		began := time.Now()
		for i := range 200 {
			s.wantStatus(call(server, "POST /pay/1", fmt.Sprint("flood-", i), 1), 429)
		}
		if got, most := keys.calls.Load()-1, 50+int64(10*time.Since(began).Seconds())+1; got > most {
			t.Errorf("the store was asked %d times, and the most is %d", got, most)
		}
		s.wantRuns(1)
	})
}

func TestARequestThatOneLimiterRefusesSpendsNothing(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		daily, burst := s.limiter("daily", ratelimit.Window(100, day)), s.limiter("burst", ratelimit.Window(2, time.Hour))
		server := s.instance(limitBy(daily), limitBy(burst))
		for range 101 {
			call(server, "POST /plain/1", "", 1)
		}
		s.wantRuns(2)
		s.wantLeft(daily, 98)
		must(t, burst.Reset(t.Context(), anns)) // This stands for the end of its window.
		s.wantStatus(call(server, "POST /plain/1", "", 1), 201)
	})
}

func TestRequestsGetTheChosenPolicyWhileRedisHangs(t *testing.T) {
	t.Parallel()
	direct, _ := testenv.Redis(t)
	addr := testenv.Proxy(t, direct.Options().Addr, func(net.Conn, net.Conn) { <-t.Context().Done() })
	c := redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: -1, PoolSize: 100})
	t.Cleanup(func() { c.Close() })

	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		for choice, want := range map[ratelimit.OnFailure][]int{
			ratelimit.FailClosed: {503, 503},
			ratelimit.FailOpen:   {201, 201},
			ratelimit.FailLocal:  {201, 429},
		} {
			l, err := ratelimit.New("api", perHour(1), ratelimit.WithStore(redisstore.NewCounters(c), choice),
				ratelimit.WithTimeout(10*time.Millisecond), ratelimit.WithLogger(discard))
			must(t, err)
			var logs frameworks.Logs
			s := &shop{t: t, framework: f.Name, opaque: true, keys: idempotent.NewMemoryStore()}
			server := s.instance(frameworks.Logger(logs.Logger()), limitBy(l))

			s.wantStatus(call(server, "POST /pay/1", "a", 1), want[0])
			s.wantStatus(call(server, "POST /pay/1", "b", 1), want[1])
			if choice != ratelimit.FailClosed {
				s.wantReplay(call(server, "POST /pay/1", "a", 1), "run 1")
			}
			for _, record := range logs.Records(t) {
				if record["rate_limit_store"] != "failed" {
					t.Errorf("the access record does not show the outage: %v", record)
				}
			}
		}
	})
}

func TestTheLogInRecipe(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		logins, api := s.limiter("logins", ratelimit.Lockout(3, time.Hour)), s.limiter("api", ratelimit.Window(100, day))
		s.handle = func(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
			if r.Header.Get("Password") != "right" {
				w.WriteHeader(http.StatusUnauthorized)
				return nil
			}
			return web.ResetLimit(ctx, logins)
		}
		byUser := web.WithLimitPerKey(func(r *http.Request) (string, error) { return r.Header.Get("User"), nil })
		server := s.instance(limitBy(api), limitBy(logins, byUser))
		logIn := func(user, password string, status int) {
			t.Helper()
			s.wantStatus(call(server, "POST /plain/login", "", 1, "User", user, "Password", password), status)
		}
		for range 3 {
			logIn("eve", "wrong", 401)
			logIn("bob", "wrong", 401)
			logIn("bob", "right", 200)
			logIn("bob", "right", 200)
		}
		logIn("eve", "right", 429)
		s.wantLeft(api, 100-12)
	})
}

// ledgerHandler does what the header Do says, and adds up the cost of what it served.
type ledgerHandler struct {
	amount, count atomic.Int64
}

func (h *ledgerHandler) serve(ctx context.Context, w http.ResponseWriter, r *http.Request, money *ratelimit.Limiter) error {
	cost, err := strconv.ParseInt(r.Header.Get("Cost"), 10, 64)
	if err != nil {
		return err
	}
	switch r.Header.Get("Do") {
	case "fail":
		return errDeclined
	case "reject":
		w.WriteHeader(http.StatusPaymentRequired)
		return nil
	case "refund":
		w.WriteHeader(http.StatusCreated)
		return web.RefundLimits(ctx)
	case "settle":
		cost /= 2
		err = web.SettleLimit(ctx, money, cost)
	}
	h.amount.Add(cost)
	h.count.Add(1)
	w.WriteHeader(http.StatusCreated)
	return err
}

func TestWhatIsSpentIsTheCostOfWhatWasServed(t *testing.T) {
	seed := uint64(0)
	eachShop(t, func(t *testing.T, s *shop) {
		seed++
		rng := rand.New(rand.NewPCG(seed, 16)) //nolint:gosec // Seeded on purpose.
		const maxAmount, maxCount = 300, 40
		moneyLimit, countLimit := slowLimits(maxAmount)[seed%3], slowLimits(maxCount)[seed/3%3]
		money, count := s.limiter("money", moneyLimit), s.limiter("count", countLimit)
		var served ledgerHandler
		moneys := [2]*ratelimit.Limiter{money, s.twin(money, moneyLimit)}
		s.handle = func(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
			return served.serve(ctx, w, r, moneys[len(r.Header.Get("Second"))])
		}
		var servers [2]http.Handler
		for i, count := range []*ratelimit.Limiter{count, s.twin(count, countLimit)} {
			gates := [2]frameworks.Middleware{limitBy(moneys[i], costInHeader, web.WithRefundOnFailure()), limitBy(count, web.WithRefundOnFailure())}
			servers[i] = s.instance(gates[seed%2], gates[1-seed%2])
		}

		type payment struct {
			line, key string
			cost      int64
			completed atomic.Bool
		}
		var payments []*payment
		var replays, refusals atomic.Int64
		for round := range 40 {
			var clients sync.WaitGroup
			for i := range 4 {
				if len(payments) == 0 || rng.IntN(3) > 0 {
					line := []string{"POST /pay/1", "POST /pay/2", "POST /plain/1"}[rng.IntN(3)]
					payments = append(payments, &payment{line: line, key: fmt.Sprint(round, "-", i), cost: 1 + rng.Int64N(20)})
				}
				p, instance := payments[len(payments)-1], rng.IntN(2)
				if rng.IntN(3) == 0 {
					p = payments[rng.IntN(len(payments))]
				}
				do := []string{"", "", "", "settle", "refund", "fail", "reject"}[rng.IntN(7)]
				clients.Go(func() {
					wasCompleted := p.completed.Load()
					w := call(servers[instance], p.line, p.key, p.cost, "Do", do, "Second", "x"[:instance])
					lookUpWasThrottled := w.Code == 429 && w.Header().Get("Retry-After") == "1"
					switch {
					case isReplay(w):
						replays.Add(1)
					case wasCompleted && !lookUpWasThrottled:
						t.Errorf("seed %d: the retry of %s got %d %s", seed, p.key, w.Code, w.Body)
					case w.Code == 429:
						refusals.Add(1)
					case w.Code == 201 && p.line != "POST /plain/1":
						p.completed.Store(true)
					}
				})
			}
			clients.Wait()
			s.wantLeft(money, maxAmount-served.amount.Load())
			s.wantLeft(count, maxCount-served.count.Load())
			if t.Failed() {
				t.Fatalf("seed %d, round %d", seed, round)
			}
		}
		if replays.Load() == 0 || refusals.Load() == 0 {
			t.Errorf("seed %d has %d replays and %d refusals", seed, replays.Load(), refusals.Load())
		}
	})
}
