package rulestests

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

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/examples/payments/service"
	"github.com/belay/belay/internal/paymentstests"
	"github.com/belay/belay/internal/testenv"
)

func TestTheCommand(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "belay.exe")
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "../../cmd/belay").CombinedOutput() //nolint:gosec // The path is the test's own.
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Run("limits finds the middleware's counters", func(t *testing.T) { testLimitsCommand(t, program) })
	t.Run("rules replay finds no difference in the example's log", func(t *testing.T) { testReplayOfTheExample(t, program) })
}

func testReplayOfTheExample(t *testing.T, program string) {
	log, err := os.Create(filepath.Join(t.TempDir(), "access.log"))
	must(t, err)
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

	s := &shop{t: t, keys: idempotent.NewMemoryStore(), counters: []ratelimit.Option{inRedis(c, prefix)}}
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
		server := s.instance(limitBy(s.limiter("api", test.limit), append(test.opts, costInHeader)...))
		s.wantStatus(call(server, "POST /plain/1", "", 7), 201)
		belay("show api "+test.flag, 0, "api ("+test.algorithm+"): 7 spent, all back in ")
		s.wantStatus(call(server, "POST /plain/1", "", 7), 429)
		belay("reset api "+test.flag, 0, "7 spent, now reset")
		belay("show api "+test.flag, 1, "no such counter")
	}
	belay("show api", 2, "give one of")
	belay("show api --key k --redis redis://app:quince#1@cache", 2, "is not a URL")
}
