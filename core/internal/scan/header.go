package scan

import (
	"encoding/base64"
	"strings"

	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/prefilter"
)

var schemes = newWordSet(`bearer basic token digest negotiate ntlm oauth apikey api-key key hawk hmac dpop
	mac signature sharedkey splunk bot jwt aws aws4-hmac-sha256 scram-sha-256 ssws`)

// schemeEnd returns where the credentials begin after an authentication scheme
// at s[i], or i if there is none.
func schemeEnd(s string, i int) int {
	end := skipAtMost(s, i, 24, alnum|hyphen)
	if value := skipAtMost(s, end, maxGap, blank); value > end && value < len(s) && schemes.has(s[i:end]) {
		return value
	}
	return i
}

// headerValue masks an unquoted Authorization or Cookie value, keeping the
// scheme, and reports whether it did.
func (l *line) headerValue(f field) bool {
	s, v := l.s, f.value
	if s[v] == '[' { // an http.Header
		if start := schemeEnd(s, v+1); start > v+1 {
			var b brackets
			end := b.read(s, v)
			if b.depth == 0 {
				end--
			}
			l.mask(start, max(start, end), Key)
			l.hide(v, end)
			return true
		}
		return false
	}
	start := schemeEnd(s, v)
	if start == v && f.class.Is(keys.Vague) {
		return false
	}
	if is(s[start], quote) {
		l.quotedValue(keys.Secret, start)
		return true
	}
	end := l.bareEnd(start, at(s, f.start-1))
	isGenerated := f.class.Is(keys.Generated)
	if start == v && isAbsent(s[v:end]) || !isGenerated && isReference(s[start:end]) {
		return true
	}
	if isGenerated && !looksGenerated(s[start:untilAtMost(s, start, maxReferenceLen, space)]) {
		l.spend(end - start)
		return true
	}
	switch {
	case f.colon && f.padded && f.start == skip(s[:min(f.start, maxGap)], 0, blank) && strings.Contains(s[start:end], "="):
		if end < len(s) && is(s[end], divider|quote) || !strings.HasSuffix(s[start:end], "=") && index(s[:end], start, '"') < end {
			end = len(s) // a header line with parameters
		}
	case start == v && at(s, end) == ' ' && all(s[v:end], letter|hyphen):
		// A scheme that is not listed, or a value with more after it.
		if next := l.bareEnd(end+1, 0); looksRandom(s[end+1:next]) && !startsField(s, end+1) || strings.HasSuffix(s[:next], "=") {
			end = next
		}
	}
	for end < len(s) && oneOf(s[end], ";,") { // more cookies or parameters
		next := skipAtMost(s, end+1, 1, blank)
		name := skipAtMost(s, next, keys.MaxLen, nameChar)
		if at(s, name) != '=' || s[end] == ',' && !strings.Contains(s[start:min(end, start+keys.MaxLen)], "=") {
			break
		}
		end = name + 1
		if at(s, end) == '"' {
			end = min(quoteEnd(s, end)+1, len(s))
		} else {
			end = l.bareEnd(end, 0)
		}
	}
	l.mask(start, end, Key)
	l.hide(start, end)
	return true
}

// Scheme is the detector of the credentials after Bearer or Basic.
var Scheme = newDetector("scheme", onByDefault)

var schemeMatcher = matcher{
	detector: Scheme,
	triggers: func(*Engine) []trigger { return notAfter(alnum, prefilter.Fold("bearer"), prefilter.Fold("basic")) },
	match:    (*line).scheme,
}

// scheme masks the credentials after Bearer or Basic, under any key or none.
func (l *line) scheme(p int) (readTo int) {
	s := l.s
	bearer := beginsFold(s, p, "bearer")
	if !bearer && !beginsFold(s, p, "basic") || is(at(s, p-1), alnum) {
		return p
	}
	name := skipAtMost(s, p, 7, letter)
	start := skipAtMost(s, name, maxGap, blank)
	if at(s, name) == '+' {
		start++
	}
	if start == name || !schemes.has(s[p:name]) {
		return p
	}
	if q := at(s, start); is(q, quote) {
		start++
	}
	end := skip(s, start, base64URL|base64Sign|dot|tilde)
	for bearer && oneOf(at(s, end), "%|:!*$") && is(at(s, end+1), alnum) {
		end = skip(s, end+1, base64URL|base64Sign|dot|tilde)
	}
	readTo = end
	end = skipBack(s, end, start, dot)
	token := s[start:end]
	if eq := strings.IndexByte(token, '='); eq >= 0 && eq < 20 && all(token[:eq], lowercase|underscore) && (at(s, end) == '"' || at(token, eq+1) != '=' && eq+1 < len(token)) {
		return start // a field: Bearer realm="x", token_type=Bearer expires_in=60
	}
	if bearer && isBearerToken(token, s[p] == 'B' && at(s, end) != ' ') || !bearer && isBasicToken(token) {
		l.mask(start, end, Scheme)
	}
	// The token can be the word itself: "Bearer Bearer x".
	return max(start, readTo-len("bearer"))
}

// isBearerToken tells a token from the next word of a sentence. At the end of a
// header-like phrase, any word that is not common counts.
func isBearerToken(token string, endsPhrase bool) bool {
	if len(token) < 3 || proseWords.has(token) {
		return false
	}
	return endsPhrase || len(token) >= 20 || has(token[1:], digit|base64Sign|underscore|dot) || has(token[1:], uppercase) && has(token, lowercase)
}

func isBasicToken(token string) bool {
	if len(token) < 4 || !all(token, base64Std|base64URL) {
		return false
	}
	var buf [96]byte
	head := strings.TrimRight(token[:min(len(token), 128)], "=")
	n, err := base64.RawStdEncoding.Decode(buf[:], []byte(head))
	text := view(buf[:n])
	if err == nil && strings.Contains(text, ":") && !has(text, control|nonASCII) {
		return true
	}
	return len(token) >= 8 && (token[len(token)-1] == '=' || looksRandom(token) && has(token, uppercase) && all(token, base64Std))
}

// looksRandom reports whether s mixes letters and digits as a generated value does.
func looksRandom(s string) bool {
	return len(s) >= 6 && has(s, letter) && (has(s, digit) || has(s[1:], uppercase) && has(s, lowercase) && len(s) >= 12)
}
