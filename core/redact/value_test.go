package redact_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math/big"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"net/url"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay/core/internal/logtest"
	"github.com/belay/belay/core/redact"
)

type (
	base struct {
		ID    int `json:"id,string"`
		Token string
	}
	Audit struct{ By string }

	account struct {
		base
		*Audit
		Name     string    `json:"name"`
		Key      string    `json:"api_key"`
		Password string    `json:"p"`
		Skipped  string    `json:"-"`
		Unset    string    `json:",omitempty"`
		Never    time.Time `json:",omitzero"`
		Created  time.Time
		Limits   map[string]int
		Raw      json.RawMessage `json:",omitempty"`
	}

	stringer      struct{ text string }
	jsonMarshaler struct{ text string }
	textMarshaler struct{ text string }
	namedString   string
)

func (s *stringer) String() string                   { return s.text }
func (m textMarshaler) MarshalText() ([]byte, error) { return []byte(m.text), nil }

func (m jsonMarshaler) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]string{"v": m.text})
}

// kindsOfValue returns one value of each kind, with s wherever a secret could be.
func kindsOfValue(s string) map[string]any {
	pair, when := "token="+s, time.Date(2026, 3, 1, 10, 15, 0, 0, time.UTC)
	if s == "" {
		pair = "plain"
	}
	type card struct{ Number, Brand string }
	type shortPair struct {
		Name  string `json:"k"`
		Value string `json:"v"`
	}
	return map[string]any{
		"string":         pair,
		"named string":   namedString(pair),
		"bytes":          []byte(pair),
		"error":          errors.New(pair),
		"wrapped error":  fmt.Errorf("dial: %w", &fs.PathError{Op: "open", Path: "redis://:" + s + "@cache", Err: fs.ErrNotExist}),
		"joined errors":  errors.Join(errors.New("first"), errors.New(pair)),
		"type error":     &json.UnmarshalTypeError{Value: pair, Type: reflect.TypeFor[account]()},
		"Stringer":       &stringer{pair},
		"JSON marshaler": jsonMarshaler{pair},
		"text marshaler": textMarshaler{pair},
		"strings":        []string{"a", pair},
		"array":          [2]any{1.5, pair},
		"map":            map[string]any{"user": "ada", "n": 1, "ok": true, "none": nil, "db": map[string]string{"password": s, "host": "db"}},
		"map key":        map[string]int{pair: 1},
		"integer keys":   map[int]string{10: pair, 9: "a"},
		"struct keys":    map[textMarshaler]customer{{"a"}: {Address: s}},
		"struct":         account{base: base{7, s}, Name: "ada", Key: s, Password: s, Skipped: "x", Created: when, Limits: map[string]int{"day": 5}},
		"pointer":        &base{7, s},
		"structs":        []base{{1, ""}, {2, s}},
		"unexported":     struct{ user, password string }{"ada", s},
		"pairs":          []struct{ Name, Value string }{{"DB_HOST", "db"}, {"DB_PASSWORD", s}},
		"renamed pairs":  []shortPair{{"DB_HOST", "db"}, {"DB_PASSWORD", s}},
		"command line":   []string{"tool", "--password", s},
		"two-word name":  struct{ Card card }{card{s, "visa"}},
		"two-word keys":  map[string]map[string]string{"card": {"number": s, "brand": "visa"}},
	}
}

// What a handler writes for a masked value must be what it would have written had
// the value held the mask: no field lost, and no type or form changed.
func TestOnlyTheSecretChanges(t *testing.T) {
	eachHandler(t, func(t *testing.T, k handlerKind) {
		for kind, value := range kindsOfValue(planted) {
			want := strings.NewReplacer(`"Notes":"",`, "", " Notes:", "").Replace(k.bareOutput("v", kindsOfValue(mask)[kind]))
			if got := k.output(nil, "v", value); got != want {
				t.Errorf("%s:\n got %swant %s", kind, got, want)
			}
			if !reflect.DeepEqual(value, kindsOfValue(planted)[kind]) {
				t.Errorf("%s: the caller's value was changed", kind)
			}
		}
	})
}

