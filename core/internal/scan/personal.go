package scan

import (
	"slices"
	"strings"

	"github.com/belay/belay/core/internal/prefilter"
)

// These detectors find personal data by its shape.
var (
	// Email is the detector of e-mail addresses.
	Email = newDetector("email", offByDefault)
	// IP is the detector of IPv4 and IPv6 addresses.
	IP = newDetector("ip", offByDefault)
	// IBAN is the detector of international bank account numbers.
	IBAN = newDetector("iban", offByDefault)
	// NationalID is the detector of US social security and Chinese resident numbers.
	NationalID = newDetector("national-id", offByDefault)
)

var emailMatcher = matcher{
	detector: Email,
	triggers: func(*Engine) []trigger { return anywhere(prefilter.Exact("@")) },
	match: func(l *line, p int) int {
		if l.s[p] == '@' {
			l.email(p)
		}
		return p
	},
}

var ipMatcher = matcher{
	detector: IP,
	triggers: func(*Engine) []trigger {
		d, h := set(digit), set(hex)
		return anywhere(pattern{d, prefilter.Of("."), d}, prefilter.Exact("::"), pattern{h, prefilter.Of(":"), h})
	},
	match: (*line).address,
}

var ibanMatcher = matcher{
	detector: IBAN,
	triggers: func(*Engine) []trigger { return notAfter(alnum, slices.Concat(run(uppercase, 2), run(digit, 2))) },
	match: func(l *line, p int) int {
		if !is(at(l.s, p-1), word) {
			l.iban(p)
		}
		return p
	},
}

var nationalIDMatcher = matcher{
	detector: NationalID,
	triggers: func(*Engine) []trigger {
		dash := prefilter.Exact("-")
		return notAfter(alnum, slices.Concat(run(digit, 3), dash, run(digit, 2), dash), run(digit, 17))
	},
	match: func(l *line, p int) int {
		if !is(at(l.s, p-1), word) {
			l.socialSecurityNumber(p)
			l.residentID(p)
		}
		return p
	},
}

// email masks the address whose @ is at p.
func (l *line) email(p int) {
	const maxLocalPart, maxDomain = 64, 255
	s, start := l.s, p
	for start > max(0, p-maxLocalPart) && (is(s[start-1], nameChar) || s[start-1] == '+') {
		start--
	}
	start = skip(s[:p], start, dot)
	end := skipBack(s, skipAtMost(s, p+1, maxDomain, alnum|hyphen|dot|nonASCII), p+1, dot|hyphen)
	topLevel := skipBack(s, end, p+1, letter|nonASCII)
	hasDomain := end-topLevel >= 2 && topLevel > p+2 && s[topLevel-1] == '.'
	inURL := begins(s, start-2, "//") || at(s, start-1) == ':' && at(s, end) == '/'
	inGitRemote := at(s, end) == ':' && is(at(s, end+1), alnum)
	if start < p && hasDomain && !inURL && !inGitRemote {
		l.mask(start, end, Email)
	}
}

// address masks the IP addresses in the run of hex digits, dots and colons at p.
func (l *line) address(p int) (readTo int) {
	s, start, end := l.s, p, p
	inRun := func(c byte) bool { return is(c, hex|dot) || c == ':' }
	if !inRun(s[p]) {
		return p
	}
	for start > 0 && inRun(s[start-1]) {
		start--
	}
	for inRun(at(s, end)) {
		end++
	}
	// The run can begin in the word before it: "source:2001:db8::1".
	from, to := start, skipBack(s, end, start, dot)
	if is(at(s, from-1), word) || s[from] == ':' && at(s, from+1) != ':' {
		from = min(index(s[:end], from, ':')+1, to)
	}
	if to > from+1 && s[to-1] == ':' && s[to-2] != ':' {
		to--
	}
	if !is(at(s, to), word) && isIPv6(s[from:to]) {
		l.mask(from, to, IP)
		return end
	}
	l.ipv4Addresses(start, end)
	return end
}

// ipv4Addresses masks the IPv4 addresses in l.s[start:end].
func (l *line) ipv4Addresses(start, end int) {
	s := l.s
	for from := start; from < end; {
		next := max(skip(s[:end], from, digit|dot), from+1)
		to := skipBack(s, next, from, dot)
		isInWord := is(at(s, from-1), word) || is(at(s, to), word)
		if !isInWord && isIPv4(s[from:to]) {
			l.mask(from, to, IP)
		}
		from = next
	}
}

