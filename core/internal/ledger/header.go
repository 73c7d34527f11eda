package ledger

import (
	"math"
	"strconv"
	"time"

	"github.com/belay/belay/core/ratelimit"
)

// The headers that describe limits, in their canonical form. The first two are those of
// draft-ietf-httpapi-ratelimit-headers, and list every limiter. The others are from its
// early versions, and have room for one.
const (
	policyHeader    = "Ratelimit-Policy"
	stateHeader     = "Ratelimit"
	limitHeader     = "Ratelimit-Limit"
	remainingHeader = "Ratelimit-Remaining"
	resetHeader     = "Ratelimit-Reset"
)

// Headers lists every header that a limiter sets.
var Headers = [...]string{policyHeader, stateHeader, limitHeader, remainingHeader, resetHeader}

// Describe writes the headers anew, for e and every entry outside it.
func (e *Entry) Describe(header map[string][]string) {
	if e == nil {
		for _, name := range Headers {
			delete(header, name)
		}
		return
	}
	e.Outer.Describe(header)
	e.AddHeaders(header)
}

// AddHeaders adds e's limiter to what the headers say of the limiters outside it. A
// limiter in a dry run says nothing, since clients would slow down for it.
func (e *Entry) AddHeaders(header map[string][]string) {
	d := e.Charge.Decision()
	if d.Reason == ratelimit.ReasonUnavailable || e.Limiter.DryRun() {
		return
	}

	// All five values are cut from one string, and listed in one slice. The last three come
	// first, so that their digits can be copied into the others.
	var room [256]byte
	text := strconv.AppendInt(room[:0], d.Limit, 10)
	limitEnd := len(text)
	text = strconv.AppendInt(text, d.Remaining, 10)
	remainingEnd := len(text)
	text = strconv.AppendInt(text, Seconds(d.ResetAfter), 10)
	resetEnd := len(text)
	remaining, seconds := text[limitEnd:remainingEnd], text[remainingEnd:resetEnd]
	if d.Reason == ratelimit.ReasonLimited { // The time must not be later than Retry-After.
		seconds = strconv.AppendInt(nil, Seconds(max(d.RetryAfter, time.Second)), 10)
	}
	text = appendPolicy(appendList(text, header[policyHeader]), e.Limiter.Name(), e.Charge.Limit())
	policyEnd := len(text)
	all := string(appendState(appendList(text, header[stateHeader]), e.Limiter.Name(), remaining, seconds))
	values := []string{all[resetEnd:policyEnd], all[policyEnd:], all[:limitEnd], all[limitEnd:remainingEnd], all[remainingEnd:resetEnd]}

	header[policyHeader] = values[0:1:1]
	if d.Reason == ratelimit.ReasonNeverFits { // The counter was not read.
		header[limitHeader] = values[2:3:3]
		delete(header, remainingHeader)
		delete(header, resetHeader)
		return
	}
	header[stateHeader] = values[1:2:2]
	if d.Allowed && outerHasLess(header, d.Remaining) {
		return
	}
	header[limitHeader] = values[2:3:3]
	header[remainingHeader] = values[3:4:4]
	header[resetHeader] = values[4:5:5]
}

func outerHasLess(header map[string][]string, remaining int64) bool {
	outer := header[remainingHeader]
	if len(outer) == 0 {
		return false
	}
	left, err := strconv.ParseInt(outer[0], 10, 64)
	return err == nil && left <= remaining
}

// appendList appends the items that a header has already, ready for one more.
func appendList(text []byte, lines []string) []byte {
	for _, line := range lines {
		text = append(append(text, line...), ", "...)
	}
	return text
}

// appendPolicy appends a quota and its window. The window must be whole seconds, so the
// quota of any other period is scaled to keep the rate.
func appendPolicy(text []byte, name string, limit ratelimit.Limit) []byte {
	const maxInteger = 999_999_999_999_999 // of RFC 9651
	quota, window := limit.Count, Seconds(limit.Period)
	if limit.Period%time.Second != 0 {
		scaled := float64(quota) * float64(window) * float64(time.Second) / float64(limit.Period)
		quota = int64(math.Min(scaled, maxInteger))
	}
	text = appendName(text, name)
	text = strconv.AppendInt(append(text, ";q="...), quota, 10)
	return strconv.AppendInt(append(text, ";w="...), window, 10)
}

// appendState appends what is left, and for how many seconds that holds. Version 12 of
// the draft calls these a and w, and versions 8 to 11 call them r and t. A client ignores
// the parameters that it does not know, so both pairs are sent.
func appendState(text []byte, name string, remaining, seconds []byte) []byte {
	text = appendName(text, name)
	text = append(append(text, ";r="...), remaining...)
	text = append(append(text, ";t="...), seconds...)
	text = append(append(text, ";a="...), remaining...)
	return append(append(text, ";w="...), seconds...)
}

// appendName needs no escapes, since [ratelimit.New] allows none of those characters.
func appendName(text []byte, name string) []byte {
	return append(append(append(text, '"'), name...), '"')
}

// Seconds returns d in whole seconds. It rounds up, so that a client that waits that long
// has waited enough.
func Seconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }
