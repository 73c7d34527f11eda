package zapredact_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest"
	"go.uber.org/zap/zaptest/observer"

	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/zapredact"
)

const secret, mask = "k9Zq2xW7", "[REDACTED]"

func encoder() zapcore.Encoder {
	return zapcore.NewJSONEncoder(zapcore.EncoderConfig{MessageKey: "msg"})
}

// outputs logs the fields in each way that the package offers.
func outputs(fields ...zap.Field) map[string]string {
	got := map[string]string{}
	for name, newCore := range map[string]func(zapcore.WriteSyncer) zapcore.Core{
		"encoder": func(w zapcore.WriteSyncer) zapcore.Core {
			return zapcore.NewCore(zapredact.NewEncoder(encoder(), nil), w, zap.InfoLevel)
		},
		"core": func(w zapcore.WriteSyncer) zapcore.Core {
			return zapredact.NewCore(zapcore.NewCore(encoder(), w, zap.InfoLevel), nil)
		},
	} {
		for bound := range len(fields) + 1 {
			var out zaptest.Buffer
			zap.New(newCore(&out)).With(fields[:bound]...).Info("m", fields[bound:]...)
			got[fmt.Sprintf("%s with %d bound", name, bound)] = out.String()
		}
	}
	return got
}

func bare(fields ...zap.Field) string {
	var out zaptest.Buffer
	zap.New(zapcore.NewCore(encoder(), &out, zap.InfoLevel)).Info("m", fields...)
	return out.String()
}

type verbose struct{ detail string }

func (verbose) Error() string                { return "failed" }
func (v verbose) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, "failed: "+v.detail) }

type group []error

func (group) Error() string     { return "several" }
func (g group) Errors() []error { return g }

// everyType returns fields that hold s as a secret, among others of every type.
func everyType(s string) []zap.Field {
	pair := "token=" + s
	list := zapcore.ArrayMarshalerFunc(func(e zapcore.ArrayEncoder) error {
		e.AppendBool(true)
		e.AppendInt8(-1)
		e.AppendUint64(1 << 63)
		e.AppendFloat32(0.1)
		e.AppendFloat64(0.1)
		e.AppendComplex64(1i)
		e.AppendComplex128(1i)
		e.AppendDuration(time.Second)
		e.AppendTime(time.Unix(7, 0))
		e.AppendByteString([]byte(pair))
		return errors.Join(e.AppendReflected(map[string]string{"pin": s}), e.AppendObject(zap.DictObject(zap.String("pin", s))))
	})
	return []zap.Field{
		zap.String("password", s), zap.ByteString("text", []byte(pair)), zap.Binary("binary", []byte(pair)), zap.Strings("strings", []string{"a", pair}),
		zap.Array("list", list), zap.Dict("dict", zap.Int("n", 1), zap.Dict("inner", zap.String("cvv", s))), zap.Inline(zap.DictObject(zap.String("otp", s))),
		zap.Error(verbose{pair}), zap.NamedError("group", group{errors.New(pair)}), zap.Errors("errors", []error{errors.New(pair)}),
		zap.Object("failing", zapcore.ObjectMarshalerFunc(func(zapcore.ObjectEncoder) error { return errors.New(pair) })),
		zap.Uintptr("address", 7), zap.Time("at", time.Unix(7, 0)), zap.Skip(), zap.Stringer("nil", (*time.Location)(nil)),
		zap.Namespace("db"), zap.String("host", "a"), zap.Namespace("credentials"), zap.String("id", s),
	}
}

func TestOnlyTheSecretChanges(t *testing.T) {
	fields := everyType(secret)
	before := bare(fields...)
	for how, got := range outputs(fields...) {
		if want := bare(everyType(mask)...); got != want {
			t.Fatalf("%s:\n got %swant %s", how, got, want)
		}
	}
	if bare(fields...) != before {
		t.Error("the caller's fields were changed")
	}
}

type endless struct{}

func (endless) MarshalLogObject(e zapcore.ObjectEncoder) error {
	return e.AddObject("again", endless{})
}

func TestUnreadableMarshalersAreMasked(t *testing.T) {
	panics := zapcore.ObjectMarshalerFunc(func(zapcore.ObjectEncoder) error { panic(secret) })
	for how, got := range outputs(zap.Object("a", panics), zap.Object("b", endless{}), zap.Int("n", 1)) {
		if !strings.HasPrefix(got, `{"msg":"m","a":"[REDACTED]","b":{"again":`) || !strings.HasSuffix(got, `},"n":1}`+"\n") {
			t.Errorf("%s: got %s", how, got)
		}
	}
}

