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
	if s[v] == '[' {
		return l.headerList(v)
	}
	start := schemeEnd(s, v)
	hasScheme := start > v
	if !hasScheme && f.class.Is(keys.Vague) {
		return false
	}
	if is(s[start], quote) {
		l.quotedValue(keys.Secret, start)
		return true
	}
	end := l.bareEnd(start, at(s, f.start-1))
	isGenerated := f.class.Is(keys.Generated)
	switch {
	case !hasScheme && isAbsent(s[v:end]), !isGenerated && isReference(s[start:end]):
		return true
	case isGenerated && !looksGenerated(s[start:untilAtMost(s, start, maxReferenceLen, space)]):
		l.spend(end - start)
		return true
	}
	end = l.parametersEnd(start, l.credentialsEnd(f, start, end))
	l.mask(start, end, Key)
	l.hide(start, end)
	return true
}

// headerList masks the values of an http.Header, as fmt prints them from l.s[open] on,
// if they begin with a scheme. It reports whether they do.
func (l *line) headerList(open int) bool {
	start := schemeEnd(l.s, open+1)
	if start == open+1 {
		return false
	}
	var b brackets
	end := b.read(l.s, open)
	if b.depth == 0 {
		end-- // The closing bracket stays.
	}
	l.mask(start, max(start, end), Key)
	l.hide(open, end)
	return true
}

// credentialsEnd returns the end of a header's credentials, whose first word is
// l.s[start:end].
func (l *line) credentialsEnd(f field, start, end int) int {
	s, first := l.s, l.s[start:end]
	isHeaderLine := f.colon && f.padded && f.start == skip(s[:min(f.start, maxGap)], 0, blank)
	if isHeaderLine && strings.Contains(first, "=") {
		hasQuotedParameter := !strings.HasSuffix(first, "=") && strings.Contains(first, `"`)
		if hasQuotedParameter || is(at(s, end), divider|quote) {
			return len(s)
		}
		return end
	}
	mayBeUnlistedScheme := start == f.value && at(s, end) == ' ' && all(first, letter|hyphen)
	if mayBeUnlistedScheme {
		next := l.bareEnd(end+1, 0)
		isToken := looksRandom(s[end+1:next]) && !startsField(s, end+1)
		if isToken || s[next-1] == '=' {
			return next
		}
	}
	return end
}

// parametersEnd returns the end of the further cookies or parameters after l.s[start:end].
func (l *line) parametersEnd(start, end int) int {
	s := l.s
	for oneOf(at(s, end), ";,") {
		name := skipAtMost(s, end+1, 1, blank)
		sign := skipAtMost(s, name, keys.MaxLen, nameChar)
		// After a plain token, a comma begins the record's next field.
		followsToken := s[end] == ',' && !strings.Contains(s[start:min(end, start+keys.MaxLen)], "=")
		if at(s, sign) != '=' || followsToken {
			break
		}
		if at(s, sign+1) == '"' {
			end = min(quoteEnd(s, sign+1)+1, len(s))
		} else {
			end = l.bareEnd(sign+1, 0)
		}
	}
	return end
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
	isBearer := beginsFold(s, p, "bearer")
	if !isBearer && !beginsFold(s, p, "basic") || is(at(s, p-1), alnum) {
		return p
	}
	nameEnd := skipAtMost(s, p, len("bearer")+1, letter)
	start := skipAtMost(s, nameEnd, maxGap, blank)
	if at(s, nameEnd) == '+' { // a blank in a query
		start++
	}
	if start == nameEnd || !schemes.has(s[p:nameEnd]) {
		return p
	}
	if is(at(s, start), quote) {
		start++
	}
	readTo = schemeTokenEnd(s, start, isBearer)
	end := skipBack(s, readTo, start, dot)
	token := s[start:end]
	if isSchemeParameter(token, at(s, end)) {
		return start
	}
	endsPhrase := s[p] == 'B' && at(s, end) != ' '
	if isBearer && isBearerToken(token, endsPhrase) || !isBearer && isBasicToken(token) {
		l.mask(start, end, Scheme)
	}
	// The token can be the word itself: "Bearer Bearer x".
	return max(start, readTo-len("bearer"))
}

// schemeTokenEnd returns the end of the token at s[i]. Many bearer tokens have
// punctuation inside them that the standard does not allow.
func schemeTokenEnd(s string, i int, isBearer bool) int {
	const tokenChar = base64URL | base64Sign | dot | tilde
	end := skip(s, i, tokenChar)
	for isBearer && oneOf(at(s, end), "%|:!*$") && is(at(s, end+1), alnum) {
		end = skip(s, end+1, tokenChar)
	}
	return end
}

// isSchemeParameter reports whether what follows a scheme is a field and not a token
// with padding: Bearer realm="x", or token_type=Bearer expires_in=60.
func isSchemeParameter(token string, after byte) bool {
	const maxName = 19
	name, value, hasSign := strings.Cut(token, "=")
	hasValue := after == '"' || value != "" && value[0] != '='
	return hasSign && hasValue && len(name) <= maxName && all(name, lowercase|underscore)
}

// isBearerToken tells a token from the next word of a sentence. At the end of a
// header-like phrase, any word that is not common counts.
func isBearerToken(token string, endsPhrase bool) bool {
	const minLen, longerThanAWord = 3, 20
	if len(token) < minLen || proseWords.has(token) {
		return false
	}
	hasNonLetter := has(token[1:], digit|base64Sign|underscore|dot)
	return endsPhrase || len(token) >= longerThanAWord || hasNonLetter || hasMixedCase(token)
}

// hasMixedCase reports whether s has both letter cases, other than by its first letter.
func hasMixedCase(s string) bool { return has(s[1:], uppercase) && has(s, lowercase) }

// isBasicToken reports whether token is the base64 of user:password, or at least
// looks like base64 and not like a word.
func isBasicToken(token string) bool {
	if len(token) < 4 || !all(token, base64Std|base64URL) {
		return false
	}
	var decoded [96]byte
	head := token[:min(len(token), base64.RawStdEncoding.EncodedLen(len(decoded)))]
	n, err := base64.RawStdEncoding.Decode(decoded[:], []byte(strings.TrimRight(head, "=")))
	text := view(decoded[:n])
	if err == nil && strings.Contains(text, ":") && !has(text, control|nonASCII) {
		return true
	}
	isRandom := looksRandom(token) && has(token, uppercase) && all(token, base64Std)
	return len(token) >= 8 && (isRandom || strings.HasSuffix(token, "="))
}

// looksRandom reports whether s mixes letters and digits as a generated value does.
func looksRandom(s string) bool {
	const minLen, minLenWithoutDigit = 6, 12
	if len(s) < minLen || !has(s, letter) {
		return false
	}
	return has(s, digit) || len(s) >= minLenWithoutDigit && hasMixedCase(s)
}
