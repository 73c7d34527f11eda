package scan

import (
	"slices"
	"strings"

	"github.com/belay/belay/core/internal/prefilter"
)

// Card is the detector of payment cards.
var Card = newDetector("card", onByDefault)

var cardMatcher = matcher{
	detector: Card,
	triggers: func(*Engine) []trigger {
		between := pattern{set(digit).Or(prefilter.Of(" -"))} // what 4-4-4-4, 4-6-5 and a plain number have in common
		number := slices.Concat(pattern{prefilter.Range('2', '6')}, run(digit, 3), between, run(digit, 4), between, run(digit, 1), between, run(digit, 1))
		return append(notAfter(word, number), anywhere(slices.Concat(prefilter.Exact("%B"), run(digit, 13)))...)
	},
	// Parts of a UUID look like the start of a card number.
	plausible: func(_ *Engine, s string, p int) bool {
		continuesWord := is(at(s, p-1), dot|hyphen) && is(at(s, p-2), alnum) && at(s, p-3) != '\\'
		return s[p] == '%' || !continuesWord
	},
	match: func(l *line, p int) int {
		l.trackOne(p)
		l.card(p)
		return p
	},
}

// issuers gives, for each card network, a range of leading digits and the
// lengths that it issues.
var issuers = []struct {
	low, high string // the first four digits
	lengths   []int
}{
	{"4000", "4999", []int{13, 16, 19}}, // Visa
	{"5100", "5599", []int{16}},         // Mastercard
	{"2221", "2720", []int{16}},         // Mastercard
	{"3400", "3499", []int{15}},         // American Express
	{"3700", "3799", []int{15}},         // American Express
	{"3528", "3589", []int{16, 19}},     // JCB
	{"3000", "3059", []int{14, 16}},     // Diners Club
	{"3600", "3699", []int{14, 16}},     // Diners Club
	{"3800", "3999", []int{14, 16}},     // Diners Club
	{"2200", "2204", []int{16, 19}},     // Mir
	{"5000", "5099", []int{16, 19}},     // Maestro, Elo, Verve
	{"5600", "6999", []int{16, 19}},     // Discover, UnionPay, Maestro, RuPay
}

const minCardDigits, maxCardDigits = 13, 19

// isCard checks the issuer, length and Luhn sum of the digits in s, which begins with
// at least four.
func isCard(s string) bool {
	length, sum := 0, 0
	for i := len(s) - 1; i >= 0; i-- {
		if !is(s[i], digit) {
			continue
		}
		d := int(s[i] - '0')
		if length%2 == 1 { // Luhn doubles every second digit, and adds the digits of the result.
			d = 2*d%10 + 2*d/10
		}
		sum += d
		length++
	}
	if sum%10 != 0 {
		return false
	}
	for _, issuer := range issuers {
		if issuer.low <= s[:4] && s[:4] <= issuer.high {
			return slices.Contains(issuer.lengths, length)
		}
	}
	return false
}

// standsAlone reports whether s[start:end] is not part of a longer word or number.
func standsAlone(s string, start, end int) bool {
	before, after := at(s, start-1), at(s, end)
	continuesWord := is(before, word) || is(before, dot|hyphen) && is(at(s, start-2), alnum)
	goesOn := is(after, word) || is(after, dot|hyphen) && is(at(s, end+1), digit)
	return !continuesWord && !goesOn
}

// card masks all but the last four digits of a card number at p.
func (l *line) card(p int) {
	s := l.s
	if c := s[p]; c < '2' || c > '6' || is(at(s, p-1), word) {
		return
	}
	end := skipAtMost(s, p, maxCardDigits+1, digit)
	if end-p == 4 && oneOf(at(s, end), " -") {
		l.groupedCard(p)
		return
	}
	if end-p < minCardDigits || !standsAlone(s, p, end) || at(s, p-1) == '-' || !isCard(s[p:end]) {
		return
	}
	// One random number in ten passes the checksum, so the name decides. Most
	// 64-bit IDs have 19 digits, and few cards do.
	isID, namesCard := l.nameOfNumber(p, end)
	if isID || end-p == maxCardDigits && !namesCard {
		return
	}
	start, end, quotes := l.bareNumber(p, end)
	l.star(start, end, 0, 4, Card, quotes)
}

// trackOne masks the first track of a card's stripe, %B number ^ name ^ data ?.
func (l *line) trackOne(p int) {
	const maxTrackLen = 79
	s, start := l.s, p+len("%B")
	end := skipAtMost(s, start, maxCardDigits, digit)
	if !begins(s, p, "%B") || end-start < minCardDigits || at(s, end) != '^' || !isCard(s[start:end]) {
		return
	}
	l.mask(start, index(s[:untilAtMost(s, end, maxTrackLen, control|quote)], end, '?'), Card)
}

