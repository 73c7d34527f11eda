package scan

import (
	"strings"

	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/valueset"
)

// SecretMembers is a short cut for the commonest record that has a secret: a line
// of compact JSON in which every trigger is the name of a sensitive string, as in
// {"user":"ada","password":"..."}. It appends the places of those strings' contents,
// which are all that Scan would mask. For any other text it reports false.
//
// The first trigger is the one that Quiet returned.
func (e *Engine) SecretMembers(dst []valueset.Span, s string, first Hit, local *valueset.Few) ([]valueset.Span, bool) {
	const simple = keys.Secret | keys.Plain
	const deciding = simple | keys.Counted | keys.Vague | keys.Lead
	if first.tags&tagKey == 0 || len(e.patterns) > 0 || !strings.HasPrefix(s, `{"`) {
		return dst, false
	}
	for p, tags := first.pos, first.tags; tags != 0; {
		start, end := skipBack(s, p, p-keys.MaxLen, base64URL), skipAtMost(s, p, keys.MaxLen, base64URL)
		isMember := at(s, start-1) == '"' && oneOf(at(s, start-2), "{,") && begins(s, end, `":"`)
		if !isMember || end-start > keys.MaxLen {
			return dst, false
		}
		value := valueset.Span{Start: end + len(`":"`)}
		value.End = nextQuote(s, value.Start, '"')
		class, text := e.Keys.Class(s[start:end]), s[value.Start:value.End]
		isSimple := class&deciding == simple && oneOf(at(s, value.End+1), ",}") && strings.IndexByte(text, '\n') < 0
		switch {
		case !isSimple:
			return dst, false
		case e.Masked(text):
		case Harmless(class, text) || e.maskEnd(text, 0) > 0:
			return dst, false
		default:
			dst = append(dst, value)
		}
		p, tags = e.next(s, value.End)
	}
	return dst, !e.Known(s, local)
}

// scanSecretMembers is scanLine by the short cut of SecretMembers. It reports false
// for ok if the short cut does not apply, or a pseudonym would have to be worked out.
func (sc *Scanner) scanSecretMembers(s string, first Hit) (found, ok bool) {
	if sc.Pseudonymous() {
		return false, false
	}
	sc.spans, ok = sc.SecretMembers(sc.spans[:0], s, first, sc.Local)
	if !ok {
		return false, false
	}
	sc.begin(s)
	for _, member := range sc.spans {
		sc.edits = append(sc.edits, edit{start: member.Start, end: member.End, detector: Key, final: sc.mask == DefaultMask})
	}
	return len(sc.edits) > 0, true
}