func TestContextSecrets(t *testing.T) {
	ctx := redact.ContextWithSecrets(t.Context(), secret)
	for how, got := range outputs(zapredact.Context(ctx), zap.String("note", "saw "+secret)) {
		if want := bare(zap.String("note", "saw "+mask)); got != want {
			t.Errorf("%s: got %s", how, got)
		}
	}
}

func TestConfigNames(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{zapredact.JSON, zapredact.Console} {
		config := zap.NewProductionConfig()
		config.Encoding, config.OutputPaths, config.InitialFields = name, []string{name}, map[string]any{"api_key": secret}
		log, err := config.Build()
		if err != nil {
			t.Fatal(err)
		}
		log.Named("token="+secret).Sugar().Errorf("login with password=%s", secret)
		out, err := os.ReadFile(filepath.Clean(name))
		if got := string(out); err != nil || strings.Count(got, mask) != 3 || !strings.Contains(got, "zapredact_test.go") {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func messages(logs *observer.ObservedLogs) (list []string) {
	for _, entry := range logs.All() {
		list = append(list, entry.Message)
	}
	return list
}

func TestCoreKeepsTheLevelsOfATee(t *testing.T) {
	all, allLogs := observer.New(zap.InfoLevel)
	errorsOnly, errorLogs := observer.New(zap.ErrorLevel)
	log := zap.New(zapredact.NewCore(zapcore.NewTee(all, errorsOnly), nil), zap.AddCaller())
	log.Debug("debug")
	log.Info("info token=" + secret)
	log.Error("error token=" + secret)
	want := []string{"info token=" + mask, "error token=" + mask}
	if !slices.Equal(messages(allLogs), want) || !slices.Equal(messages(errorLogs), want[1:]) || log.Level() != zap.InfoLevel {
		t.Errorf("got %q and %q at level %v", messages(allLogs), messages(errorLogs), log.Level())
	}
	if !allLogs.All()[0].Caller.Defined {
		t.Error("the caller was lost")
	}
}

func TestADroppedRecordOrABoundFieldIsNotRedactedAgain(t *testing.T) {
	fired := 0
	r, err := redact.New(redact.WithHook(func(redact.Detector) { fired++ }))
	if err != nil {
		t.Fatal(err)
	}
	core, logs := observer.New(zap.InfoLevel)
	log := zap.New(zapredact.NewCore(zapcore.NewSamplerWithOptions(core, time.Hour, 2, 0), r)).With(zap.String("pin", secret))
	for range 10 {
		log.Info("m", zap.String("token", secret))
	}
	if logs.Len() != 2 || fired != 3 {
		t.Errorf("%d records and %d redactions; want 2 and 3", logs.Len(), fired)
	}
}

func TestCoreReportsWriteErrors(t *testing.T) {
	var reported zaptest.Buffer
	zap.New(zapredact.NewCore(zapcore.NewCore(encoder(), &zaptest.FailWriter{}, zap.InfoLevel), nil), zap.ErrorOutput(&reported)).Info("m")
	if !strings.HasSuffix(reported.Stripped(), "write error: failed") {
		t.Errorf("got %q", reported.String())
	}
}

// patient writes its tagged field under another name.
type patient struct {
	Address string `redact:"mask"`
}

func (p patient) MarshalLogObject(e zapcore.ObjectEncoder) error {
	e.AddString("note", "lives at "+p.Address)
	return nil
}

func TestTagsHoldThroughAMarshaler(t *testing.T) {
	for how, got := range outputs(zap.Objects("list", []patient{{secret}}), zap.Object("one", patient{secret}), zap.String("other", secret)) {
		if want := bare(zap.Objects("list", []patient{{mask}}), zap.Object("one", patient{mask}), zap.String("other", secret)); got != want {
			t.Errorf("%s: got %s", how, got)
		}
	}
}

// A core that has no encoder may print a value with fmt, which shows more than JSON does.
func TestAnotherKindOfCoreGetsBothFormsRedacted(t *testing.T) {
	observed, logs := observer.New(zap.InfoLevel)
	encoding := zapcore.NewCore(encoder(), &zaptest.Discarder{}, zap.InfoLevel)
	core := zapcore.NewSamplerWithOptions(zapcore.NewTee(encoding, observed), time.Hour, 1, 0)
	zap.New(zapredact.NewCore(core, nil)).Info("m", zap.Any("v", struct{ password string }{secret}))
	if got := fmt.Sprintf("%+v", logs.All()[0].Context[0].Interface); got != "{password:[REDACTED]}" {
		t.Errorf("got %s", got)
	}
}