// cardLayouts are the lengths of the groups in which card numbers are printed.
var cardLayouts = [][]int{{4, 4, 4, 4}, {4, 4, 4, 4, 3}, {4, 6, 5}, {4, 6, 4}}

// groupedCard masks a card number at p that is written in groups.
func (l *line) groupedCard(p int) {
	for _, layout := range cardLayouts {
		end, ok := layoutEnd(l.s, p, layout)
		if ok && standsAlone(l.s, p, end) && isCard(l.s[p:end]) {
			l.star(p, end, 0, 4, Card, 0)
			return
		}
	}
}

// layoutEnd returns the end of the groups of digits at s[start], if they have these
// lengths and the same separator. The caller has checked the first group.
func layoutEnd(s string, start int, layout []int) (end int, ok bool) {
	end = start + layout[0]
	separator := at(s, end)
	for _, length := range layout[1:] {
		next := end + 1 + length
		if at(s, end) != separator || skipAtMost(s, end+1, length+1, digit) != next {
			return 0, false
		}
		end = next
	}
	return end, true
}

var (
	cardWords   = newWordSet(`card cards pan cc credit debit visa mastercard maestro unionpay jcb discover`)
	numberWords = newWordSet(`number num no nr`)
	idWords     = newWordSet(`id uuid guid uid gid pid sid xid ts time timestamp at date epoch unix now since until
		start end created updated expires deadline duration elapsed latency ns us ms nano micro milli seq sequence
		offset lsn nonce hash checksum crc digest fingerprint trace span parent order invoice user tenant customer
		org owner author actor session request req correlation txn tx transaction job task run build event
		ref reference key version revision rev generation size length byte count total snowflake cursor
		inode imei serial tracking shipment ticket shard partition node seed sku item product channel guild
		thread worker batch block blk index`)
)

var (
	// personWords name an ID in a field, but in a sentence anything can follow them.
	personWords      = newWordSet(`user tenant customer org owner author actor`)
	chineseCardWords = strings.Fields(`卡 银联 銀聯 账号 账户`)
)

// NamesID reports whether the name is that of an ID, a time or a size, whose
// digits are no card or phone number.
func NamesID(name string) bool {
	last := lastWord(name)
	return (idWords.has(last) || idWords.has(trimPlural(last))) && !personWords.has(last)
}

// nameOfNumber reports what the words before l.s[start:end] call the number.
func (l *line) nameOfNumber(start, end int) (isID, isCard bool) {
	name := chineseNameBefore(l.s, start)
	if name == "" && end-start == len(l.s) {
		name = chineseNameBefore(l.before, len(l.before))
	}
	if name != "" {
		isCard = containsAnyWord(name, chineseCardWords)
		return !isCard && containsAnyWord(name[max(0, len(name)-4*wideLen):], chineseIDWords), isCard
	}
	name, previous := l.nameBefore(start, end)
	if personWords.has(name) && at(l.s, start-1) == ' ' && is(at(l.s, start-2), letter) {
		return false, false
	}
	isID = idWords.has(name) || idWords.has(trimPlural(name)) || numberWords.has(name) && idWords.has(previous)
	return isID, cardWords.has(name) || cardWords.has(previous)
}

func trimPlural(w string) string {
	if at(w, len(w)-1)|0x20 == 's' {
		return w[:len(w)-1]
	}
	return w
}

// nameBefore returns the last two words before p, looking past punctuation and
// the numbers of a list. If the text has no words of its own, and the number ends
// at after, they are those of its field's name.
func (l *line) nameBefore(p, after int) (name, previous string) {
	const reach = 2048
	s := l.s[max(0, p-reach):p]
	end := backTo(s, len(s), 0, letter)
	if end == 0 && !has(l.s[after:min(len(l.s), after+maxGap)], letter) {
		s = l.before[max(0, len(l.before)-reach):]
		end = backTo(s, len(s), 0, letter)
	}
	start := wordStart(s, end)
	gap := skipBack(s, start, start-1, underscore|hyphen|dot|blank)
	return s[start:end], s[wordStart(s, gap):gap]
}

// wordStart returns the start of the word that ends at end, in any letter case.
func wordStart(s string, end int) int {
	if at(s, end-1) == 's' && is(at(s, end-2), uppercase) && is(at(s, end-3), uppercase) { // IDs
		return skipBack(s, end-1, 0, uppercase)
	}
	if start := skipBack(s, end, 0, lowercase); start < end {
		return skipBack(s, start, start-1, uppercase)
	}
	return skipBack(s, end, 0, uppercase)
}

// MayMask reports whether a built-in detector could mask n for its digits alone.
// It rules out Unix times in any unit, which begin with 1.
func (e *Engine) MayMask(n uint64) bool {
	const smallestCard = 2e12
	if n < smallestCard {
		return false
	}
	if e.on.Has(NationalID) {
		return true
	}
	first := n / 1e12
	for first >= 10 {
		first /= 10
	}
	return 2 <= first && first <= 6
}
