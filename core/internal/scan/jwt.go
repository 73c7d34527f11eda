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
	const minHeader, minLaterPart, maxDots = 12, 7, 4
	s := l.s
	beginsHere := func(start string) bool { return begins(s, p, start) }
	if is(at(s, p-1), alnum) || !slices.ContainsFunc(jwtStarts, beginsHere) {
		return p
	}
	headerEnd := skip(s, p, base64URL)
	if headerEnd-p < minHeader {
		return headerEnd
	}
	end, dots := headerEnd, 0
	for ; dots < maxDots; dots++ {
		afterPadding := skipAtMost(s, end, 2, base64Sign)
		if at(s, afterPadding) != '.' {
			break
		}
		next := skip(s, afterPadding+1, base64URL)
		if dots >= 2 && next-end-1 < minLaterPart {
			break // The dot ends a sentence, or begins a file's extension.
		}
		end = next
	}
	// A token that was cut short still holds its claims.
	if dots >= 2 || begins(s, headerEnd, ".eyJ") {
		l.mask(p, end, JWT)
		return end
	}
	return headerEnd
}