func isIPv4(s string) bool {
	parts := 0
	for part := range strings.SplitSeq(s, ".") {
		parts++
		if part == "" || len(part) > 3 || !all(part, digit) || len(part) == 3 && part > "255" {
			return false
		}
	}
	return parts == 4
}

// isIPv6 stands in for netip.ParseAddr, whose errors allocate.
func isIPv6(s string) bool {
	head, tail, short := strings.Cut(s, "::")
	groups := 0
	for _, half := range [...]string{head, tail} {
		for group := range strings.SplitSeq(half, ":") {
			switch {
			case half == "":
			case group != "" && len(group) <= 4 && all(group, hex):
				groups++
			case isIPv4(group) && strings.HasSuffix(s, group):
				groups += 2
			default:
				return false
			}
		}
	}
	if short {
		return groups < 8 && has(s, digit)
	}
	return groups == 8 && len(s) != len("00:11:22:33:44:55:66:77")
}

// iban masks an account number that passes the ISO 7064 mod-97 check. The check reads
// the account first and the country and check digits last. Words can follow a number
// that is written in groups, so the longest number that passes is taken.
func (l *line) iban(p int) {
	const headLen, groupLen, minLen, maxLen = 4, 4, 15, 34
	s := l.s
	if skipAtMost(s, p, 3, uppercase) != p+2 || skipAtMost(s, p+2, 2, digit) != p+headLen {
		return
	}
	head, isGrouped := s[p:p+headLen], at(s, p+headLen) == ' '
	remainder, end := 0, 0
	for i, length := p+headLen, headLen; length < maxLen; i++ {
		if isGrouped && length%groupLen == 0 && at(s, i) == ' ' {
			i++
		}
		if !is(at(s, i), uppercase|digit) {
			break
		}
		remainder = mod97(remainder, s[i:i+1])
		length++
		if length >= minLen && !is(at(s, i+1), word) && mod97(remainder, head) == 1 {
			end = i + 1
		}
	}
	if end > 0 {
		l.mask(p, end, IBAN)
	}
}

// mod97 returns the remainder of a number after text is appended to its digits. The
// letters A to Z stand for 10 to 35.
func mod97(remainder int, text string) int {
	for _, c := range []byte(text) {
		if is(c, digit) {
			remainder = (remainder*10 + int(c-'0')) % 97
		} else {
			remainder = (remainder*100 + int(c-'A') + 10) % 97
		}
	}
	return remainder
}

// socialSecurityNumber masks a US number written 123-45-6789, if it can be issued.
func (l *line) socialSecurityNumber(p int) {
	const size = len("123-45-6789")
	if len(l.s)-p < size {
		return
	}
	s := l.s[p : p+size]
	area, group, serial := s[:3], s[4:6], s[7:]
	hasShape := s[3] == '-' && s[6] == '-' && countDigits(s) == 9
	isAreaIssued := area != "000" && area != "666" && area[0] != '9'
	canBeIssued := isAreaIssued && group != "00" && serial != "0000"
	if hasShape && canBeIssued && standsAlone(l.s, p, p+size) {
		l.mask(p, p+size, NationalID)
	}
}

// residentID masks a Chinese number: region, date of birth, sequence, and an
// ISO 7064 mod 11-2 check character.
func (l *line) residentID(p int) {
	const size = 18
	if skipAtMost(l.s, p, size-1, digit) != p+size-1 || len(l.s)-p < size || !standsAlone(l.s, p, p+size) {
		return
	}
	s, sum := l.s[p:p+size], 0
	for i := range size - 1 {
		sum = (sum + int(s[i]-'0')) * 2 % 11
	}
	century, month, day := s[6:8], s[10:12], s[12:14]
	passesCheck := toLower(s[size-1]) == "10x98765432"[sum]
	isRegion := '1' <= s[0] && s[0] <= '8'
	isCentury := century == "19" || century == "20"
	isDayOfYear := "01" <= month && month <= "12" && "01" <= day && day <= "31"
	if passesCheck && isRegion && isCentury && isDayOfYear {
		start, end, quotes := l.bareNumber(p, p+size)
		l.maskAs(start, end, NationalID, quotes)
	}
}
