package scan

import (
	"strings"

	"github.com/belay/belay/core/internal/keys"
)

// Harmless reports whether a string is plainly no secret, although it is the
// value of a name of this class. Each exemption is narrow: in doubt, it is not.
func Harmless(class keyClass, value string) bool {
	switch {
	case value == "" || isReference(value):
		return true
	case class.Is(keys.Dir):
		isPath := len(value) <= maxReferenceLen && (value[0] == '/' || begins(value, 1, `:\`))
		return isPath && !strings.ContainsAny(value, "+=!#$%&*?")
	case class.Is(keys.Vague):
		const maxWord = 12
		hasOneCase := all(value[1:], lowercase|underscore|hyphen) || all(value, uppercase|underscore)
		isWord := len(value) <= maxWord && hasOneCase && !class.Is(keys.Chosen)
		return isWord || numberEnd(value, 0) == len(value) || statuses.has(value) || proseWords.has(value)
	case class.Is(keys.Generated):
		return !looksGenerated(value)
	case class.Is(keys.Qualified):
		const maxSetting = 3 // digits, as in PASSWORD_REUSE=5
		return statuses.has(value) || len(value) <= maxSetting && all(value, digit)
	}
	return false
}

var statuses = newWordSet(`on off true false yes no oauth1 oauth2 mtls`)

// looksGenerated is LooksLikeSecret for a value that can have parameters, as a
// signature does: t=1700000000,v1=5257a869.
func looksGenerated(value string) bool {
	value = value[:min(len(value), maxReferenceLen)]
	if has(value, opener) {
		return false // a function's signature
	}
	const longWord = 20
	for part := range strings.FieldsSeq(value) {
		if LooksLikeSecret(part) || len(part) >= longWord && all(part, base64Std) {
			return true
		}
	}
	return false
}

// absent is how programs print a flag or a missing value.
var absent = newWordSet(`true false null nil <nil> none (null) [] {} map[] - ~`)

func isAbsent(value string) bool { return len(value) <= len("(null)") && absent.has(value) }

// maxReferenceLen bounds an exempt value. What is not masked is read again, so it
// must be short.
const maxReferenceLen = 512

// isReference reports whether value says where a secret is kept, or stands in
// its place in a template.
func isReference(value string) bool {
	if len(value) < 2 || len(value) > maxReferenceLen {
		return false
	}
	switch c := value[0]; {
	case c == '$':
		return isVariable(value[1:])
	case c == '%':
		return isFormatVerb(value)
	case c == '{':
		return begins(value, 0, "{{") && strings.HasSuffix(value, "}}") && !strings.ContainsAny(value, `":`)
	case c == '/' || c == '.' || c == '~' || begins(value, 1, `:\`):
		return isFilePath(value)
	}
	for _, r := range referencesByInitial[value[0]] {
		if strings.HasPrefix(value, r.prefix) {
			return !strings.ContainsAny(value, "@?&") && strings.Contains(value, r.infix)
		}
	}
	if name, ok := strings.CutPrefix(value, "env:"); ok {
		return isVariableName(name)
	}
	// A relative path, or a name that only a key's file has.
	extension := skipBack(value, len(value), len(value)-len("json"), alnum)
	isKeyFile := strings.HasSuffix(value, ".pem") || strings.HasSuffix(value, ".p12")
	return at(value, extension-1) == '.' && (isKeyFile || has(value, slash)) && isFilePath(value)
}

// reference is the form in which a store names its secrets: how the name begins, and
// what else it must hold.
type reference struct{ prefix, infix string }

var referencesByInitial = byInitial([]reference{
	{prefix: "arn:aws"}, {prefix: "sm://"}, {prefix: "ssm:/"},
	{prefix: "projects/", infix: "/secrets/"},
	{prefix: "https://", infix: ".vault.azure.net/secrets/"},
	{prefix: "vault:secret/"}, {prefix: "vault:kv/"}, {prefix: "vault://"}, {prefix: "ref+vault://"},
	{prefix: "file:/"}, {prefix: "op://"},
}, func(r reference) string { return r.prefix })

// isVariable reports whether what follows a dollar sign is {NAME}, (NAME),
// {{ secrets.NAME }}, or a NAME_WITH_UNDERSCORES.
func isVariable(text string) bool {
	last := len(text) - 1
	if text[0] == '{' && text[last] == '}' || text[0] == '(' && text[last] == ')' {
		name := strings.Trim(text, "{}() ")
		return name != "" && all(name, word|dot|hyphen) && (!has(name, digit) || !has(name, lowercase))
	}
	return isVariableName(text)
}

// isVariableName reports whether text is a NAME_WITH_UNDERSCORES.
func isVariableName(text string) bool {
	return all(text, uppercase|digit|underscore) && has(text, underscore) && is(text[0], uppercase)
}

// isFormatVerb reports whether text is one of fmt's verbs, as in a message that
// was never formatted.
func isFormatVerb(text string) bool {
	text = strings.TrimRight(text, ".:;,)]}")
	verb := strings.TrimLeft(text[1:], "+#")
	return len(verb) == 1 && oneOf(verb[0], "svqwdxXT")
}

var (
	// fileSystemRoots begin the paths where secrets are commonly mounted.
	fileSystemRoots = newWordSet(`etc run var home usr opt tmp mnt srv root app users secrets vault config dev`)
	fileExtensions  = newWordSet(`json pem key crt cer p12 pfx jks yaml yml toml txt env conf ini xml`)
)

// isFilePath reports whether text is plainly the path of a file. A generated
// secret can begin with a slash too, so the path must have a usual root or a
// usual extension, and no part that looks generated.
func isFilePath(text string) bool {
	parts := 0
	hasRoot := false
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '/' || r == '\\' }) {
		isDrive := parts == 0 && len(part) == 2 && part[1] == ':'
		isGenerated := has(part, digit) && has(part, uppercase) && has(part, lowercase)
		if isGenerated || !isDrive && !all(part, base64URL|dot|tilde) {
			return false
		}
		if parts == 0 {
			hasRoot = isDrive || fileSystemRoots.has(part) || part == "~" || part == "." || part == ".."
		}
		parts++
	}
	extension := strings.LastIndexByte(text, '.') + 1
	hasExtension := parts >= 1 && extension > 1 && fileExtensions.has(text[extension:])
	return hasExtension || parts >= 2 && hasRoot
}

// scopeActions follow a resource's name in an OAuth scope: secrets:read.
var scopeActions = newWordSet(`read write list create update delete manage revoke rotate`)

// networkWords stand before a host's name.
var networkWords = newWordSet(`tcp tcp4 tcp6 udp lookup host addr address server endpoint upstream target to`)

// notAField reports whether the name turns out to be a host, a file, a scope or
// part of an ARN, or to have no value.
func (l *line) notAField(f field) bool {
	s := l.s
	switch {
	case f.paired:
	case f.colon && at(s, f.start-1) == '/' && (f.padded || at(s, f.start-2) == '/'):
		return true // open /etc/passwd: ..., https://auth:8443, https://token:x@host
	case f.colon && !f.padded:
		return isHostOrFile(s, f) || isScope(s, f) || isInARN(s, f.start)
	case isBase64Padding(s, f):
		return true
	}
	if !f.padded || f.spaced {
		return false
	}
	// What follows may be the next field: "password= user=ada", "{Token: ID:7}".
	next := skipAtMost(s, f.value, 32, nameChar)
	if next == f.value {
		return is(s[next], closer) && l.opened(s[next], f.start)
	}
	if f.colon {
		return is(s[f.value], uppercase) && at(s, next) == ':' && l.opened('}', f.start)
	}
	isName := next-f.value < 20 && !has(s[f.value:next], digit)
	return isName && at(s, next) == '=' && at(s, next+1) != '='
}

// isHostOrFile recognises "dial tcp secrets:8200" and "token.service:42".
func isHostOrFile(s string, f field) bool {
	end := skipAtMost(s, f.value, 5, digit)
	if end == f.value || is(at(s, end), word) || s[f.end] != ':' || f.class.Is(keys.Code) {
		return false
	}
	if at(s, f.start-1) == '@' || f.class.Is(keys.Qualified) && !f.class.Is(keys.Chosen) {
		return true
	}
	if namesPassword(s, f) {
		return false
	}
	gap := skipBack(s, f.start, f.start-2, blank|base64Sign)
	followsNetworkWord := gap < f.start && networkWords.has(s[skipBack(s, gap, gap-16, alnum):gap])
	return followsNetworkWord || begins(s, end, ": connect")
}

// namesPassword reports whether the field is a password or a PIN. Unlike "secrets" and
// "token", those words hardly ever name a host or a resource.
func namesPassword(s string, f field) bool {
	return f.class.Is(keys.Chosen) && !beginsFold(s, f.start, "secret")
}

// isScope recognises an OAuth scope such as secrets:read.
func isScope(s string, f field) bool {
	end := skipAtMost(s, f.value, 8, lowercase)
	isAction := is(at(s, end), space|quote|closer|divider) && scopeActions.has(s[f.value:end])
	return isAction && is(s[f.start], lowercase) && !namesPassword(s, f)
}

func isInARN(s string, start int) bool {
	const maxHead = 96 // arn:partition:service:region:account:
	head := start
	for head > max(0, start-maxHead) && (is(s[head-1], base64URL|slash) || oneOf(s[head-1], ":*")) {
		head--
	}
	return head < start && strings.Contains(s[head:start], "arn:")
}

// isBase64Padding recognises base64 that happens to end in a sensitive word: Pw==.
func isBase64Padding(s string, f field) bool {
	end := f.end
	for end < f.end+2 && at(s, end) == '=' {
		end++
	}
	start := skipBack(s, f.end, f.end-16, base64Std|base64URL)
	if end == f.end || f.end-start < 16 || !is(at(s, end), space|quote|closer|divider) {
		return false
	}
	// With one sign and then a quote or a blank, it can be a long name and its value.
	name := s[f.start:f.end]
	isRandom := !has(name, underscore|dot) && has(name, lowercase) && (has(name, digit) || hasRandomCase(name))
	return end == f.end+2 || isRandom && !is(at(s, end), quote)
}