func TestCleanValuesStay(t *testing.T) {
	clean := kindsOfValue("")
	delete(clean, "struct keys")
	for i, value := range []any{
		nil, true, 7, uint64(1 << 63), int8(-1), 1.5, time.Second, time.Unix(1772360100, 0).UTC(), netip.MustParseAddr("192.0.2.7"), big.NewInt(7),
		(*stringer)(nil), (*account)(nil), (*fs.PathError)(nil), map[string]int(nil), []byte(nil), struct{}{}, reflect.TypeFor[int](),
		account{Audit: &Audit{"lin"}}, []resolvesTo{{slog.IntValue(1)}}[:0], make(chan int),
	} {
		clean[fmt.Sprintf("%d: %T", i, value)] = value
	}
	eachHandler(t, func(t *testing.T, k handlerKind) {
		for kind, value := range clean {
			if got, want := k.output(nil, "v", value), k.bareOutput("v", value); got != want {
				t.Errorf("%s:\n got %swant %s", kind, got, want)
			}
		}
	})
}

func TestASensitiveKeyMasksAnyValue(t *testing.T) {
	eachHandler(t, func(t *testing.T, k handlerKind) {
		want := k.bareOutput("password", mask)
		for _, value := range []any{
			planted, 737, uint8(7), 1.5, []byte(planted), []string{planted}, map[string]int{"a": 1}, &stringer{planted},
			errors.New(planted), base{}, namedString(planted), time.Second,
		} {
			if got := k.output(nil, "password", value); got != want {
				t.Errorf("%T:\n got %swant %s", value, got, want)
			}
		}
		for _, value := range []any{nil, true, ""} {
			if got := k.output(nil, "password", value); got != k.bareOutput("password", value) {
				t.Errorf("%#v became %s", value, got)
			}
		}
	})
}

// checkHidden checks that each handler writes the value without the planted secret,
// also in base64, and with each of the kept texts.
func checkHidden(t *testing.T, r *redact.Redactor, value any, kept ...string) {
	t.Helper()
	for _, k := range handlerKinds {
		got := k.output(r, "v", value)
		ok := !strings.Contains(got, planted) && !strings.Contains(got, base64.StdEncoding.EncodeToString([]byte(planted)))
		for _, text := range kept {
			ok = ok && strings.Contains(got, text)
		}
		if !ok || k.isJSON && !json.Valid([]byte(got)) {
			t.Errorf("%T through %s: %.400s", value, k.name, got)
		}
	}
}

type customer struct {
	Name    string
	Address string    `redact:"mask"`
	Notes   string    `redact:"omit"`
	Licence string    `redact:"last4"`
	Next    *customer `json:",omitempty"`
}

func TestTagsHoldAtAnyDepth(t *testing.T) {
	value := customer{Name: "ada", Address: planted, Notes: planted, Licence: planted + "1234"}
	many := map[int]customer{}
	for i := range 20 {
		many[i] = value
	}
	for _, v := range []any{
		value, &value, many, []any{1, map[string]customer{"a": value}}, struct{ customer }{value}, reflect.ValueOf(value).Interface(),
		customer{Name: "ada", Licence: value.Licence, Next: &value},
	} {
		checkHidden(t, nil, v, "ada", "****1234")
		if got := handlerKinds[0].output(nil, "v", v); strings.Contains(got, "Notes") {
			t.Errorf("a field was not left out: %s", got)
		}
	}
}

func TestTagsOnEveryKindOfField(t *testing.T) {
	secret := planted
	checkHidden(t, nil, struct {
		Name    string
		Pointer *string           `redact:"mask"`
		Bytes   []byte            `redact:"mask"`
		List    []string          `redact:"mask"`
		Map     map[string]string `redact:"mask"`
		Any     any               `redact:"anything"`
		Printer *stringer         `redact:"mask"`
	}{"ada", &secret, []byte(planted), []string{planted}, map[string]string{planted: planted}, planted, &stringer{planted}}, "ada")
}

func TestATagHoldsUnderANameThatWasNotForeseen(t *testing.T) {
	checkHidden(t, nil, []struct {
		Odd string `redact:"mask" json:"a\\b"` //nolint:staticcheck // The encoder does not accept this name, and uses another.
	}{{planted}}, mask)
}

func TestAHiddenFieldDoesNotMaskTheOneThatIsShown(t *testing.T) {
	type inner struct {
		Name string `redact:"mask"`
	}
	checkHidden(t, nil, []struct {
		inner
		Name string
	}{{inner{planted}, "ada"}}, "ada")
}

