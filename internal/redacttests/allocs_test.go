//go:build !race

package redacttests

import (
	"log/slog"
	"testing"

	"github.com/belay/belay/internal/record"
	"github.com/belay/belay/slogredact"
	"github.com/belay/belay/zapredact"
	"github.com/belay/belay/zerologredact"
)

func TestACleanRecordAddsNoAllocation(t *testing.T) {
	r, handler, core := record.Clean, slog.NewJSONHandler(record.Discard, nil), record.ZapCore(record.ZapEncoder())
	for name, pair := range map[string][2]func(){
		"slog JSON":   {r.Slog(handler), r.Slog(slogredact.NewJSONHandler(record.Discard, nil, nil))},
		"slog":        {r.Slog(handler), r.Slog(slogredact.NewHandler(handler, nil))},
		"zap encoder": {r.Zap(core), r.Zap(record.ZapCore(zapredact.NewEncoder(record.ZapEncoder(), nil)))},
		"zap core":    {r.Zap(core), r.Zap(zapredact.NewCore(core, nil))},
		"zerolog":     {r.Zerolog(record.Discard), r.Zerolog(zerologredact.NewWriter(record.Discard, nil))},
	} {
		if bare, wrapped := testing.AllocsPerRun(100, pair[0]), testing.AllocsPerRun(100, pair[1]); wrapped > bare {
			t.Errorf("%s: %v allocations, and %v without the adapter", name, wrapped, bare)
		}
	}
}

func TestACleanValueAddsNoAllocation(t *testing.T) {
	ctx, handler, core := t.Context(), slog.NewJSONHandler(record.Discard, nil), record.ZapCore(record.ZapEncoder())
	for _, e := range record.Mix[:len(record.Mix)-1] {
		for name, pair := range map[string][2]func(){
			"slog JSON":   {e.Slog(ctx, handler), e.Slog(ctx, slogredact.NewJSONHandler(record.Discard, nil, nil))},
			"slog":        {e.Slog(ctx, handler), e.Slog(ctx, slogredact.NewHandler(handler, nil))},
			"zap encoder": {e.Zap(core), e.Zap(record.ZapCore(zapredact.NewEncoder(record.ZapEncoder(), nil)))},
			"zap core":    {e.Zap(core), e.Zap(zapredact.NewCore(core, nil))},
			"zerolog":     {e.Zerolog(record.Discard), e.Zerolog(zerologredact.NewWriter(record.Discard, nil))},
		} {
			if bare, wrapped := testing.AllocsPerRun(100, pair[0]), testing.AllocsPerRun(100, pair[1]); wrapped > bare {
				t.Errorf("%s, %s: %v allocations, and %v without the adapter", name, e.Name, wrapped, bare)
			}
		}
	}
}
