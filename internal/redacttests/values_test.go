package redacttests

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"regexp"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest"

	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/slogredact"
	"github.com/belay/belay/zapredact"
	"github.com/belay/belay/zerologredact"
)

// Package redact tests each kind of value through slog. These tests hold the other
// loggers to the same results.

const secret, mask = "quince7204Lw", "[REDACTED]"

var base64String = regexp.MustCompile(`"[A-Za-z0-9+/]{8,}={0,2}"`)

// readable returns a record, followed by the text inside each of its base64 strings.
func readable(record string) string {
	for _, quoted := range base64String.FindAllString(record, -1) {
		data, _ := base64.StdEncoding.DecodeString(strings.Trim(quoted, `"`))
		record += " " + string(data)
	}
	return record
}

type (
	envVar  struct{ Name, Value string }
	renamed struct {
		User     string
		Password string `json:"p"`
	}
	tagged struct {
		User    string
		Address string `redact:"mask"`
		Notes   string `redact:"omit"`
	}
	taggedError struct {
		User    string
		Account string `redact:"mask"`
	}
	user     struct{ Name, Hint string }
	panicker struct{}
)

func (e *taggedError) Error() string          { return e.User + " has no account " + e.Account }
func (u user) LogValue() slog.Value           { return slog.GroupValue(slog.String("name", u.Name)) }
func (panicker) MarshalJSON() ([]byte, error) { panic(secret) }

func TestEveryLoggerMasksTheSameValues(t *testing.T) {
	ring := map[string]any{"token": secret}
	ring["again"] = ring
	eachLogger(t, func(t *testing.T, l logger) {
		for kind, value := range map[string]any{
			"pairs":         []envVar{{"USER", "ada"}, {"DB_PASSWORD", secret}},
			"command line":  []string{"ada", "--password", secret},
			"statement":     map[string]any{"sql": "SELECT 1 FROM users WHERE name = $1 AND api_token = $2", "args": []any{"ada", secret}},
			"Go name":       renamed{"ada", secret},
			"bytes":         struct{ Body []byte }{[]byte(`{"user":"ada","password":"` + secret + `"}`)},
			"tags":          []any{&renamed{}, tagged{"ada", secret, secret}},
			"LogValuer":     user{"ada", secret},
			"in a slice":    []user{{"ada", secret}},
			"wrapped error": fmt.Errorf("loading: %w", &taggedError{"ada", secret}),
			"errors":        []error{errors.Join(io.EOF, &taggedError{"ada", secret}), errors.New("ada")},
		} {
			if l.name == "zap JSON With" && kind == "wrapped error" {
				continue // An encoder is handed only the text of a bound error.
			}
			got := readable(l.output("m", "v", value))
			keeps := strings.Contains(got, "ada") || !strings.Contains(readable(l.bare("m", "v", value)), "ada")
			if strings.Contains(got, secret) || !keeps {
				t.Errorf("%s: %s", kind, got)
			}
		}
		for _, value := range []any{ring, []panicker{{}}} {
			if got := l.output("m", "v", value); l.json && got != l.bare("m", "v", mask) {
				t.Errorf("%T: %.200s", value, got)
			}
		}
	})
}

func TestASensitiveKeyMasksAnyValue(t *testing.T) {
	eachLogger(t, func(t *testing.T, l logger) {
		want := l.bare("m", "password", mask)
		for _, value := range []any{secret, 737, uint8(7), 1.5, []byte(secret), []string{secret}, map[string]int{"a": 1}, errors.New(secret), envVar{}} {
			if got := l.output("m", "password", value); got != want {
				t.Errorf("%T:\n got %swant %s", value, got, want)
			}
		}
		for _, value := range []any{nil, true, ""} {
			if got := l.output("m", "password", value); got != l.bare("m", "password", value) {
				t.Errorf("%#v became %s", value, got)
			}
		}
	})
}