func TestWithTag(t *testing.T) {
	r, err := redact.New(redact.WithTag("masq", "secret"), redact.WithTag("sensitive", ""))
	if err != nil {
		t.Fatal(err)
	}
	checkHidden(t, r, struct {
		A string `masq:"secret"`
		B string `masq:"x,secret"`
		C string `masq:"public"`
		D []byte `sensitive:"true"`
	}{planted, planted, "shown", []byte(planted)}, "shown")
	if _, err := redact.New(redact.WithTag(`masq:"secret"`, "")); err == nil {
		t.Error("a whole tag was taken for a key")
	}
}

func TestTheTextInBytesIsRedacted(t *testing.T) {
	value := struct{ Body []byte }{[]byte(`{"user":"ada","password":"` + planted + `"}`)}
	want := struct{ Body []byte }{[]byte(`{"user":"ada","password":"[REDACTED]"}`)}
	eachHandler(t, func(t *testing.T, k handlerKind) {
		got := k.output(nil, "v", value)
		if k.isJSON && got != k.bareOutput("v", want) || !k.isJSON && !strings.Contains(got, mask) {
			t.Errorf("got %s", got)
		}
	})
}

type taggedError struct {
	Account string `redact:"mask"`
	Code    int    `redact:"mask"`
	Shown   string
}

func (e taggedError) Error() string {
	return fmt.Sprintf("account %q, code %d, at 17:07: %s", e.Account, e.Code, e.Shown)
}

// lockedListError keeps its errors where only Unwrap can read them safely.
type lockedListError struct {
	mu   sync.Mutex
	list []error
}

func (l *lockedListError) Error() string { return errors.Join(l.Unwrap()...).Error() }

func (l *lockedListError) Unwrap() []error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.list
}

type payloadError struct {
	Payload any
	parent  error
}

func (e *payloadError) Error() string { return fmt.Sprint("bad payload ", e.Payload) }

func TestTagsHoldThroughWrappedErrors(t *testing.T) {
	cause := taggedError{Account: planted + "\t\"", Code: 7, Shown: "ada"}
	var many []error
	for i := range 2000 {
		many = append(many, taggedError{Account: fmt.Sprint(planted, i), Code: 7, Shown: "ada"})
	}
	for _, err := range []error{
		cause, &cause, fmt.Errorf("a: %w", fmt.Errorf("b: %w", &cause)), errors.Join(io.EOF, cause), errors.Join(many...),
		fmt.Errorf("%w and %w", io.EOF, &url.Error{Err: cause}), &lockedListError{list: []error{cause}},
	} {
		checkHidden(t, nil, err, "ada", "code [REDACTED], at 17:07")
	}
	checkHidden(t, nil, &payloadError{Payload: &customer{Name: "ada", Address: planted}}, "ada")

	circular := &payloadError{Payload: "ada"}
	circular.parent = fmt.Errorf("outer: %w", circular)
	checkHidden(t, nil, circular, "ada")

	masked, _ := redact.Default().Record().Err(fmt.Errorf("%w: %w", io.EOF, cause))
	if !errors.Is(masked, io.EOF) || errors.As(masked, new(taggedError)) {
		t.Error("the replacement must match the original's causes, and not give them out")
	}
}

// selfMarshaled writes its tagged fields under other names.
type selfMarshaled struct {
	Name    string
	Address string `redact:"mask"`
	Key     []byte `redact:"mask"`
}

func (s selfMarshaled) MarshalJSON() ([]byte, error) {
	return json.Marshal([]any{s.Name, "at " + s.Address, s.Key})
}

func TestTagsHoldThroughAMarshaler(t *testing.T) {
	checkHidden(t, nil, []selfMarshaled{{"ada", planted + "<", []byte(planted)}}, "ada")
}

type (
	hiddenString string
	user         struct {
		Name, Hint string
	}
	pointerValuer struct{ Hint string }
	// revealing has a LogValue that shows what encoding/json does not.
	revealing struct {
		Hint   string
		hidden string
	}
	// transparent has a LogValue that hides nothing.
	transparent struct{ Name string }
	// recursiveValuer has a LogValue that holds it again.
	recursiveValuer struct{ Hint string }
	printingValuer  struct{ name, hint string }
	taggedValuer    struct {
		Address string `redact:"mask"`
	}
)

