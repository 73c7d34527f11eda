package redact_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/core/redact"
)

// planted is the secret in the tests of values and handlers.
const planted, mask = "quince7204Lw", "[REDACTED]"

var noTime = &slog.HandlerOptions{ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
	if (a.Key == slog.TimeKey || a.Key == slog.LevelKey) && groups == nil {
		return slog.Attr{}
	}
	return a
}}

// opaque hides the type of a handler, so that the wrapper cannot tell its form.
type opaque struct{ slog.Handler }

// handlerKind is one way to log through slog.
type handlerKind struct {
	name   string
	isJSON bool
	bare   func(io.Writer) slog.Handler
	// redacted is nil for a kind that wraps the bare handler.
	redacted func(io.Writer, *redact.Redactor) slog.Handler
}

func bareJSON(w io.Writer) slog.Handler { return slog.NewJSONHandler(w, noTime) }
func bareText(w io.Writer) slog.Handler { return slog.NewTextHandler(w, noTime) }

// afterLevel drops the time and level that begin a record, so that a handler with
// no ReplaceAttr can be compared with the others.
type afterLevel struct{ io.Writer }

func (w afterLevel) Write(p []byte) (int, error) {
	_, rest, _ := bytes.Cut(p, []byte(`"level":"INFO",`))
	return w.Writer.Write(append([]byte("{"), rest...))
}

var handlerKinds = []handlerKind{
	{"JSONHandler", true, bareJSON, func(w io.Writer, r *redact.Redactor) slog.Handler { return r.JSONHandler(afterLevel{w}, nil) }},
	{"JSONHandler with ReplaceAttr", true, bareJSON, func(w io.Writer, r *redact.Redactor) slog.Handler { return r.JSONHandler(w, noTime) }},
	{"wrapped JSON", true, bareJSON, nil},
	{"wrapped text", false, bareText, nil},
	{"other JSON", true, func(w io.Writer) slog.Handler { return opaque{bareJSON(w)} }, nil},
	{"other text", false, func(w io.Writer) slog.Handler { return opaque{bareText(w)} }, nil},
}

func (k handlerKind) logger(w io.Writer, r *redact.Redactor) *slog.Logger {
	if k.redacted != nil {
		return slog.New(k.redacted(w, r))
	}
	return slog.New(r.Handler(k.bare(w)))
}

// output returns the record that has args, redacted by r.
func (k handlerKind) output(r *redact.Redactor, args ...any) string {
	var out bytes.Buffer
	k.logger(&out, r).Info("m", args...)
	return out.String()
}

func (k handlerKind) bareOutput(args ...any) string {
	var out bytes.Buffer
	slog.New(k.bare(&out)).Info("m", args...)
	return out.String()
}

func eachHandler(t *testing.T, test func(*testing.T, handlerKind)) {
	t.Helper()
	for _, k := range handlerKinds {
		t.Run(k.name, func(t *testing.T) { test(t, k) })
	}
}

// eachJSONLogger runs a test on both of the handlers that write JSON. The function
// that it is given checks the records since its last call.
func eachJSONLogger(t *testing.T, r *redact.Redactor, test func(t *testing.T, log *slog.Logger, expect func(string))) {
	t.Helper()
	for _, k := range handlerKinds[:3] {
		t.Run(k.name, func(t *testing.T) {
			var out bytes.Buffer
			test(t, k.logger(&out, r), func(want string) {
				t.Helper()
				if want = `{"msg":` + want + "}\n"; out.String() != want {
					t.Errorf("\n got %swant %s", &out, want)
				}
				out.Reset()
			})
		})
	}
}

func TestGroups(t *testing.T) {
	eachJSONLogger(t, nil, func(_ *testing.T, log *slog.Logger, expect func(string)) {
		log.Info("token=k9", slog.Group("db", "host", "a", slog.Group("", "password", "k9")), slog.Group("credentials", "id", "k9"))
		expect(`"token=[REDACTED]","db":{"host":"a","password":"[REDACTED]"},"credentials":"[REDACTED]"`)
		log.WithGroup("secret").With("a", "k9").WithGroup("inner").Info("m", "b", 7, "c", 1.5)
		expect(`"m","secret":{"a":"[REDACTED]","inner":{"b":"[REDACTED]","c":"[REDACTED]"}}`)
		log.WithGroup("card").Info("m", "number", "1234", "brand", "visa")
		expect(`"m","card":{"number":"[REDACTED]","brand":"visa"}`)
		log.Info("m", slog.Group("mobile", "id", 8412731904455, "number", "13812345678"))
		expect(`"m","mobile":{"id":8412731904455,"number":"138*****678"}`)
		log.Info("m", "token_refreshed", time.Second, "token", time.Second)
		expect(`"m","token_refreshed":1000000000,"token":"[REDACTED]"`)
		log.Info("m", "token=k9", 1, "n", uint64(4242424242424242), "x", float64(4242424242424242))
		expect(`"m","token=[REDACTED]":1,"n":"************4242","x":"************4242"`)
	})
}

func TestOneFieldNamesAnother(t *testing.T) {
	const statement = "UPDATE users SET name = $1 WHERE api_token = $2"
	eachHandler(t, func(t *testing.T, k handlerKind) {
		for _, args := range []func(s string) []any{
			func(s string) []any { return []any{"name", "DB_PASSWORD", "value", s} },
			func(s string) []any { return []any{slog.Group("env", "value", s, "key", "DB_PASSWORD")} },
			func(s string) []any { return []any{"sql", statement, "args", []any{"ada", s}} },
			func(s string) []any { return []any{"args", []string{"ada", s}, "sql", statement} },
			func(s string) []any { return []any{"data", map[string]any{"sql": statement, "args": []any{"ada", s}}} },
			func(string) []any { return []any{"name", "DB_HOST", "value", planted, "args", []string{planted}} },
		} {
			if got, want := k.output(nil, args(planted)...), k.bareOutput(args(mask)...); got != want {
				t.Errorf("\n got %swant %s", got, want)
			}
		}
	})
}

