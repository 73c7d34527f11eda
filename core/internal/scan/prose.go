package scan

import (
	"strings"

	"github.com/belay/belay/core/internal/keys"
)

// outcomes are words that can be a whole error message or status.
const outcomes = `bad blank canceled cancelled closed denied disabled done duplicate empty enabled eof error
	expired fail failed failure forbidden found illegal incorrect insufficient invalid loaded locked malformed
	mismatch missing nil no none null ok present refused rejected required revoked set success successful
	timeout unauthenticated unauthorized unavailable undefined unknown unset unsupported updated valid wrong yes`

var outcomeWords = newWordSet(outcomes)

// proseWords are words that commonly begin an error message.
var proseWords = newWordSet(outcomes + ` a access account all already an and api are argument at attempt auth
	authentication authorization backend be begin body both broken buffer by cache call can cannot certificate
	challenge check cipher client code commit config connect connection contains context converting cookie could couldn
	create credentials crypto current data database db deadline decode decrypt delete dial did didn does doesn
	don driver email encode encrypt end entry env environment errors exceeded exec execute exists exit expected
	fetch field file find for format from get got has hash header host http i in index input insert internal
	io is issuer it item json jwt key kms length limit load lock login lookup mail marshal max maximum message
	method min minimum must name named net network new not object of old only open operation or out parse parsing
	password passwords path permission please post prefix provider put query rate read realm record redis remote
	request resource response row rpc runtime save scheme secret secrets select send server service session
	should signature smtp sql stat status store strconv string support syntax that the this timed tls to token
	tokens too transaction type unable unexpected unmarshal update upstream user validation value vault
	verification verify was with write x509`)

// isMessage reports whether what follows "name:" is a message and not a value.
func (l *line) isMessage(f field) bool {
	s, v := l.s, f.value
	if isChineseProse(s, v) {
		return true
	}
	if !f.padded {
		return false
	}
	if q := v + quotePrefix(s, v); is(at(s, q), quote) {
		return isQuotedTerm(s, q)
	}
	m, startsLine := l.startsLine(f.start)
	first := s[v:untilAtMost(s, v, maxReferenceLen, space)]
	// Many functions and types have such a name: "getTokenOnce: no luck".
	if f.class.Is(keys.Qualified) && !LooksLikeSecret(first) {
		isSetting := v+len(first) == len(s) && startsLine || !has(s[f.start:f.end], lowercase)
		if !isSetting {
			return true
		}
	}
	// In YAML, a password can begin like a sentence.
	if startsLine && m.column > 0 && hasSecretWord(s[v:min(len(s), v+maxReferenceLen)]) {
		return false
	}
	if !f.class.Is(keys.Chosen) && !LooksLikeSecret(first) && (followsParserWord(s, f.start) || startsClause(s, v)) {
		return true
	}
	return l.isProse(f)
}

// followsParserWord recognises a parser's "unexpected token: else".
func followsParserWord(s string, name int) bool {
	return beginsFold(s, name-len("unexpected "), "unexpected token") || beginsFold(s, name-len("unknown "), "unknown token") ||
		beginsFold(s, name-len("illegal "), "illegal token")
}

var clauseWords = newWordSet(`is are was must cannot can not should has only or missing required invalid failed`)

// startsClause reports whether the words at s[i] are a subject and then, within
// three more words, one that makes them a clause: "rawConn cannot be nil".
func startsClause(s string, i int) bool {
	const maxSubject = 32
	end := skipAtMost(s, i, maxSubject, letter|dot|underscore|hyphen)
	const maxWord = 14
	subject := s[i:end]
	isRandom := all(subject, lowercase) && (len(subject) > maxWord || len(subject) > len("grpc") && !strings.ContainsAny(subject, "aeiou"))
	if end == i || isRandom {
		return false
	}
	for range 4 {
		if at(s, end) != ' ' {
			break
		}
		i = end + 1
		end = skipAtMost(s, i, maxSubject, letter)
		if clauseWords.has(s[i:end]) && is(at(s, end), space) {
			return true
		}
	}
	return false
}

func hasSecretWord(text string) bool {
	for w := range strings.FieldsSeq(text) {
		if LooksLikeSecret(w) && !isIdentifier(w) {
			return true
		}
	}
	return false
}

// termVerbs follow a quoted term that a message is about.
var termVerbs = newWordSet(`field is must cannot not parameter key header claim option`)

// isQuotedTerm reports whether the string at s[q] is the subject of a message, as
// in "credentials: 'type' field is missing".
func isQuotedTerm(s string, q int) bool {
	end := skipAtMost(s, q+1, 32, lowercase|underscore)
	if at(s, end) != s[q] || at(s, end+1) != ' ' {
		return false
	}
	verb := skipAtMost(s, end+2, 16, lowercase)
	isCommonTerm := proseWords.has(s[q+1:end]) || has(s[q+1:end], underscore)
	return isCommonTerm && at(s, verb) == ' ' && termVerbs.has(s[end+2:verb])
}

