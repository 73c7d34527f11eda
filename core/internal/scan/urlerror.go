package scan

import (
	"strings"

	"github.com/belay/belay/core/internal/prefilter"
)

// urlErrorMatcher reads the errors of net/url. A password that was not escaped
// makes a URL fail to parse, and the error then quotes the URL and a piece of the
// password. A # even cuts the URL short, so that no @ is left to show a password:
//
//	parse "postgres://app:PIECE/rest@db/main": invalid port ":PIECE" after host
//	parse "postgres://app:PIECE": invalid port ":PIECE" after host
var urlErrorMatcher = matcher{
	detector: URL,
	triggers: func(*Engine) []trigger {
		return anywhere(prefilter.Exact(invalidPort), prefilter.Exact(invalidEscape), prefilter.Exact(pgxFailure))
	},
	match: (*line).urlError,
}

const (
	invalidPort   = "invalid port "
	invalidEscape = "invalid URL escape "
	pgxFailure    = "as URL ("
)

func (l *line) urlError(p int) (readTo int) {
	s := l.s
	if begins(s, p, pgxFailure) {
		return l.pgxURLError(p + len(pgxFailure))
	}
	q := p + len(invalidPort)
	isPort := begins(s, p, invalidPort+`":`)
	if !isPort {
		q = p + len(invalidEscape)
		if !begins(s, p, invalidEscape+`"%`) {
			return p
		}
	}
	end := nextQuote(s, q+1, '"')
	piece := s[q+1 : end]
	address := urlBefore(s, p)
	text := s[address.start:address.end]
	at := strings.LastIndexByte(text, '@')
	colon := strings.IndexByte(text, ':')
	switch {
	case at >= 0 && strings.Contains(text[at:], piece) && !strings.Contains(text[:at], piece):
		return end // The fault is after the password.
	case at >= 0 && colon >= 0 && colon < at:
		l.mask(address.start+colon+1, address.start+at, URL)
	case !isPort || !isPasswordPiece(piece[1:], text):
		return end
	case colon >= 0:
		l.mask(address.start+colon+1, address.end, URL)
	}
	if isPort {
		q++ // The colon stays.
	}
	l.mask(q+1, end, URL)
	l.rescan = true
	return end
}

// pgxURLError reads the cause that pgx gives after a URL. That can quote the end of
// the password, with the @ and the host after it.
func (l *line) pgxURLError(cause int) (readTo int) {
	s := l.s[:min(len(l.s), cause+maxReferenceLen)]
	for q := nextQuote(s, cause, '"'); q < len(s); {
		end := nextQuote(s, q+1, '"')
		if n := strings.LastIndexByte(s[q:end], '@'); n > 0 {
			l.mask(q+1, q+n, URL)
		}
		q = nextQuote(s, min(end+1, len(s)), '"')
	}
	return cause
}

// urlBefore returns the last URL before s[p], without its scheme. With none, the
// span is empty.
func urlBefore(s string, p int) span {
	const reach = 2 << 10
	floor := max(0, p-reach)
	n := strings.LastIndex(s[floor:p], "://")
	if n < 0 {
		return span{}
	}
	start := floor + n + len("://")
	if q := at(s, skipBack(s, floor+n, floor, alnum|base64Sign|hyphen)-1); is(q, quote) {
		return span{start, nextQuote(s[:p], start, q)}
	}
	return span{start, until(s[:p], start, space)}
}

// isPasswordPiece tells the start of a password from a mistyped port, in a URL
// that has no @.
func isPasswordPiece(piece, address string) bool {
	digits := skip(piece, 0, digit)
	isPortLike := digits > 0 && digits <= 6 && len(piece)-digits <= 2 || isReference(piece) || beginsFold(strings.TrimLeft(piece, "<{$:"), 0, "port")
	if piece == "" || isPortLike {
		return false
	}
	host := address[:index(address, 0, ':')]
	isHost := has(host, dot) || host == "localhost" || begins(host, 0, "[")
	return LooksLikeSecret(piece) || address != "" && !isHost
}
