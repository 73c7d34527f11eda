package zapredact_test

import (
	"encoding/json"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/slogtest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest"
	"go.uber.org/zap/zaptest/observer"

	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/zapredact"
)

func TestSlogFollowsSlogsRules(t *testing.T) {
	var out zaptest.Buffer
	config := zapcore.EncoderConfig{
		MessageKey: slog.MessageKey, LevelKey: slog.LevelKey, TimeKey: slog.TimeKey, CallerKey: slog.SourceKey,
		EncodeLevel: zapcore.CapitalLevelEncoder, EncodeTime: zapcore.RFC3339TimeEncoder, EncodeCaller: zapcore.ShortCallerEncoder,
	}
	slogtest.Run(t, func(*testing.T) slog.Handler {
		out.Reset()
		return zapredact.Slog(zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(config), &out, zap.InfoLevel), zap.AddCaller())).Handler()
	}, func(t *testing.T) (record map[string]any) {
		if err := json.Unmarshal(out.Bytes(), &record); err != nil {
			t.Fatal(err)
		}
		return record
	})
}

func TestASamplerDropsNoRecordOfSlog(t *testing.T) {
	all, allLogs := observer.New(zap.InfoLevel)
	errorsOnly, errorLogs := observer.New(zap.ErrorLevel)
	sampled := zapcore.NewTee(zapcore.NewSamplerWithOptions(all, time.Hour, 100, 100), errorsOnly)
	own := zap.New(zapredact.NewCore(sampled, nil), zap.AddCaller(), zap.AddStacktrace(zap.InfoLevel))
	log, start := zapredact.Slog(own).With("n", 1), time.Now()
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() {
			for range 250 {
				log.Info("request")
			}
		})
	}
	senders.Wait()
	if allLogs.Len() != 1000 || errorLogs.Len() != 0 {
		t.Fatalf("%d records, and %d in the branch for errors", allLogs.Len(), errorLogs.Len())
	}
	first := allLogs.TakeAll()[0]
	if first.Time.Sub(start) > time.Hour || first.Stack != "" || !strings.HasSuffix(first.Caller.File, "slog_test.go") {
		t.Errorf("got %+v", first.Entry)
	}
	for range 1000 {
		own.Info("request")
	}
	if allLogs.Len() != 109 {
		t.Errorf("the sampler kept %d of the logger's own records", allLogs.Len())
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
	r := withVoucher(t)
	var out zaptest.Buffer
	plain := zapcore.NewCore(encoder(), &out, zap.InfoLevel)
	for name, redacting := range map[string]zapcore.Core{
		"encoder": zapcore.NewCore(zapredact.NewEncoder(encoder(), r), &out, zap.InfoLevel),
		"core":    zapredact.NewCore(plain, r),
	} {
		out.Reset()
		zapredact.Slog(zap.New(zapcore.NewTee(plain, redacting))).Info("m", "voucher", secret)
		if strings.Count(out.String(), mask) != 2 {
			t.Errorf("%s: got %s", name, &out)
		}
	}
}

func TestSetDefaultReachesEarlierLoggers(t *testing.T) {
	var out zaptest.Buffer
	ctx := redact.ContextWithSecrets(t.Context(), "quince7204Lw")
	var loggers []*zap.Logger
	for _, core := range []zapcore.Core{
		zapcore.NewCore(zapredact.NewEncoder(encoder(), nil), &out, zap.InfoLevel),
		zapredact.NewCore(zapcore.NewCore(encoder(), &out, zap.InfoLevel), nil),
	} {
		loggers = append(loggers, zap.New(core).With(zapredact.Context(ctx), zap.String("voucher", "a"), zap.Namespace("g")))
	}
	redact.SetDefault(withVoucher(t))
	defer redact.SetDefault(nil)
	for _, log := range loggers {
		out.Reset()
		log.Info("quince7204Lw", zap.String("voucher", "b"))
		log.With(zap.String("voucher", "c")).Info("quince7204Lw")
		want := `{"msg":"[REDACTED]","voucher":"[REDACTED]","g":{"voucher":"[REDACTED]"}}` + "\n"
		if out.String() != want+want {
			t.Errorf("got %s", &out)
		}
	}
}

func TestPanicRaisesTheMaskedMessage(t *testing.T) {
	ctx := redact.ContextWithSecrets(t.Context(), "quince7204Lw")
	for name, level := range map[string]zapcore.Level{"written": zap.InfoLevel, "not written": zap.FatalLevel} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if got := recover(); got != "postgres://app:[REDACTED]@db [REDACTED]" {
					t.Errorf("got %v", got)
				}
			}()
			core, _ := observer.New(level)
			zap.New(zapredact.NewCore(core, nil)).Panic("postgres://app:"+secret+"@db quince7204Lw", zapredact.Context(ctx))
		})
	}
}

func TestSyncReachesTheBufferUnderAWriter(t *testing.T) {
	var out zaptest.Buffer
	buffered := &zapcore.BufferedWriteSyncer{WS: &out}
	defer buffered.Stop() //nolint:errcheck // The test has ended.
	log := zap.New(zapcore.NewCore(encoder(), zapcore.AddSync(redact.NewWriter(buffered, nil)), zap.InfoLevel))
	log.Info("token=" + secret)
	if err := log.Sync(); err != nil || out.Stripped() != `{"msg":"token=[REDACTED]"}` {
		t.Errorf("got %q, %v", &out, err)
	}
}