func (hiddenString) LogValue() slog.Value      { return slog.StringValue("(hidden)") }
func (u user) LogValue() slog.Value            { return slog.GroupValue(slog.String("name", u.Name)) }
func (*pointerValuer) LogValue() slog.Value    { return slog.StringValue("(hidden)") }
func (r revealing) LogValue() slog.Value       { return slog.StringValue("is " + r.hidden) }
func (v transparent) LogValue() slog.Value     { return slog.StringValue(v.Name) }
func (v recursiveValuer) LogValue() slog.Value { return slog.AnyValue([]recursiveValuer{v}) }
func (v printingValuer) LogValue() slog.Value  { return slog.StringValue(v.name) }
func (v printingValuer) String() string        { return v.name + "/" + v.hint }
func (v taggedValuer) LogValue() slog.Value    { return slog.GroupValue(slog.String("at", v.Address)) }

func TestALogValuerHidesItselfInsideOtherValues(t *testing.T) {
	checkHidden(t, nil, []hiddenString{planted}, "(hidden)")
	checkHidden(t, nil, map[string]any{"u": user{"ada", planted}}, "ada")
	checkHidden(t, nil, []pointerValuer{{planted}}, "(hidden)")
	checkHidden(t, nil, struct{ v hiddenString }{planted})
	checkHidden(t, nil, []recursiveValuer{{planted}})
	checkHidden(t, nil, []printingValuer{{"ada", planted}})
	checkHidden(t, nil, taggedValuer{planted}, mask)
	eachHandler(t, func(t *testing.T, k handlerKind) {
		if got := k.output(nil, "v", []revealing{{"a hint", planted}}); k.isJSON && strings.Contains(got, planted) {
			t.Errorf("it shows what the bare handler would not: %s", got)
		}
		value := []transparent{{"ada"}}
		if got := k.output(nil, "v", value); got != k.bareOutput("v", value) {
			t.Errorf("a value with nothing to hide became %s", got)
		}
	})
}

func TestSecretNeedsNoAdapter(t *testing.T) {
	eachHandler(t, func(t *testing.T, k handlerKind) {
		value := struct{ Code redact.Secret }{redact.NewSecret(planted)}
		if got := k.bareOutput("v", value); !strings.Contains(got, mask) || got != k.output(nil, "v", value) {
			t.Errorf("got %s", got)
		}
	})
}

func TestStandardTypesThatHoldSecrets(t *testing.T) {
	link := &url.URL{Scheme: "https", User: url.UserPassword("app", planted), Host: "example.com", RawQuery: "token=" + planted}
	for _, v := range []any{
		link, *link, link.Query(), &url.Error{Op: "Get", URL: link.String(), Err: fs.ErrClosed},
		http.Header{"Authorization": {"Bearer " + planted}, "Cookie": {"a=" + planted}},
		[]json.RawMessage{json.RawMessage(`{"token":"` + planted + `"}`)},
	} {
		checkHidden(t, nil, v, "REDACTED")
	}
	checkHidden(t, nil, reflect.ValueOf(base{7, planted}))
}

type (
	panicker          struct{}
	failsLoudly       struct{}
	selfWrappingError struct{}
)

func (panicker) MarshalJSON() ([]byte, error)    { panic(planted) }
func (panicker) String() string                  { panic(planted) }
func (failsLoudly) MarshalJSON() ([]byte, error) { return nil, errors.New("token=" + planted) }
func (failsLoudly) MarshalText() ([]byte, error) { return nil, errors.New("token=" + planted) }
func (selfWrappingError) Error() string          { return planted }
func (s selfWrappingError) Unwrap() error        { return s }

func TestUnreadableValuesAreMaskedAndTheRecordIsWritten(t *testing.T) {
	ring := &customer{Address: planted}
	ring.Next = ring
	loop := map[string]any{"token": planted}
	loop["again"] = loop
	var deep any = "token=" + planted
	for range 10_000 {
		deep = []any{deep}
	}
	for _, v := range []any{ring, loop, deep, panicker{}, []panicker{{}}, failsLoudly{}, selfWrappingError{}} {
		checkHidden(t, nil, v, mask)
	}
	// It has 2^40 paths, and is not deep.
	var wide any = 1
	for range 40 {
		wide = []any{wide, wide}
	}
	if got := handlerKinds[0].output(nil, "v", wide); got != handlerKinds[0].bareOutput("v", mask) {
		t.Errorf("got %.100s", got)
	}
}

