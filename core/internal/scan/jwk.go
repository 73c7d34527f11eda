package scan

import (
	"slices"
	"strings"

	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/prefilter"
)

// jwkMatcher finds the private members of a JSON Web Key by its "kty".
//
// An encoder that sorts members puts some private ones first, where a stream has
// passed them on before it sees "kty". Those are also known by their shape.
var jwkMatcher = matcher{
	detector: Key,
	triggers: func(*Engine) []trigger {
		list := notAfter(word, append(prefilter.Fold("kty"), set(word).Not()))
		for _, label := range earlyJWKLabels {
			list = append(list, trigger{Pattern: prefilter.Exact(label + `": "`), NotAfter: prefilter.Of(`"`).Not()})
		}
		return list
	},
	match: func(l *line, p int) int {
		if beginsFold(l.s, p, "kty") && !is(at(l.s, p-1), word) {
			if at(l.s, p-1) == '\'' {
				p--
			}
			l.readJWK(p)
		}
		return p
	},
	afterString: func(l *line, content string, str quoted) {
		switch {
		case len(content) > len("kty") || str.end-str.start != len(content):
		case strings.EqualFold(content, "kty"):
			l.readJWK(str.start - 1)
		case slices.Contains(earlyJWKLabels, content) && begins(l.s, str.end, `": "`) && l.depth == 0:
			l.maskKeyMaterial(str.end + len(`": "`))
		}
	},
}

var earlyJWKLabels = []string{"d", "dp", "dq", "k"}

// readJWK masks the private members of the key whose "kty" is at p.
func (l *line) readJWK(p int) {
	marker, ok := leadingMember(l.s, p)
	if l.spend(marker.end-p) && ok && marker.end-marker.start == len("kty") {
		l.pairSiblings(object{kind: privateJWK, class: keys.Secret}, marker, marker.sep+1)
	}
}

// maskKeyMaterial masks the string at l.s[start] if it is 32 bytes or more in base64.
func (l *line) maskKeyMaterial(start int) {
	const minLen = 43
	end := skip(l.s, start, base64URL)
	if text := l.s[start:end]; len(text) >= minLen && at(l.s, end) == '"' && has(text, uppercase) && has(text, lowercase) {
		l.mask(start, end, Key)
	}
}
