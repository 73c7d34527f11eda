package scan

import (
	"strings"

	"github.com/belay/belay/core/internal/prefilter"
)

// URL is the detector of the passwords in URLs and DSNs.
var URL = newDetector("url", onByDefault)

var userinfoMatcher = matcher{
	detector:  URL,
	triggers:  func(*Engine) []trigger { return anywhere(prefilter.Exact("@")) },
	plausible: mayEndUserinfo,
	match:     (*line).userinfo,
}

// maxBrokenPassword is how far before the word with its @ a URL can begin, when
// its password has blanks or quotes in it.
const maxBrokenPassword = 256

// maxPasswordBlanks is how many blanks a password with no quotes around it can have.
const maxPasswordBlanks = 4

// mayEndUserinfo reports whether a database's address follows the @ at s[p], or a
// scheme stands shortly before it.
func mayEndUserinfo(_ *Engine, s string, p int) bool {
	word := backTo(s, p, p-maxBrokenPassword, space)
	return word == p-maxBrokenPassword || isDSNAddress(s, p+1) || hasScheme(s[max(0, word-1-maxBrokenPassword):p])
}

func hasScheme(s string) bool {
	for i := index(s, 0, '/'); i < len(s); i = index(s, i+1, '/') {
		if at(s, i-1) == ':' && at(s, i+1) == '/' {
			return true
		}
	}
	return false
}

// userinfo masks the passwords of the URLs and DSNs in the word that holds the
// @ at p. A password that was never escaped can hold @, :, / and # itself.
func (l *line) userinfo(p int) (readTo int) {
	s := l.s
	if s[p] != '@' {
		return p
	}
	start := p
	for start > 0 && !is(s[start-1], space) && s[start-1] != '"' {
		start--
	}
	end := p
	for end < len(s) && !is(s[end], space) && s[end] != '"' {
		end++
	}
	s = s[:end]
	i := strings.Index(s[start:], "://")
	if i < 0 && l.brokenPassword(s, start, p) {
		return end
	}
	if i < 0 || start+i > index(s, start, '@') { // The first @ is in no URL.
		l.dsn(s, l.dsnStart(start, p))
	}
	// Each URL in the word runs up to the next one.
	for i >= 0 {
		start += i + len("://")
		stop := end
		i = strings.Index(s[start:], "://")
		if i >= 0 {
			stop = start + i
		}
		l.authority(s[:stop], start)
	}
	return end
}

// brokenPassword masks a password that holds blanks or quotes, so that its URL
// begins before s[word], and reports whether there is one. The @ is at p.
func (l *line) brokenPassword(s string, word, p int) bool {
	floor := max(0, word-1-maxBrokenPassword)
	n := strings.LastIndex(s[floor:word], "://")
	if n < 0 {
		return false
	}
	user := floor + n + len("://")
	colon := skip(s, user, nameChar)
	password := s[min(colon+1, p):p]
	firstWord := password[:until(password, 0, space|quote)]
	port := skip(firstWord, 0, digit)
	isPort := port > 0 && !is(at(firstWord, port), letter)
	// Unless the URL is all of a quoted text, the words may be those of a sentence.
	scheme := skipBack(s, user-len("://"), user-32, alnum|base64Sign)
	isWholeText := scheme == 0 || is(s[scheme-1], quote)
	isSentence := !isWholeText && strings.Count(password, " ") > maxPasswordBlanks || strings.Contains(password, ": ")
	beginsPassword := at(s, colon) == ':' && firstWord != "" && !isPort && !strings.Contains(firstWord, "@")
	if !beginsPassword || isSentence || l.isJSON() {
		return false
	}
	l.authority(s, user)
	return true
}

// authority handles the URL whose user would begin at s[start].
func (l *line) authority(s string, start int) {
	colon := start
	for colon < len(s) && !oneOf(s[colon], ":/?#[") {
		colon++
	}
	// A token alone, as in a Git remote or a Sentry DSN. NATS takes any lone user for one.
	userEnd := index(s[:colon], start, '@')
	isNATS := begins(s, start-len("nats://"), "nats://")
	if userEnd < colon && (isNATS || isTokenUser(s[start:userEnd])) {
		l.pairText(0, start, userEnd, URL)
	}
	if at(s, colon) != ':' || isPortAt(s, start, colon+1) {
		return
	}
	end := passwordEnd(s, colon+1)
	if end < 0 {
		return
	}
	if isTokenUser(s[start:colon]) {
		l.mask(start, colon, URL)
	}
	password := s[colon+1 : end]
	if password != "x-oauth-basic" && !isVariableOrVerb(password) {
		l.mask(colon+1, end, URL)
	}
}

