package scan

import "strings"

// LooksLikeSecret reports whether a word, on its own, looks like a password or a
// generated value: it mixes letters with digits or signs, or its letter case is
// random. Versions, durations, host names, paths and algorithms do not.
func LooksLikeSecret(text string) bool {
	const minLen, sampleLen = 6, 256
	sample := text[:min(len(text), sampleLen)]
	if len(sample) < minLen || has(sample, space) || !has(sample, letter) {
		return false
	}
	hasSign := strings.ContainsAny(sample[1:len(sample)-1], "!@#$%^&*+~") || sample[len(sample)-1] == '=' && len(sample) >= 16
	if !has(sample, digit) && !hasSign && !hasRandomCase(sample) {
		return false
	}
	return !isTechnicalTerm(sample) && !isAddress(sample) && !isReference(text)
}

// hasRandomCase reports whether the letter case changes more often than it does
// in camelCase.
func hasRandomCase(text string) bool {
	const minLen = 12
	changes := 0
	for i := 1; i < len(text); i++ {
		if is(text[i-1], lowercase) && is(text[i], uppercase) {
			changes++
		}
	}
	return len(text) >= minLen && changes*5 >= len(text)
}

// technicalWords are what is left of a term or a quantity without its digits.
var technicalWords = newWordSet(`sha md utf base oauth hs rs es ps aes des rsa dsa ecdsa ed pbkdf argon id scrypt bcrypt
	hmac gcm cbc poly chacha blake crc x p pkcs asn int uint float http tls ssl ssh ipv tcp udp rfc v rc alpha beta
	t z h m s ms us ns d sec min kb mb gb kib mib b bit bits byte bytes char chars st nd rd th amd arm go`)

// isTechnicalTerm reports whether text is like sha256, v1.2.3 or 1h30m.
func isTechnicalTerm(text string) bool {
	const maxWords = 4
	words := 0
	for i := until(text, 0, letter); i < len(text); words++ {
		end := skip(text, i, letter)
		if words == maxWords || !technicalWords.has(text[i:end]) {
			return false
		}
		i = until(text, end, letter)
	}
	return !strings.ContainsAny(text, "!@#$%^&*")
}

// isAddress reports whether text is a URL, an e-mail address, or the name of a
// host or a file, perhaps with a port or a line number.
func isAddress(text string) bool {
	if strings.Contains(text, "://") {
		return true
	}
	end := skipBack(text, len(text), 0, digit)
	if at(text, end-1) == ':' {
		text = text[:end-1]
	}
	last := skipBack(text, len(text), 0, lowercase)
	hasExtension := at(text, last-1) == '.' && len(text)-last >= 2 && len(text)-last <= 8
	return hasExtension && !has(text[index(text, 0, '@')%len(text):], uppercase)
}

// isIdentifier reports whether text is words that are joined by hyphens or
// underscores, each with at most a short number after it: address_line1, X-B3-TraceId.
func isIdentifier(text string) bool {
	parts := 0
	for i := 0; i < len(text); parts++ {
		letters := skip(text, i, letter)
		end := skipAtMost(text, letters, 3, digit)
		if end < len(text) && !is(text[end], hyphen|underscore|dot) || hasRandomCase(text[i:letters]) {
			return false
		}
		i = end + 1
	}
	return parts > 1
}
