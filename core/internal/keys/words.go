package keys

import (
	"unicode"
	"unicode/utf8"
)

// MaxLen is how many bytes at the end of a name are read.
const MaxLen = 64

// words is a name in lower case, without its punctuation.
type words struct {
	text [MaxLen]byte
	n    int
	// Bit i is set in starts when a word begins at text[i], in gaps when
	// punctuation stood before it, in dots when that was a dot, and in stops when
	// it was something that identifiers do not hold, such as a blank.
	starts, gaps, dots, stops uint64
}

type letterKind uint8

const (
	punctuation letterKind = iota
	lower
	upper
	digit
	caseless // a script with no letter case, where any letter can begin a word
)

// lastLatinMark ends the block of accents. Later marks are the vowels of scripts
// such as Devanagari.
const lastLatinMark = '\u036f'

func kindOf(r rune) letterKind {
	switch {
	case unicode.IsLower(r):
		return lower
	case unicode.IsUpper(r):
		return upper
	case '0' <= r && r <= '9':
		return digit
	case unicode.IsLetter(r), unicode.IsMark(r) && r > lastLatinMark:
		return caseless
	}
	return punctuation
}

// fold maps r to lower case. The long s and the Kelvin sign are the only runes
// that Unicode folds into ASCII.
func fold(r rune) rune {
	if r == 'ſ' {
		return 's'
	}
	if r == 'İ' {
		return r
	}
	return unicode.ToLower(r)
}

func (w *words) read(name string) {
	name = name[max(0, len(name)-MaxLen):]
	var prev, beforePrev letterKind
	var prevAt int
	var prevASCII bool
	for _, r := range name {
		kind, folded := kindOf(r), fold(r)
		if w.n+utf8.RuneLen(folded) > MaxLen {
			break
		}
		bit, ascii := uint64(1)<<w.n, folded < utf8.RuneSelf
		switch {
		case kind == punctuation:
			w.gaps |= bit
			if r == '.' {
				w.dots |= bit
			} else if r != '_' && r != '-' {
				w.stops |= bit
			}
		case kind == lower && prev == upper && ascii == prevASCII:
			if beforePrev == upper { // APIKey
				w.starts |= 1 << prevAt
			}
		case kind != prev || kind == caseless || ascii != prevASCII:
			w.starts |= bit
		}
		if kind != punctuation {
			prevAt = w.n
			w.n += utf8.EncodeRune(w.text[w.n:], folded)
		}
		prevASCII = ascii
		beforePrev = prev
		prev = kind
	}
}

func (w *words) startsAt(i int) bool { return i == w.n || w.starts>>i&1 != 0 }

// endsWith reports whether the text before end ends in suffix.
func (w *words) endsWith(end int, suffix string) bool {
	return end >= len(suffix) && string(w.text[end-len(suffix):end]) == suffix
}

// wordBefore returns where the word that ends at end begins.
func (w *words) wordBefore(end int) int {
	i := max(0, end-1)
	for i > 0 && !w.startsAt(i) {
		i--
	}
	return i
}
