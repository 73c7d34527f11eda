package request

import (
	"iter"
	"net/netip"
	"slices"
	"strings"
)

// addressesFromRight yields the addresses in the lines of X-Forwarded-For or, if rfc7239
// is set, of Forwarded. An entry that cannot be read gives the zero Addr.
func addressesFromRight(lines []string, rfc7239 bool) iter.Seq[netip.Addr] {
	return func(yield func(netip.Addr) bool) {
		for _, line := range slices.Backward(lines) {
			for line != "" {
				var entry string
				line, entry = cutLast(line, ',', rfc7239)
				if entry == "" {
					continue
				}
				if rfc7239 {
					entry = forParameter(entry)
				}
				if !yield(parseAddress(entry)) {
					return
				}
			}
		}
	}
}

// forParameter returns the value of "for" in one element of a Forwarded header, such as
// for="[2001:db8::7]:443";proto=https. It returns "" unless there is exactly one.
func forParameter(element string) string {
	var found string
	count := 0
	for element != "" {
		var pair string
		element, pair = cutLast(element, ';', true)
		name, value, _ := strings.Cut(pair, "=")
		if strings.EqualFold(name, "for") {
			found = strings.Trim(value, `"`)
			count++
		}
	}
	if count != 1 {
		return ""
	}
	return found
}

// cutLast cuts a list at its last separator, and trims the last item. If quoting is set,
// a separator inside a quoted string does not count.
//
// It scans from the right because the client wrote the left end. A scan from the left
// would let the client open a quotation that swallows what the proxies appended.
func cutLast(list string, separator byte, quoting bool) (rest, last string) {
	quoted := false
	for i := len(list) - 1; i >= 0; i-- {
		switch {
		case list[i] == separator && !quoted:
			return list[:i], strings.TrimSpace(list[i+1:])
		case list[i] == '"' && quoting && !endsInEscape(list[:i]):
			quoted = !quoted
		}
	}
	return "", strings.TrimSpace(list)
}

// endsInEscape reports whether text ends in an odd number of backslashes.
func endsInEscape(text string) bool {
	backslashes := len(text) - len(strings.TrimRight(text, `\`))
	return backslashes%2 == 1
}
