package jsonbytes_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/core/internal/jsonbytes"
	"github.com/belay/belay/core/internal/logtest"
)

func quotesLikeSlog(text string) string {
	var out bytes.Buffer
	_ = slog.NewJSONHandler(&out, nil).Handle(nil, slog.NewRecord(time.Time{}, 0, text, 0)) //nolint:staticcheck // The handler takes a nil context.
	if got := string(jsonbytes.AppendString(nil, text)); out.String() != `{"level":"INFO","msg":`+got+"}\n" {
		return fmt.Sprintf("got %s, and slog wrote %s", got, &out)
	}
	if back := jsonbytes.Unquote(string(jsonbytes.AppendExact(nil, text))); back != text {
		return fmt.Sprintf("came back as %q", back)
	}
	return ""
}

func TestStringsAreQuotedAsSlogDoes(t *testing.T) { logtest.Check(t, logtest.Awkward, quotesLikeSlog) }
func FuzzStringsAreQuotedAsSlogDoes(f *testing.F) { logtest.Fuzz(f, logtest.Awkward, quotesLikeSlog) }

// copyValue writes the next value without its white space.
func copyValue(dst []byte, in *jsonbytes.Reader) []byte {
	for _, brackets := range []string{"{}", "[]"} {
		if !in.Enter(brackets[0]) {
			continue
		}
		dst = append(dst, brackets[0])
		for in.More() {
			dst = jsonbytes.AppendSeparator(dst)
			if brackets == "{}" {
				dst = append(append(dst, in.Next()...), ':')
			}
			dst = copyValue(dst, in)
		}
		return append(dst, brackets[1])
	}
	return append(dst, in.Next()...)
}

// readsLikeEncodingJSON also shows that text which is not JSON causes no panic or endless loop.
func readsLikeEncodingJSON(text string) string {
	in, whole := jsonbytes.NewReader(text), jsonbytes.NewReader(text)
	got, next := copyValue(nil, &in), whole.Next()
	replaced := jsonbytes.AppendReplaced(nil, text, strings.ToUpper)
	var want bytes.Buffer
	if json.Compact(&want, []byte(text)) != nil {
		return ""
	}
	if string(got) != want.String() || next != strings.TrimSpace(text) || !json.Valid(replaced) {
		return fmt.Sprintf("copied as %s, read as %s and replaced as %s", got, next, replaced)
	}
	var decoded string
	if json.Unmarshal([]byte(text), &decoded) == nil && next[0] == '"' && string([]rune(jsonbytes.Unquote(next))) != decoded {
		return fmt.Sprintf("unquoted as %q", jsonbytes.Unquote(next))
	}
	return ""
}

func TestReader(t *testing.T) {
	logtest.Check(t, logtest.Any, readsLikeEncodingJSON)
	if wrong := readsLikeEncodingJSON(`"\ud83d\ude00 \ud83d \u00e9\/\b"`); wrong != "" {
		t.Error(wrong)
	}
}

func FuzzReader(f *testing.F) { logtest.Fuzz(f, logtest.Any, readsLikeEncodingJSON) }
