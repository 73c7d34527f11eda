package scan

import (
	"strings"

	"github.com/belay/belay/core/internal/prefilter"
)

// PasswordHash is the detector of password hashes, from which a weak password can
// be worked out.
var PasswordHash = newDetector("password-hash", onByDefault)

var passwordHashMatcher = matcher{
	detector: PasswordHash,
	triggers: func(*Engine) []trigger {
		var patterns []pattern
		for _, prefix := range hashPrefixes {
			patterns = append(patterns, prefilter.Exact(prefix))
		}
		return notAfter(alnum, patterns...)
	},
	match: (*line).passwordHash,
}

// hashPrefixes begin the formats of bcrypt, Argon2, scrypt, yescrypt, the crypt
// family, phpass, passlib, Django, Werkzeug, PostgreSQL and LDAP.
var hashPrefixes = []string{
	"$2a$", "$2b$", "$2x$", "$2y$", "$argon2", "$scrypt$", "$7$", "$y$", "$1$", "$5$", "$6$", "$apr1$", "$P$", "$pbkdf2",
	"pbkdf2_sha", "argon2$argon2", "bcrypt_sha256$", "pbkdf2:sha", "scrypt:", "SCRAM-SHA-256$", "{SSHA", "{SHA}",
}

func (l *line) passwordHash(p int) (readTo int) {
	s := l.s
	if is(at(s, p-1), alnum) {
		return p
	}
	for _, prefix := range hashPrefixes {
		if !begins(s, p, prefix) {
			continue
		}
		end, longest := hashEnd(s, p+len(prefix), prefix)
		const minDigest = 22 // MD5's 16 bytes
		if longest >= minDigest {
			l.mask(p, end, PasswordHash)
		}
		return end
	}
	return p
}

// hashEnd returns the end of the parameters, salt and digest from s[i] on, and
// the length of the longest of them.
func hashEnd(s string, i int, prefix string) (end, longest int) {
	separators := "$}"
	if strings.Contains(prefix, ":") || strings.HasPrefix(prefix, "SCRAM") {
		separators = "$:"
	}
	for {
		end = skip(s, i, base64Std|base64URL|dot)
		longest = max(longest, end-i)
		isParameter := at(s, end) == ',' && at(s, end+2) == '=' // m=65536,t=3
		if !isParameter && (!oneOf(at(s, end), separators) || !is(at(s, end+1), base64Std|dot)) {
			return end, longest
		}
		i = end + 1
	}
}
