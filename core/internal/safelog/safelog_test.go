package safelog_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/belay/belay/core/internal/safelog"
	"github.com/belay/belay/core/redact"
)

func withKey(t *testing.T, key string) *redact.Redactor {
	t.Helper()
	r, err := redact.New(redact.WithKeys(key))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// ownLevel answers Enabled itself, and passes on everything else.
type ownLevel struct{ slog.Handler }

func (ownLevel) Enabled(_ context.Context, level slog.Level) bool {
	return [...]bool{true}[level] // It panics at any other level.
}

// ownAttrs filters by level and keeps its attributes to itself.
type ownAttrs struct{ slog.Handler }

func (h ownAttrs) WithAttrs([]slog.Attr) slog.Handler { return h }

func (h ownAttrs) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}

type named struct {
	slog.Handler
	r *redact.Redactor
}

func (h named) Redactor() *redact.Redactor { return h.r }

func TestTheRedactorIsFoundInsideOtherHandlers(t *testing.T) {
	r := withKey(t, "voucher")
	plain := slog.NewJSONHandler(io.Discard, nil)
	redacting := r.Handler(plain)
	for name, h := range map[string]slog.Handler{
		"alone":                   redacting,
		"with fields":             redacting.WithAttrs([]slog.Attr{slog.Int("n", 1)}).WithGroup("g"),
		"second of a fan-out":     slog.NewMultiHandler(plain, redacting),
		"behind a level":          ownLevel{redacting},
		"behind kept attributes":  ownAttrs{redacting},
		"named by its own method": named{plain, r},
	} {
		if got := safelog.Redactor(slog.New(h)); got != r {
			t.Errorf("%s: the service's redactor was not found", name)
		}
	}
}

func TestSeveralRedactorsGiveTheKeysOfAll(t *testing.T) {
	plain := slog.NewJSONHandler(io.Discard, nil)
	var byDefault *redact.Redactor
	log := slog.New(slog.NewMultiHandler(byDefault.Handler(plain), withKey(t, "voucher").Handler(plain), withKey(t, "coupon").Handler(plain)))
	if got := safelog.Redactor(log).String("voucher=a1 coupon=b2"); got != "voucher=[REDACTED] coupon=[REDACTED]" {
		t.Errorf("got %q", got)
	}
}

func TestALoggerWithNoRedactorOfItsOwnFollowsTheDefault(t *testing.T) {
	var out bytes.Buffer
	log := slog.New(slog.NewTextHandler(&out, nil))
	safelog.Logger(log).Error("failed", "error", errors.New("GET /rules?access_token=quince7204Lw"), "voucher", "first")
	redact.SetDefault(withKey(t, "voucher"))
	defer redact.SetDefault(nil)
	safelog.Logger(log).Error("failed", "voucher", "second")
	if got := out.String(); strings.Contains(got, "quince") || !strings.Contains(got, "first") || strings.Contains(got, "second") {
		t.Errorf("got %s", got)
	}
	if safelog.Redactor(log) != nil || safelog.Redactor(nil) != nil {
		t.Error("a plain logger has a redactor of its own")
	}
}