func TestFieldsOfOneRecordInZapAndZerolog(t *testing.T) {
	const statement = "SELECT 1 FROM users WHERE api_token = $1"
	const want = `"sql":"` + statement + `","args":["[REDACTED]"],"name":"DB_PASSWORD","value":"[REDACTED]",` +
		`"mobile":{"id":8412731904455},"env":{"value":"[REDACTED]","key":"API_TOKEN"}`
	const card, maskedCard = "4242424242424242 was declined", "************4242 was declined"
	check := func(name string, out *zaptest.Buffer) {
		t.Helper()
		if got := out.String(); !strings.Contains(got, want) || !strings.Contains(got, maskedCard) || !json.Valid(out.Bytes()) {
			t.Errorf("%s: %s", name, got)
		}
		out.Reset()
	}
	var out zaptest.Buffer
	log := zerolog.New(zerologredact.NewWriter(&out, nil))
	log.Info().Str("sql", statement).Interface("args", []any{secret}).Str("name", "DB_PASSWORD").Str("value", secret).
		Dict("mobile", zerolog.Dict().Int64("id", 8412731904455)).Dict("env", zerolog.Dict().Str("value", secret).Str("key", "API_TOKEN")).Msg(card)
	check("zerolog", &out)

	for _, args := range []any{[]any{secret}, []string{secret}} {
		fields := []zap.Field{
			zap.String("sql", statement), zap.Any("args", args), zap.String("name", "DB_PASSWORD"), zap.String("value", secret),
			zap.Dict("mobile", zap.Int64("id", 8412731904455)), zap.Dict("env", zap.String("value", secret), zap.String("key", "API_TOKEN")),
		}
		encoder := zapcore.NewJSONEncoder(zapcore.EncoderConfig{MessageKey: "msg"})
		for name, core := range map[string]zapcore.Core{
			"zap encoder": zapcore.NewCore(zapredact.NewEncoder(encoder, nil), &out, zap.InfoLevel),
			"zap core":    zapredact.NewCore(zapcore.NewCore(encoder, &out, zap.InfoLevel), nil),
		} {
			zap.New(core).Info(card, fields...)
			check(name, &out)
			zap.New(core).With(fields...).Info(card)
			check(name+", bound", &out)
		}
	}
}

func TestZerologUsesItsWritersTagsAndKeys(t *testing.T) {
	r, err := redact.New(redact.WithTag("masq", "secret"), redact.WithKeys("voucher"))
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	log := zerolog.New(zerologredact.NewWriter(&out, r))
	log.Info().Interface("v", struct {
		A       string `masq:"secret"`
		Voucher string `json:"b"`
		C       []byte
	}{secret, secret, []byte("voucher=" + secret)}).Send()
	if got := readable(out.String()); strings.Count(got, mask) != 3 {
		t.Errorf("got %s", got)
	}
}

func TestAFieldsKeyAndAMemberMakeOneName(t *testing.T) {
	eachLogger(t, func(t *testing.T, l logger) {
		for key, member := range map[string]string{"session": "id", "card": "number", "stripe": "key"} {
			got := l.output("m", key, map[string]any{"author": "ada", member: secret})
			if strings.Contains(got, secret) || !strings.Contains(got, "ada") {
				t.Errorf("%s.%s: %s", key, member, got)
			}
		}
	})
}

func TestEachLabelOfAValueIsNamedByItsSibling(t *testing.T) {
	for _, label := range []string{"value", "newValue", "contents", "default", "v"} {
		var out strings.Builder
		for _, h := range []slog.Handler{slogredact.NewJSONHandler(&out, nil, nil), slogredact.NewHandler(slogText(&out), nil)} {
			slog.New(h).Info("set", "name", "DB_PASSWORD", label, secret)
		}
		if strings.Count(out.String(), mask) != 2 {
			t.Errorf("%s: %s", label, &out)
		}
	}
}
