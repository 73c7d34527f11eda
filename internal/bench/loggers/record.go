package main

import (
	"log/slog"
	"slices"
	"strings"

	"github.com/m-mizutani/masq"

	"github.com/belay/belay/internal/bench"
	"github.com/belay/belay/internal/record"
	"github.com/belay/belay/slogredact"
	"github.com/belay/belay/zapredact"
	"github.com/belay/belay/zerologredact"
)

var keyList = strings.Fields(`password passwd pwd secret token api_key authorization cookie private_key
	credentials session_id card_number cvv`)

func replaceAttr(_ []string, a slog.Attr) slog.Attr {
	if slices.Contains(keyList, strings.ToLower(a.Key)) {
		return slog.String(a.Key, "[REDACTED]")
	}
	return a
}

func keyListHandler() slog.Handler {
	return slog.NewJSONHandler(record.Discard, &slog.HandlerOptions{ReplaceAttr: replaceAttr})
}

// masqHandler masks the same keys, and the one Go field name that the mix needs.
func masqHandler() slog.Handler {
	fields := []masq.Option{masq.WithFieldName("Password")}
	for _, key := range keyList {
		fields = append(fields, masq.WithFieldName(key))
	}
	return slog.NewJSONHandler(record.Discard, &slog.HandlerOptions{ReplaceAttr: masq.New(fields...)})
}

func recordTables(kind string, r record.Request) []bench.Table {
	return []bench.Table{
		{Title: "slog, " + kind + " record", Entries: func() []bench.Entry {
			bare := slog.NewJSONHandler(record.Discard, nil)
			return []bench.Entry{
				{Name: "bare JSON handler", Run: r.Slog(bare)},
				{Name: "slogredact.NewJSONHandler", Run: r.Slog(slogredact.NewJSONHandler(record.Discard, nil, nil))},
				{Name: "slogredact.NewHandler", Run: r.Slog(slogredact.NewHandler(bare, nil))},
				{Name: "ReplaceAttr key list", Run: r.Slog(keyListHandler())},
				{Name: "masq v0.2.1, key list", Run: r.Slog(masqHandler())},
			}
		}},
		{Title: "zap, " + kind + " record", Entries: func() []bench.Entry {
			return []bench.Entry{
				{Name: "bare JSON encoder", Run: r.Zap(record.ZapCore(record.ZapEncoder()))},
				{Name: "zapredact.NewEncoder", Run: r.Zap(record.ZapCore(zapredact.NewEncoder(record.ZapEncoder(), nil)))},
				{Name: "zapredact.NewCore", Run: r.Zap(zapredact.NewCore(record.ZapCore(record.ZapEncoder()), nil))},
			}
		}},
		{Title: "zerolog, " + kind + " record", Entries: func() []bench.Entry {
			return []bench.Entry{
				{Name: "bare", Run: r.Zerolog(record.Discard)},
				{Name: "zerologredact", Run: r.Zerolog(zerologredact.NewWriter(record.Discard, nil))},
			}
		}},
	}
}
