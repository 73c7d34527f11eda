package scan

import (
	"strings"

	"github.com/belay/belay/core/internal/prefilter"
)

// SignedURL is the detector of the secrets in webhooks and pre-signed URLs.
var SignedURL = newDetector("signed-url", onByDefault)

var signedURLMatcher = matcher{
	detector: SignedURL,
	triggers: func(*Engine) []trigger {
		var patterns []pattern
		for _, w := range webhooks {
			patterns = append(patterns, prefilter.Exact(w.marker))
		}
		for _, name := range signatureParams {
			patterns = append(patterns, prefilter.Fold(name+"="))
		}
		return anywhere(patterns...)
	},
	match: (*line).signedURL,
}

// A webhook's URL is its secret. After the marker come keep segments that only
// identify it, and then the secret.
var webhooks = []struct {
	marker string
	host   string // in the URL before the marker
	keep   int
}{
	{"hooks.slack", "", 4},
	{"/webhooks/", "discord", 1},
	{"/webhookb2/", "", 0},
	{"/webhook/", "office", 0},
	{"/hooks/catch/", "zapier", 1},
	{"telegram.org/", "", 0},
	{"/bot/v2/hook/", "", 0}, // Feishu and Lark
}

// signatureParams are query parameters that grant access when they are long.
var signatureParams = []string{"signature", "sig", "key", "code"}

// A key or a code is often harmless, so it needs more evidence than a signature.
const minSignatureLen, minGeneratedLen = 6, 16

func (l *line) signedURL(p int) (readTo int) {
	s := l.s
	for _, name := range signatureParams {
		if at(s, p+len(name)) == '=' && beginsFold(s, p, name) {
			return l.signatureParam(name, p)
		}
	}
	for _, w := range webhooks {
		if begins(s, p, w.marker) && strings.Contains(s[max(0, p-32):p], w.host) {
			return l.webhook(p+len(w.marker), w.keep, w.marker == "telegram.org/")
		}
	}
	return p
}

// isInQuery reports whether the parameter called name, at s[p], is part of a query.
func isInQuery(s, name string, p int) bool {
	lead := p
	if name == "signature" { // X-Amz-Signature, oauth_signature
		lead = skipBack(s, p, p-24, base64URL)
	}
	followsSeparator := oneOf(at(s, lead-1), "?&") || begins(s, lead-len("&amp;"), "&amp;")
	return followsSeparator || lead < p && beginsFold(s, lead, "x-")
}

// isSignatureParam reports whether signatureParam would mask the value of f.
func isSignatureParam(s string, f field) bool {
	end := f.value
	for end < f.value+maxReferenceLen && isSignatureByte(at(s, end)) {
		end++
	}
	isWholeValue := end > f.value && (is(at(s, end), space|quote|closer) || at(s, end) == '&')
	if s[f.end] != '=' || f.padded || !isWholeValue {
		return false
	}
	for _, name := range [...]string{"signature", "sig"} {
		if p := f.end - len(name); beginsFold(s, p, name) && isInQuery(s, name, p) {
			return true
		}
	}
	return false
}

func isSignatureByte(c byte) bool { return is(c, base64URL|base64Sign|tilde|dot) || c == '%' }

// signatureParam masks the value of the parameter at p, and returns its end.
func (l *line) signatureParam(name string, p int) (end int) {
	s, start := l.s, p+len(name)+1
	if !isInQuery(s, name, p) {
		return p
	}
	end = start
	for isSignatureByte(at(s, end)) {
		end++
	}
	value := s[start:end]
	isSignature := strings.HasPrefix(name, "sig") && len(value) >= minSignatureLen
	if isSignature || len(value) >= minGeneratedLen && looksRandom(value) {
		l.mask(start, end, SignedURL)
	}
	return end
}

// webhook masks the path at l.s[start], but for its first keep segments.
func (l *line) webhook(start, keep int, telegram bool) (readTo int) {
	s, end := l.s, start
	for is(at(s, end), base64URL|dot) || oneOf(at(s, end), "/@:+") {
		end++
	}
	s = s[:backTo(s, end, start, base64URL)]
	if telegram { // /bot123456:SECRET/sendMessage
		if colon := index(s, start, ':'); colon < len(s) && is(s[colon-1], digit) {
			l.mask(colon+1, skip(s, colon+1, base64URL), SignedURL)
		}
		return end
	}
	// A segment that only identifies the webhook is short.
	const maxIDLen = 20
	for ; keep > 0 && start < len(s) && index(s, start, '/')-start <= maxIDLen; keep-- {
		start = index(s, start, '/') + 1
	}
	if start < len(s) {
		l.mask(start, len(s), SignedURL)
	}
	return end
}
