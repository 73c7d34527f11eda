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
	challenge check cipher client code commit config connect connection contains context cookie could couldn
	create credentials crypto current data database db deadline decode decrypt delete dial did didn does doesn
	don driver email encode encrypt end entry env environment errors exceeded exec execute exists exit expected
	fetch field file find for format from get got has hash header host http i in index input insert internal
	io is issuer it item json jwt key kms length limit load lock login lookup mail marshal max maximum message
	method min minimum must name named net network new not object of old only open operation or out parse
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
	end := skipAtMost(s, v, 32, alnum)
	first, next := s[v:end], at(s, end)
	if first == "" {
		if is(s[v], opener) && v == len(s)-1 && !beginsFold(s, f.start-len("expected "), "expected ") {
			return false // The value goes on in the next lines.
		}
		return untilAtMost(s, v, 2, space|alnum|nonASCII) == untilAtMost(s, v, 3, space) // unexpected token: }
	}
	if next == '/' && all(first, lowercase) { // crypto/rsa: ..., i/o timeout
		end = skipAtMost(s, end+1, 32, lowercase|digit)
		next = at(s, end)
	}
	if next == '-' && all(first, lowercase) && !f.class.Is(keys.Chosen) { // cross-origin request denied
		end = skipAtMost(s, end+1, 16, lowercase)
		next = at(s, end)
	}
	closesWord := is(next, space|closer|divider) || oneOf(next, ":.!'") && is(at(s, end+1), space) || begins(s, end, "'t ")
	if closesWord && outcomeWords.has(first) {
		return true
	}
	// Alone, "redis" or "secret" is more likely a weak password than a message.
	if closesWord && proseWords.has(first) && (next == '\'' || next == ':' || next == ' ' && end+1 < len(s) && !startsPair(s, end+1)) {
		return true
	}
	if f.class.Is(keys.Vague) {
		return !has(s[v:untilAtMost(s, v, 64, space)], digit|base64Sign) || s[f.start:f.end] == "PASS"
	}
	// An error wrapped in another: "bcrypt: ...", "oauth2: ...", "sql.Open: ...".
	if name := skipAtMost(s, v, 48, letter|dot); begins(s, skipAtMost(s, name, 1, digit), ": ") && name > v &&
		(!f.class.Is(keys.Chosen) || is(at(s, f.start-1), blank)) {
		return true
	}
	// The rest is a word followed by another word.
	second := skipAtMost(s, end+1, 32, letter)
	if next != ' ' || second == end+1 || !is(at(s, second), space|divider|closer) && !oneOf(at(s, second), ":.") {
		return false
	}
	if len(first) == 3 && all(first, digit) { // 401 Unauthorized
		return oneOf(first[0], "45") && is(s[end+1], uppercase) && !f.class.Is(keys.Chosen) && at(s, second) != ':' && first[1] < '3'
	}
	if !all(first[1:], lowercase) || !is(first[0], letter) || len(first) > 14 || at(s, second) == ':' && !proseWords.has(s[end+1:second]) {
		return false
	}
	if f.class.Is(keys.Chosen | keys.Header) {
		// A chosen password can be any word, so only its grammar can clear it.
		return strings.HasSuffix(first, "ing") && proseWords.has(s[end+1:second]) || strings.HasSuffix(first, "ed") && len(first) > 5
	}
	return has(first, lowercase) && strings.ContainsAny(first, "aeiou")
}

// startsPair reports whether s[i:] is another field, as "user=ada" or "user: ada"
// is, and not the second word of a message, as in "dial tcp: timeout".
func startsPair(s string, i int) bool {
	end := skipAtMost(s, i, keys.MaxLen, nameChar)
	return at(s, end) == '=' || at(s, end) == ':' && fieldWords.has(s[i:end])
}

var fieldWords = newWordSet(`user username login email host port db database name role`)
