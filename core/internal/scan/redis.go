package scan

import (
	"strings"

	"github.com/belay/belay/core/internal/prefilter"
)

// redisMatcher finds the Redis commands that carry a password, as clients,
// traces and MONITOR print them:
//
//	auth app ...: WRONGPASS invalid username-password pair
//	[hello 3 auth default ... setname worker]
//	"CONFIG" "SET" "requirepass" "..."
//	acl setuser app on >...
var redisMatcher = matcher{
	detector: Command,
	triggers: func(*Engine) []trigger {
		endsWord := prefilter.Of(" \"'`,\\\r\n2-")
		return notAfter(word, append(prefilter.Fold("auth"), endsWord),
			prefilter.Fold("requirepass"), prefilter.Fold("masterauth"), prefilter.Fold("setuser"))
	},
	plausible: func(_ *Engine, s string, p int) bool { return !is(at(s, p-1), hyphen|dot) },
	match: func(l *line, p int) int {
		if !is(l.s[p], letter) || is(at(l.s, p-1), base64URL|dot) {
			return p
		}
		end := skipAtMost(l.s, p, 16, alnum|hyphen)
		if q := at(l.s, p-1); oneOf(q, "'`") && at(l.s, end) == q {
			return l.redisCommand(l.s[p:end], p-1, end+1)
		}
		return l.redisCommand(l.s[p:end], p, end)
	},
	afterString: func(l *line, content string, str quoted) { l.redisCommand(content, str.start-1, str.end+1) },
}

// redisCommand reads the arguments after the word, which is l.s[from:to] with its quotes.
func (l *line) redisCommand(name string, from, to int) (readTo int) {
	args := argumentList{l: l, pos: to, quoted: is(l.s[from], quote)}
	switch {
	case len(name) < len("auth") || len(name) > len("requirepass"):
	case strings.EqualFold(name, "auth"), strings.EqualFold(name, "auth2"):
		l.redisAuth(&args, name, from)
	case strings.EqualFold(name, "requirepass"), strings.EqualFold(name, "masterauth"), strings.EqualFold(name, "auth-pass"):
		if name == "auth-pass" { // sentinel auth-pass master password
			args.next()
		}
		if arg, ok := args.next(); ok && (args.quoted || !flagProse.has(l.s[arg.start:arg.end])) {
			l.maskRedisArgument(arg)
		}
	case strings.EqualFold(name, "setuser"):
		for arg, ok := args.next(); ok && arg.start < len(l.s); arg, ok = args.next() {
			sign, _, width := unit(l.s, arg.start, escapes) // JSON can escape the sign.
			if width == 0 {
				sign = rune(l.s[arg.start])
				width = 1
			}
			if strings.ContainsRune("><#!", sign) && arg.start+width < arg.end {
				l.maskRedisArgument(span{arg.start + width, arg.end})
			}
		}
		l.spend(args.pos - to)
	}
	return to
}

func (l *line) maskRedisArgument(arg span) {
	if !l.Masked(l.s[arg.start:arg.end]) && l.s[arg.end-1] == ':' && is(at(l.s, arg.end), space) {
		arg.end-- // go-redis puts the reply after a colon.
	}
	l.pairText(0, arg.start, arg.end, Command)
}

// redisReplies begin the answers to AUTH.
var redisReplies = newWordSet(`ok wrongpass err noauth`)

// redisAuth masks the password in AUTH [user] password. The word is common in
// messages too, so something else must show that this is the command.
func (l *line) redisAuth(args *argumentList, name string, from int) {
	s := l.s
	if args.pos == len(s) && from == 0 && strings.HasSuffix(l.text[:l.offset], "$4\r\n") {
		l.redisWireAuth()
		return
	}
	first, ok := args.next()
	if !ok {
		return
	}
	password, count := first, 1
	isLast := func(arg span) bool { return at(s, arg.end-1) == ':' && !args.quoted }
	if !isLast(first) {
		if second, ok := args.next(); ok && !redisOptions.has(s[second.start:second.end]) {
			password, count = second, 2
		} else if ok {
			l.maskRedisArgument(first)
			return
		}
	}
	following, more := args.next()
	next := s[following.start:following.end]
	isAnswered := isLast(password) && redisReplies.has(next) && all(next, uppercase)
	isInHello := hasWordBefore(s, from, "hello")
	ends := !more || isLast(password) || redisOptions.has(next)
	text := strings.TrimSuffix(s[password.start:password.end], ":")
	startsSentence := count == 2 && isEnglish(s[first.start:first.end])
	isSecret := LooksLikeSecret(text) && !isFieldOrCall(text) && !oneOf(text[0], "-/") && (!isIdentifier(text) || name == "AUTH")
	isSecret = isSecret || args.quoted && has(text, blank) && hasSecretWord(text)
	// go-redis prints a command that has no reply yet with a colon and nothing more.
	isUnanswered := isLast(password) && args.pos == len(s)-1 && from == 0
	isShouted := name == "AUTH" && count == 1 && !more && all(text, alnum) && has(text, lowercase)
	isSecret = isSecret || (isUnanswered || isShouted) && !isEnglish(text)
	isMonitored := args.quoted && begins(s, from-len("] "), `] "`) && !more // [0 10.0.0.7:51234] "auth" "..."
	isSurelyCommand := isAnswered || isInHello || isMonitored
	if isSurelyCommand || ends && !startsSentence && isSecret {
		l.maskRedisArgument(password)
	}
}

// redisWireAuth masks the last argument of an AUTH in Redis's own protocol, where
// each argument follows a line with its length. The line is the word AUTH.
func (l *line) redisWireAuth() {
	arguments := 1
	if strings.HasSuffix(l.text[:l.offset], "*3\r\n$4\r\n") {
		arguments = 2
	}
	start, end := 0, l.offset+len(l.s)+1
	for range 2 * arguments {
		if end >= len(l.text) {
			return
		}
		start = end + 1
		end = index(l.text, start, '\n')
	}
	password := strings.TrimSuffix(l.text[start:end], "\r")
	if l.spend(end-l.offset) && !l.Masked(password) {
		start += l.base - l.offset
		l.edits = append(l.edits, edit{start: start, end: start + len(password), detector: Command})
	}
}

// redisOptions can follow the password in HELLO and MIGRATE.
var redisOptions = newWordSet(`setname keys`)

// isEnglish reports whether w is more likely a word of a message than a user's name.
func isEnglish(w string) bool {
	isCommonUser := w == "default" || w == "user" || w == "service" || w == "api" || w == "cache" || w == "redis"
	return proseWords.has(w) && !isCommonUser || strings.HasSuffix(w, "ed") || strings.HasSuffix(w, "ing")
}

// hasWordBefore reports whether w and a protocol's number stand right before s[i].
func hasWordBefore(s string, i int, w string) bool {
	number := backTo(s, i, i-4, digit)
	end := backTo(s, number-1, number-5, letter)
	return is(at(s, number-1), digit) && beginsFold(s, end-len(w), w)
}
