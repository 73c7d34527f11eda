package keys

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// phrase is a sensitive name.
type phrase struct {
	text        string // its words, joined
	breaks      uint64 // the offsets in text where punctuation may stand
	lead        string // its first word, if it has several
	anchor      Anchor
	class       Class
	glued       bool // may end a longer word
	qualifiable bool
	notAfter    map[string]bool
}

// Anchor is a word that a text must hold for a phrase to be in it.
// At most one word of the phrase follows it.
type Anchor struct {
	Word string
	// Next is the word after it in the phrase, if there is one.
	Next string
	// First is set when it must begin a word.
	First bool
}

// Short reports whether the word is so short that it counts only when no
// lower-case letter follows it, other than Next or a plural s.
func (a Anchor) Short() bool { return len(a.Word) < 5 }

func userPhrase(name string, class Class) (phrase, error) {
	if len(name) > MaxLen {
		return phrase{}, fmt.Errorf("key %q is longer than %d bytes", name, MaxLen)
	}
	if len(split(name)) == 0 {
		return phrase{}, fmt.Errorf("key %q has no letter or digit", name)
	}
	return newPhrase(name, class), nil
}

func newPhrase(name string, class Class) phrase {
	p := phrase{class: class}
	list := split(name)
	for i, word := range list {
		p.breaks |= 1 << len(p.text)
		p.text += word
		isLast := i == len(list)-1
		if !isLast && (i == 0 || !generic[word]) {
			p.anchor = Anchor{Word: word, Next: list[i+1], First: i == 0}
		} else if i == 0 || isLast && !generic[word] && len(word) > 2 {
			p.anchor = Anchor{Word: word, First: i == 0}
		}
	}
	if len(list) > 1 {
		p.lead = list[0]
	}
	// In a script with no letter case each letter is a word, and one letter is
	// far too common to look for.
	if strings.ContainsFunc(name, func(r rune) bool { return kindOf(r) == caseless }) {
		p.anchor = Anchor{Word: longestRun(name)}
		p.lead = ""
	}
	return p
}

// longestRun returns the longest part of name that has no punctuation.
func longestRun(name string) string {
	var longest string
	for run := range strings.FieldsFuncSeq(name, func(r rune) bool { return kindOf(r) == punctuation }) {
		if len(run) > len(longest) {
			longest = run
		}
	}
	return strings.Map(fold, longest)
}

// split returns the words of name.
func split(name string) []string {
	var w words
	w.read(name)
	var list []string
	for end := w.n; end > 0; {
		start := w.wordBefore(end)
		list = append([]string{string(w.text[start:end])}, list...)
		end = start
	}
	return list
}

// laterWords returns the words of name that a blank can stand before.
func laterWords(name string) []string {
	if utf8.RuneCountInString(name) == len(name) {
		return split(name)[1:]
	}
	return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return unicode.IsSpace(r) || r == '_' })[1:]
}

// refine adjusts the class for a phrase that is the whole name, or is plural.
func (p *phrase) refine(alone, plural bool) Class {
	class := p.class
	switch {
	case p.text == "session" && !plural:
		class |= Lead
	case alone && p.text == "pwd":
		class |= Dir
	case alone && p.text == "pass":
		class |= Vague | Counted
	case plural && (p.text == "token" || p.text == "pin" || p.text == "otp"):
		class |= Counted
	case plural && class.Is(Vague):
		return 0
	}
	return class
}
