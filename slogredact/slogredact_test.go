package slogredact_test

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"testing"
	"testing/slogtest"

	"github.com/belay/belay/slogredact"
)

// The handlers' code is in package redact, and so are the tests of what they mask.

func TestBothHandlersFollowSlogsRules(t *testing.T) {
	var out bytes.Buffer
	for name, h := range map[string]slog.Handler{
		"NewHandler":     slogredact.NewHandler(slog.NewJSONHandler(&out, nil), nil),
		"NewJSONHandler": slogredact.NewJSONHandler(&out, nil, nil),
	} {
		t.Run(name, func(t *testing.T) {
			slogtest.Run(t, func(*testing.T) slog.Handler {
				out.Reset()
				return h
			}, func(t *testing.T) (record map[string]any) {
				if err := json.Unmarshal(out.Bytes(), &record); err != nil {
					t.Fatal(err)
				}
				return record
			})
		})
	}
}