func TestEveryFormHasTheSamePseudonym(t *testing.T) {
	r, err := redact.New(redact.WithPseudonyms([]byte("0123456789abcdef")))
	if err != nil {
		t.Fatal(err)
	}
	want, _ := r.Record().Child("password").Text(planted)
	type taggedBytes struct {
		A []byte `redact:"mask"`
	}
	for _, v := range []any{base{Token: planted}, []base{{Token: planted}}, []customer{{Address: planted}}, taggedBytes{[]byte(planted)}} {
		checkHidden(t, r, v, want)
	}
}

func TestStringsAndWrittenBy(t *testing.T) {
	record := redact.Default().Record()
	list := []string{"tool", "--password", planted, "\xff"}
	if got, changed := record.Strings(list); !changed || strings.Join(got, " ") != "tool --password [REDACTED] \xff" || list[2] != planted {
		t.Errorf("got %q", got)
	}
	if got, _ := record.Child("password").Strings([]string{"a", ""}); got[0] != mask || got[1] != "" {
		t.Errorf("got %q", got)
	}
	inside := record.WrittenBy(taggedError{Code: 7}).WrittenBy(customer{Address: planted}).Child("any")
	text, _ := inside.Text("at " + planted)
	number, _ := inside.Int(7)
	if text != "at "+mask || number != mask {
		t.Errorf("got %q and %q", text, number)
	}
}

func TestDeclarationsApplyEveryRedactorInUse(t *testing.T) {
	r, err := redact.New(redact.WithTag("masq", "secret"), redact.WithMask("***"))
	if err != nil {
		t.Fatal(err)
	}
	var d redact.Declarations
	value := struct {
		A        string `masq:"secret"`
		Password string `json:"p"`
		Token    string
	}{"a", "b", "left to the writer"}
	check := func(value any, want string) {
		t.Helper()
		if got, err := d.Marshal(value, json.Marshal); string(got) != want || err != nil {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
	check(value, `{"A":"a","p":"[REDACTED]","Token":"left to the writer"}`)
	check(panicker{}, `"[REDACTED]"`)
	d.Add(r.For(redact.ContextWithSecrets(t.Context(), planted)))
	check(value, `{"A":"***","p":"***","Token":"left to the writer"}`)
	if got := d.Err(fmt.Errorf("a: %w", taggedError{Account: planted})); strings.Contains(got.Error(), planted) || d.Err(io.EOF) != io.EOF { //nolint:errorlint // It must be the same error.
		t.Errorf("got %v", got)
	}
	d.Add(nil)
	check(value, `{"A":"***","p":"[REDACTED]","Token":"left to the writer"}`)
	runtime.KeepAlive(r)
}

// Append has a short cut for compact JSON, which String has not.
func TestAppendAgreesWithStringOnCompactJSON(t *testing.T) {
	r, err := redact.New(redact.WithPseudonyms([]byte("0123456789abcdef")))
	if err != nil {
		t.Fatal(err)
	}
	members := func(random *rand.Rand) string {
		var text []byte
		for range 1 + random.IntN(4) {
			name := oneOf(random, "password", "api_key", "Cookie", "user", "name", "value", "signature", "token_ttl", "pwd", "session", "phone", "cvv")
			value, _ := json.Marshal(oneOf[any](random, planted, planted, "", mask, "a", 7, "${REF}", "/tmp", "password", logtest.Awkward(random), logtest.Text(random)))
			text = fmt.Appendf(text, ",%q:%s", name, value)
		}
		return "{" + string(text[1:]) + "}\n"
	}
	for _, r := range []*redact.Redactor{nil, r} {
		logtest.Check(t, members, func(in string) string {
			if got, want := string(r.Append(nil, []byte(in))), r.String(in); got != want {
				return fmt.Sprintf("Append gives %q, and String %q", got, want)
			}
			return ""
		})
	}
}