// isPortAt reports whether a port is at s[i], in the URL whose authority begins at s[start].
func isPortAt(s string, start, i int) bool {
	const maxDigits = 5
	end := skip(s, i, digit)
	endsAuthority := end == len(s) || oneOf(s[end], "/?,'")
	return end > i && end-i <= maxDigits && endsAuthority && !isNumericPassword(s, start, end)
}

// passwordEnd returns the position of the @ that ends the password at s[start], or -1.
// That is the last @ before the query or the next value, unless it begins a segment
// of the path.
func passwordEnd(s string, start int) int {
	const maxHost = 256
	end := -1
	for i := start; i < len(s); i++ {
		switch {
		case s[i] == '@' && (end < 0 || s[i-1] != '/'):
			end = i
		case end >= 0 && oneOf(s[i], "=,") && strings.ContainsAny(s[end:min(i, end+maxHost)], "/?.:"):
			return end
		}
	}
	return end
}

// isTokenUser reports whether a URL's user is itself a generated token.
func isTokenUser(user string) bool {
	const minLen, surelyLong = 16, 20
	if len(user) < minLen || !looksRandom(user) {
		return false
	}
	isName := isIdentifier(user) || isAddress(user) || strings.Contains(user, "%40")
	hasVariety := countDigits(user) >= 2 && has(user, uppercase)
	return !isName && (len(user) >= surelyLong || hasVariety)
}

func isVariableOrVerb(password string) bool {
	return oneOf(at(password, 0), "$%") && isReference(password)
}

// isNumericPassword reports whether what looks like a port, and ends at port, is the
// start of a password: postgres://app:1234/x@db. Only web addresses have an @ in
// their paths.
func isNumericPassword(s string, start, port int) bool {
	scheme := s[skipBack(s, start-len("://"), start-32, alnum) : start-len("://")]
	end := index(s, port, '@')
	return databaseSchemes.has(scheme) && end < len(s) && s[port] != ',' && !strings.Contains(s[port:end], "=")
}

var databaseSchemes = newWordSet(`postgres postgresql mysql redis rediss amqp amqps mongodb srv sqlserver clickhouse nats smtp`)

// addressLabels stand before an address with an @, as in mailto:ada@example.com:25/.
var addressLabels = newWordSet(`mailto sip sips ssh from to user email image`)

// dsnStart returns where the MySQL DSN whose @ is at p begins. That is before the
// word at start if the password has blanks or quotes in it.
func (l *line) dsnStart(start, p int) int {
	s := l.s
	if !begins(s, p, "@tcp(") && !begins(s, p, "@unix(") || index(s[:p], start, ':') < p {
		return start
	}
	floor := max(0, start-maxBrokenPassword)
	colon := floor + strings.LastIndexByte(s[floor:start], ':')
	followsUser := colon > floor && is(s[colon-1], word) && !is(s[colon+1], space|quote) && !is(s[colon-1], digit)
	if !followsUser || strings.Count(s[colon:p], " ") > maxPasswordBlanks || l.isJSON() {
		return start
	}
	return skipBack(s, colon, floor, nameChar)
}

// dsn handles user:password@address, with no scheme.
func (l *line) dsn(s string, start int) {
	end := -1
	for i := index(s, start, '@'); i < len(s) && end < 0; i = index(s, i+1, '@') {
		if isDSNAddress(s, i+1) {
			end = i
		}
	}
	if end < 0 {
		return
	}
	const oracle = "oracle:thin:"
	if i := strings.Index(s[start:end], oracle); i >= 0 {
		l.mask(min(index(s[:end], start+i, '/')+1, end), end, URL)
		return
	}
	colon := index(s[:end], start, ':')
	user := skipBack(s, colon, start, nameChar)
	if strings.EqualFold(s[user:colon], "dsn") && index(s[:end], min(colon+1, end), ':') < end { // {DSN:app:pw@tcp(db)}
		colon = index(s[:end], colon+1, ':')
	}
	if colon == end || isVariableOrVerb(s[colon+1:end]) {
		return
	}
	isLabel := addressLabels.has(s[user:colon]) && s[user:colon] != "user"
	hasNetwork := is(at(s, skipAtMost(s, end+1, 16, alnum|hyphen)), opener) // @tcp(db)
	if hasNetwork || !isLabel {
		l.mask(colon+1, end, URL)
	}
}

// isDSNAddress reports whether s[i:] begins as a database address does:
// tcp(db), (db), /name, //db or db:5432/name.
func isDSNAddress(s string, i int) bool {
	end := skipAtMost(s, i, 255, base64URL|dot)
	switch at(s, end) {
	case '(':
		return end-i <= 24 && !strings.Contains(s[i:end], ".")
	case '/':
		return end == i
	case ':':
		port := skipAtMost(s, end+1, 5, digit)
		return end > i && port > end+2 && oneOf(at(s, port), "/:")
	}
	return false
}
