package scan

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/belay/belay/core/internal/prefilter"
)

// Base64 is the detector of base64 whose decoded text holds a secret.
var Base64 = newDetector("base64", onByDefault)

// base64Matcher decodes a run of base64, scans the result, and masks the whole
// run if anything is found.
//
// Only base64 of ASCII text is worth decoding, and that shows without decoding it.
// Each character stands for six bits. The top bits of a printable byte are 001,
// 010 or 011, and so each of the first three characters in a group of four can be
// only a part of the alphabet. Random base64 passes six groups once in ten million.
var base64Matcher = matcher{
	detector: Base64,
	triggers: func(*Engine) []trigger { return notAfter(alnum, encodedText) },
	match:    (*line).base64,
}

// encodedText matches the base64 of 18 bytes of text.
var encodedText = func() pattern {
	const alphabet, groups = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/", 6
	var group [4]prefilter.Set
	for c := range byte(0x7f) {
		if c < ' ' && !oneOf(c, "\t\n\r") {
			continue
		}
		group[0] = group[0].Or(prefilter.Of(alphabet[c>>2:][:1]))
		for low := range byte(4) {
			group[1] = group[1].Or(prefilter.Of(alphabet[low<<4|c>>4:][:1]))
		}
		for low := range byte(16) {
			group[2] = group[2].Or(prefilter.Of(alphabet[low<<2|c>>6:][:1]))
		}
	}
	group[3] = prefilter.Of(alphabet + "-_")
	return slices.Repeat(group[:], groups)
}()

func (l *line) base64(p int) (readTo int) {
	s := l.s
	if is(at(s, p-1), alnum) || !matchesAt(encodedText, s, p) || l.depth == maxDepth {
		return p
	}
	end, encoding := base64End(s, p)
	// What is not a whole group at the end is an error, after all the rest is decoded.
	decoded, _ := encoding.AppendDecode(l.decoded[l.depth][:0], bytesOf(s[p:end]))
	l.decoded[l.depth] = decoded
	for n := 0; n < 2 && at(s, end) == '='; n++ {
		end++
	}

	first, texts := len(l.edits), len(l.texts)
	in := l.nestedScope("")
	in.depth++
	l.scanLines(view(decoded), in, Hit{})
	found := len(l.edits) > first
	l.edits, l.texts = l.edits[:first], l.texts[:texts]
	if in.carry.kind == inPEM { // The base64 is wrapped, and the key goes on in its next lines.
		l.carry, found = carry{kind: inPEM}, true
	}
	if found {
		l.mask(p, end, Base64)
	}
	return end
}

// base64End returns the end of the base64 at s[i], without its padding, and which
// of the two alphabets it has.
func base64End(s string, i int) (int, *base64.Encoding) {
	end := skip(s, i, alnum)
	if !oneOf(at(s, end), "-_") {
		for end < len(s) && (is(s[end], alnum) || strings.IndexByte("+/", s[end]) >= 0) {
			end++
		}
		return end, base64.RawStdEncoding
	}
	return skip(s, end, base64URL), base64.RawURLEncoding
}
