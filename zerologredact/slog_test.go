//go:build !binary_log

package zerologredact_test

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/slogtest"

	"github.com/rs/zerolog"

	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/zerologredact"
)

func TestSlogFollowsSlogsRules(t *testing.T) {
	var out bytes.Buffer
	slogtest.Run(t, func(t *testing.T) slog.Handler {
		out.Reset()
		log := zerolog.New(&out)
		if !strings.HasSuffix(t.Name(), "zero-time") { // The time is the logger's to add.
			log = log.With().Timestamp().Logger()
		}
		return zerologredact.Slog(log).Handler()
	}, func(t *testing.T) (record map[string]any) {
		if err := json.Unmarshal(out.Bytes(), &record); err != nil {
			t.Fatal(err)
		}
		record[slog.MessageKey] = record[zerolog.MessageFieldName]
		return record
	})
}

func TestASamplerDropsNoRecordOfSlog(t *testing.T) {
	var out bytes.Buffer
	log := zerologredact.Slog(zerolog.New(&out).Level(zerolog.InfoLevel).Sample(&zerolog.BasicSampler{N: 10}))
	for range 1000 {
		log.Debug("dropped")
		log.Info("request", "token", "k9")
	}
	if want := strings.Repeat(`{"level":"info","token":"[REDACTED]","message":"request"}`+"\n", 1000); out.String() != want {
		t.Errorf("got %d records: %.200s", strings.Count(out.String(), "\n"), &out)
	}
}

func withVoucher(t *testing.T) *redact.Redactor {
	t.Helper()
	r, err := redact.New(redact.WithKeys("voucher"))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestSlogUsesTheLoggersRedactor(t *testing.T) {
	var plain bytes.Buffer
	w := zerolog.MultiLevelWriter(&plain, zerolog.SyncWriter(zerologredact.NewWriter(io.Discard, withVoucher(t))))
	zerologredact.Slog(zerolog.New(w)).Info("m", "voucher", "k9")
	if !strings.Contains(plain.String(), `"voucher":"[REDACTED]"`) {
		t.Errorf("got %s", &plain)
	}
}

func TestSetDefaultReachesEarlierLoggers(t *testing.T) {
	var out bytes.Buffer
	log := zerolog.New(zerologredact.NewWriter(&out, nil)).With().Str("voucher", "k9").Logger()
	redact.SetDefault(withVoucher(t))
	defer redact.SetDefault(nil)
	log.Log().Send()
	if out.String() != `{"voucher":"[REDACTED]"}`+"\n" {
		t.Errorf("got %s", &out)
	}
}

func ExampleSlog() {
	logger := zerologredact.Slog(zerolog.New(os.Stdout)) // Give this to the Logger middleware.
	logger.Info("request", "query", "token=k9Zq2x")
	// Output: {"level":"info","query":"token=[REDACTED]","message":"request"}
}
