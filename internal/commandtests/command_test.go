package commandtests

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/contrib/redisstore"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/examples/payments/service"
	"github.com/belay/belay/internal/paymentstests"
	"github.com/belay/belay/internal/testenv"
	"github.com/belay/belay/nethttpmw"
)

func TestTheCommand(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "belay.exe")
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "../../cmd/belay").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Run("limits finds the middleware's counters", func(t *testing.T) { testLimitsCommand(t, program) })
	t.Run("rules replay finds no difference in the example's log", func(t *testing.T) { testReplayOfTheExample(t, program) })
}

func testReplayOfTheExample(t *testing.T, program string) {
	log, err := os.Create(filepath.Join(t.TempDir(), "access.log"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { log.Close() })
	example := paymentstests.Start(t, service.Config{Processor: new(service.Sandbox), Log: slog.NewJSONHandler(log, nil)})
	for i, c := range []struct {
		apiKey, peer, card string
		status             int
	}{
		{service.AnnKey, "192.0.2.1:1", "4242424242424242", 200},
		{service.AnnKey, "203.0.113.9:1", "4242424242424242", 403},
		{service.BobKey, "192.0.2.1:1", "4000000000009979", 403},
		{service.MalloryKey, "192.0.2.1:1", "4242424242424242", 403},
		{"nobody", "192.0.2.1:1", "4242424242424242", 401},
	} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/v1/charges", strings.NewReader("amount=1250&currency=eur&source="+c.card))
		r.RemoteAddr = c.peer
		r.Header = http.Header{"Authorization": {"Bearer " + c.apiKey}, "Idempotency-Key": {strconv.Itoa(i)}, "Content-Type": {"application/x-www-form-urlencoded"}}
		example.ServeHTTP(w, r)
		if w.Code != c.status {
			t.Errorf("%+v: got %d %s", c, w.Code, w.Body)
		}
	}
	out, err := exec.CommandContext(t.Context(), program, "rules", "replay", "../../examples/payments/rules.yaml", log.Name()).CombinedOutput() //nolint:gosec // The test built the program.
	if err != nil || !strings.HasPrefix(string(out), "Replayed 4 requests: no difference.") {
		t.Errorf("got %v:\n%s", err, out)
	}
}

func annGets(t *testing.T, server http.Handler, status int) {
	t.Helper()
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/pay", nil)
	server.ServeHTTP(w, nethttpmw.SetCaller(r, web.Caller{Tenant: "acme", Account: "ann"}))
	if w.Code != status {
		t.Errorf("got %d %s, want %d", w.Code, w.Body, status)
	}
}

func testLimitsCommand(t *testing.T, program string) {
	c, prefix := testenv.Redis(t)
	belay := func(args string, status int, want string) {
		t.Helper()
		server := []string{"limits", "--redis", c.Options().Addr, "--redis-prefix", prefix, "--tenant", "acme"}
		cmd := exec.CommandContext(t.Context(), program, append(server, strings.Fields(args)...)...) //nolint:gosec // The test built the program.
		out, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != status || !strings.Contains(string(out), want) || strings.Contains(string(out), "quince") {
			t.Errorf("%s: got %v and %s, want %d and %s", args, cmd.ProcessState, out, status, want)
		}
	}

	const day = 24 * time.Hour
	inRedis := ratelimit.WithStore(redisstore.NewCounters(c, redisstore.WithPrefix(prefix)), ratelimit.FailClosed)
	costsSeven := web.WithCost(func(*http.Request) (int64, error) { return 7, nil })
	byKey := web.WithLimitPerKey(func(*http.Request) (string, error) { return "k", nil })
	for _, test := range []struct {
		flag, algorithm string
		limit           ratelimit.Limit
		opts            []web.RateLimitOption
	}{
		{"--account ann", "window", ratelimit.Window(9, day), nil},
		{"--name account:ann", "smooth", ratelimit.Smooth(1, day, 9), nil},
		{"--key k", "lockout", ratelimit.Lockout(9, day), []web.RateLimitOption{byKey}},
		{"--ip 192.0.2.1", "window", ratelimit.Window(9, day), []web.RateLimitOption{web.WithLimitPerIP()}},
		{"--per-tenant", "smooth", ratelimit.Smooth(1, day, 9), []web.RateLimitOption{web.WithLimitPerTenant()}},
	} {
		l, err := ratelimit.New("api", test.limit, inRedis, ratelimit.WithTimeout(time.Minute))
		if err != nil {
			t.Fatal(err)
		}
		server := nethttpmw.RateLimit(l, append(test.opts, costsSeven)...)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		annGets(t, server, http.StatusOK)
		belay("show api "+test.flag, 0, "api ("+test.algorithm+"): 7 spent, all back in ")
		annGets(t, server, http.StatusTooManyRequests)
		belay("reset api "+test.flag, 0, "7 spent, now reset")
		belay("show api "+test.flag, 1, "no such counter")
	}
	belay("show api", 2, "give one of")
	belay("show api --key k --redis redis://app:quince#1@cache", 2, "is not a URL")
}
