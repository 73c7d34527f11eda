package rules

import (
	"errors"
	"net/netip"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// scratch holds any value that a rule can have, and shows when one is longer.
type scratch [maxValueLen + utf8.UTFMax]byte

// maxSpelling is the most bytes in which a rule's value can be spelt: composing and
// folding each leave at least a third.
const maxSpelling = 9 * maxValueLen

// fold trims s and gives one form to all its spellings, in any letter case and with
// accents composed or not. A result that is too long for a rule is cut, but is still
// too long. It allocates only to compose.
func (b *scratch) fold(s string) []byte {
	s = strings.TrimSpace(s)
	if len(s) <= maxSpelling && !isASCII(s) {
		s = norm.NFC.String(s)
	}
	out := b[:0]
	for i := 0; i < len(s) && len(out) <= maxValueLen; i++ {
		c := s[i]
		if c >= utf8.RuneSelf {
			if r, size := utf8.DecodeRuneInString(s[i:]); size > 1 {
				out = utf8.AppendRune(out, leastFold(r))
				i += size - 1
				continue
			}
		} else if 'a' <= c && c <= 'z' {
			c -= 'a' - 'A'
		}
		out = append(out, c)
	}
	return out
}

func isASCII(s string) bool {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// leastFold returns the least rune that equals r under case folding.
func leastFold(r rune) rune {
	for { // SimpleFold goes up through the equals, and then round to the least.
		next := unicode.SimpleFold(r)
		if next <= r {
			return next
		}
		r = next
	}
}

// digits returns the digits of s, cut like the result of fold.
func (b *scratch) digits(s string) []byte {
	out := b[:0]
	for i := 0; i < len(s) && len(out) <= maxValueLen; i++ {
		if '0' <= s[i] && s[i] <= '9' {
			out = append(out, s[i])
		}
	}
	return out
}

var (
	errNotPrefix   = errors.New("is not an IP address or a CIDR prefix")
	errShortMapped = errors.New("is IPv4-mapped, so its length must be 96 to 128")
)

// parsePrefix reads an address or a prefix. It keeps any bits past the length.
func parsePrefix(s string) (netip.Prefix, error) {
	s = strings.TrimSpace(s)
	host, length, hasLength := strings.Cut(s, "/")
	if !hasLength {
		addr, err := netip.ParseAddr(host)
		if err != nil {
			return netip.Prefix{}, errNotPrefix
		}
		addr = addr.Unmap()
		return netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	if bare, _, hasZone := strings.Cut(host, "%"); hasZone && strings.Contains(bare, ":") {
		s = bare + "/" + length
	}
	p, err := netip.ParsePrefix(s)
	switch {
	case err != nil:
		return p, errNotPrefix
	case !p.Addr().Is4In6():
		return p, nil
	case p.Bits() < 96:
		return p, errShortMapped
	}
	return netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96), nil
}