func TestManyAndLongAttributes(t *testing.T) {
	eachHandler(t, func(t *testing.T, k handlerKind) {
		for n := range 100 {
			var args []any
			for range n {
				args = append(args, "note", strings.Repeat("a", n%20))
			}
			if got := k.output(nil, append(args, "note", "token="+planted, "last", 1)...); strings.Contains(got, planted) {
				t.Fatalf("after %d attributes: %s", n, got)
			}
		}
	})
}

type countedValuer struct{ calls *int }

func (v countedValuer) LogValue() slog.Value {
	*v.calls++
	return slog.GroupValue(slog.String("user", "ada"), slog.String("token", "k9"))
}

type endlessValuer struct{}

func (endlessValuer) LogValue() slog.Value { return slog.AnyValue(endlessValuer{}) }

func TestLogValuerIsResolvedOnceAndOnlyIfEnabled(t *testing.T) {
	eachJSONLogger(t, nil, func(t *testing.T, log *slog.Logger, expect func(string)) {
		calls := 0
		log.Debug("m", "v", countedValuer{&calls})
		log.Info("m", "v", countedValuer{&calls}, "none", (*countedValuer)(nil), "panics", countedValuer{}, "endless", endlessValuer{})
		expect(`"m","v":{"user":"ada","token":"[REDACTED]"},"none":null,"panics":"[REDACTED]","endless":"[REDACTED]"`)
		if calls != 1 {
			t.Errorf("LogValue was called %d times", calls)
		}
	})
}

func TestEachMaskedValueIsReportedOnce(t *testing.T) {
	type tagged struct {
		Address string `redact:"mask"`
	}
	fired := 0
	r, err := redact.New(redact.WithHook(func(redact.Detector) { fired++ }))
	if err != nil {
		t.Fatal(err)
	}
	eachHandler(t, func(t *testing.T, k handlerKind) {
		fired = 0
		log := k.logger(io.Discard, r).With("token", "k9")
		for range 3 {
			log.Info("m", "a", base{Token: planted}, "b", map[string]any{"pin": 1}, "c", []tagged{{planted}})
		}
		if fired != 1+3*3 {
			t.Errorf("the hook was called %d times", fired)
		}
	})
}

func TestASiblingHandlerSeesTheOriginal(t *testing.T) {
	var plain bytes.Buffer
	eachJSONLogger(t, nil, func(t *testing.T, log *slog.Logger, expect func(string)) {
		plain.Reset()
		slog.New(slog.NewMultiHandler(log.Handler(), bareJSON(&plain))).
			Info("m", "a", 1, "b", 2, "c", 3, "d", 4, "e", 5, "token", "k9", slog.Group("g", "pin", 7))
		expect(`"m","a":1,"b":2,"c":3,"d":4,"e":5,"token":"[REDACTED]","g":{"pin":"[REDACTED]"}`)
		if !strings.HasSuffix(plain.String(), `"token":"k9","g":{"pin":7}}`+"\n") {
			t.Errorf("the sibling got %s", &plain)
		}
	})
}

func TestContextSecrets(t *testing.T) {
	const quoted = `k9"Zq\2xW7`
	ctx := redact.ContextWithSecrets(context.Background(), planted, quoted)
	eachJSONLogger(t, nil, func(_ *testing.T, log *slog.Logger, expect func(string)) {
		log.With("bound", quoted).InfoContext(ctx, "m")
		expect(`"m","bound":"[REDACTED]"`)
		log = log.With("bound", planted).WithGroup("g").With("n", 1)
		const masked = `"saw [REDACTED]","bound":"[REDACTED]","g":{"n":1,"list":["[REDACTED]"],"[REDACTED]":2}`
		log.InfoContext(ctx, "saw "+planted, "list", []string{planted}, planted, 2)
		expect(masked)
		slog.New(redact.Default().For(ctx).Handler(log.Handler())).Info("saw "+planted, "list", []string{planted}, planted, 2)
		expect(masked)
		log.Info("m")
		expect(`"m","bound":"` + planted + `","g":{"n":1}`)
	})
}

func TestSetDefaultReachesBoundAttributes(t *testing.T) {
	eachJSONLogger(t, nil, func(t *testing.T, log *slog.Logger, expect func(string)) {
		log = log.With("voucher", "a", "kept", 1).WithGroup("coupon").With("b", []int{1})
		setDefault(t, redact.WithKeys("voucher", "coupon"))
		log.With("c", 2).Info("m", "d", 3)
		expect(`"m","voucher":"[REDACTED]","kept":1,"coupon":{"b":"[REDACTED]","c":"[REDACTED]","d":"[REDACTED]"}`)
	})
}

func TestSourceIsKept(t *testing.T) {
	var out bytes.Buffer
	slog.New(redact.Default().Handler(slog.NewJSONHandler(&out, &slog.HandlerOptions{AddSource: true}))).Info("m", "token", "k9")
	if !strings.Contains(out.String(), "redact_test.TestSourceIsKept") {
		t.Errorf("got %s", &out)
	}
}
