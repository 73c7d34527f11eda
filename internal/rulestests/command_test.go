package rulestests

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/internal/testenv"
)

func TestTheLimitsCommandFindsTheMiddlewaresCounters(t *testing.T) {
	t.Parallel()
	c, prefix := testenv.Redis(t)
	program := filepath.Join(t.TempDir(), "belay.exe")
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "../../cmd/belay").CombinedOutput() //nolint:gosec // The path is the test's own.
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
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
