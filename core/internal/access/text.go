package access

import (
	"log/slog"
	"maps"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/core/redact"
)

// The limits on the access record.
const (
	maxValueLen = 2 << 10 // of a path, query, header, error or caller
	maxHeaders  = 100
)

func appendText(attrs []slog.Attr, f redact.Field, key, value string) []slog.Attr {
	if value == "" {
		return attrs
	}
	return append(attrs, slog.String(key, safe(f.Child(key), value)))
}

// safe redacts a text that the client may have chosen, and fits it for the record.
func safe(f redact.Field, text string) string {
	text, _ = f.Text(text)
	return fit(text)
}

// fit makes text one line of a limited length.
func fit(text string) string { return oneLine(clip(text, maxValueLen)) }

// clip cuts text to about n bytes, and marks the cut.
func clip(text string, n int) string {
	if len(text) <= n {
		return text
	}
	for n > 0 && !utf8.RuneStart(text[n]) {
		n--
	}
	return text[:n] + "…"
}

// oneLine escapes control characters, so that no handler can be made to write a second
// record or a terminal command.
func oneLine(text string) string {
	if isPrintableASCII(text) || !strings.ContainsFunc(text, isControl) {
		return text
	}
	var out strings.Builder
	for _, c := range text {
		if isControl(c) {
			out.WriteString(strings.Trim(strconv.QuoteRune(c), "'"))
		} else {
			out.WriteRune(c)
		}
	}
	return out.String()
}

func isPrintableASCII(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

func isControl(c rune) bool {
	return c < ' ' || 0x7f <= c && c < 0xa0 || c == '\u2028' || c == '\u2029'
}

func isLetter(c rune) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }

func isDigit(c rune) bool { return '0' <= c && c <= '9' }

// HeaderList is the headers to log. A nil list logs none.
type HeaderList struct{ names []string }

// NewHeaderList returns the list of these headers or, with no names, of all.
func NewHeaderList(names []string) *HeaderList {
	list := new(HeaderList)
	for _, name := range names {
		list.names = append(list.names, textproto.CanonicalMIMEHeaderKey(name))
	}
	return list
}

func (l *HeaderList) appendGroup(attrs []slog.Attr, f redact.Field, group string, header map[string][]string) []slog.Attr {
	if l == nil {
		return attrs
	}
	names := l.names
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(header))
		names = names[:min(len(names), maxHeaders)]
	}
	var members []slog.Attr
	for _, name := range names {
		if values := header[name]; len(values) > 0 {
			members = append(members, slog.String(safe(f, name), safe(f.Child(name), strings.Join(values, ", "))))
		}
	}
	return append(attrs, slog.GroupAttrs(group, members...))
}
