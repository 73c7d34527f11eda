package scan

import (
	"slices"

	"github.com/belay/belay/core/internal/prefilter"
)

// JWT is the detector of JSON Web Tokens.
var JWT = newDetector("jwt", onByDefault)

var jwtMatcher = matcher{
	detector: JWT,
	triggers: func(*Engine) []trigger {
		var patterns []pattern
		for _, start := range jwtStarts {
			patterns = append(patterns, append(prefilter.Exact(start), run(base64URL, 4)...))
		}
		return notAfter(alnum, patterns...)
	},
	match: (*line).jwt,
}

// jwtStarts are {" in base64, with and without space between the two.
var jwtStarts = []string{"eyJ", "eyAi", "ewog"}

// jwt masks a JSON Web Token, signed or encrypted: three or five dotted parts,
// of which the first is a JSON object in base64.
func (l *line) jwt(p int) (readTo int) {
	s := l.s
	if is(at(s, p-1), alnum) || !slices.ContainsFunc(jwtStarts, func(start string) bool { return begins(s, p, start) }) {
		return p
	}
	end := skip(s, p, base64URL)
	if end-p < 12 {
		return end
	}
	dots, header := 0, end
	for ; dots < 4 && at(s, skipAtMost(s, end, 2, base64Sign)) == '.'; dots++ {
		next := skip(s, skipAtMost(s, end, 2, base64Sign)+1, base64URL)
		if dots >= 2 && next-end < 8 {
			break
		}
		end = next
	}
	// A token that was cut short still holds its claims.
	if dots >= 2 || begins(s, header, ".eyJ") {
		l.mask(p, end, JWT)
		return end
	}
	return header
}