// isProse reports whether what follows "name: " is the rest of a sentence, as in
// "refresh token: context deadline exceeded", and not a value.
func (l *line) isProse(f field) bool {
	s, v := l.s, f.value
	if start := schemeEnd(s, v); start > v && f.class.Is(keys.Header) { // "Token abc", but not "token expired"
		return proseWords.has(s[start:untilAtMost(s, start, 32, space|divider)])
	}
	first := s[v:skipAtMost(s, v, 32, alnum)]
	if first == "" {
		return isQuotedPunctuation(s, f)
	}
	end := compoundEnd(s, v+len(first), first, f.class)
	switch {
	case beginsMessage(s, first, end):
		return true
	case f.class.Is(keys.Vague):
		isTestResult := s[f.start:f.end] == "PASS"
		return isTestResult || !has(s[v:untilAtMost(s, v, 64, space)], digit|base64Sign)
	}
	return isWrappedError(s, f) || beginsPhrase(s, first, end, f.class)
}

// isQuotedPunctuation reports whether the field's value is one or two signs that a
// message is about, as in "unexpected token: }".
func isQuotedPunctuation(s string, f field) bool {
	v := f.value
	opensValue := is(s[v], opener) && v == len(s)-1 && !beginsFold(s, f.start-len("expected "), "expected ")
	return !opensValue && untilAtMost(s, v, 2, space|alnum|nonASCII) == untilAtMost(s, v, 3, space)
}

// compoundEnd returns the end of a word such as crypto/rsa, i/o or cross-origin, whose
// first part ends at end.
func compoundEnd(s string, end int, first string, class keyClass) int {
	if !all(first, lowercase) {
		return end
	}
	if at(s, end) == '/' {
		end = skipAtMost(s, end+1, 32, lowercase|digit)
	}
	if at(s, end) == '-' && !class.Is(keys.Chosen) {
		end = skipAtMost(s, end+1, 16, lowercase)
	}
	return end
}

// beginsMessage reports whether the word first, which ends at s[end], is one that
// messages commonly begin with.
func beginsMessage(s, first string, end int) bool {
	next := at(s, end)
	endsClause := oneOf(next, ":.!'") && is(at(s, end+1), space)
	isWholeWord := is(next, space|closer|divider) || endsClause || begins(s, end, "'t ")
	if !isWholeWord {
		return false
	}
	if outcomeWords.has(first) {
		return true
	}
	// Alone, "redis" or "secret" is more likely a weak password than a message.
	hasNextWord := next == ' ' && end+1 < len(s) && !startsPair(s, end+1)
	return (hasNextWord || oneOf(next, "':")) && proseWords.has(first)
}

// isWrappedError reports whether the field's value begins with the prefix of another
// error: "bcrypt: ...", "oauth2: ...", "sql.Open: ...".
func isWrappedError(s string, f field) bool {
	end := skipAtMost(s, f.value, 48, letter|dot)
	isPrefix := end > f.value && begins(s, skipAtMost(s, end, 1, digit), ": ")
	return isPrefix && (!f.class.Is(keys.Chosen) || is(at(s, f.start-1), blank))
}

// beginsPhrase reports whether the word first, which ends at s[end], and the word
// after it read as English.
func beginsPhrase(s, first string, end int, class keyClass) bool {
	const maxWord = 14
	if at(s, end) != ' ' {
		return false
	}
	second := s[end+1 : skipAtMost(s, end+1, 32, letter)]
	after := at(s, end+1+len(second))
	if second == "" || !is(after, space|divider|closer) && !oneOf(after, ":.") {
		return false
	}
	if len(first) == 3 && all(first, digit) { // 401 Unauthorized
		isErrorStatus := oneOf(first[0], "45") && first[1] < '3'
		return isErrorStatus && is(second[0], uppercase) && after != ':' && !class.Is(keys.Chosen)
	}
	isWord := len(first) <= maxWord && is(first[0], letter) && all(first[1:], lowercase)
	secondIsLabel := after == ':' && !proseWords.has(second)
	if !isWord || secondIsLabel {
		return false
	}
	if class.Is(keys.Chosen | keys.Header) {
		// A chosen password can be any word, so only its grammar can clear it.
		isGerund := strings.HasSuffix(first, "ing") && proseWords.has(second)
		isParticiple := strings.HasSuffix(first, "ed") && len(first) > 5
		return isGerund || isParticiple
	}
	return strings.ContainsAny(first, "aeiou")
}

// startsPair reports whether s[i:] is another field, as "user=ada" or "user: ada"
// is, and not the second word of a message, as in "dial tcp: timeout".
func startsPair(s string, i int) bool {
	end := skipAtMost(s, i, keys.MaxLen, nameChar)
	return at(s, end) == '=' || at(s, end) == ':' && fieldWords.has(s[i:end])
}

var fieldWords = newWordSet(`user username login email host port db database name role`)
