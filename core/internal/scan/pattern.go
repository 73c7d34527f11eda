package scan

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/belay/belay/core/internal/prefilter"
	"github.com/belay/belay/core/internal/valueset"
)

// Pattern is a user's regular expression.
type Pattern struct {
	re      *regexp.Regexp
	trigger pattern
	literal string // that every match holds; empty if letter case is ignored
}

// NewPattern compiles expr and finds the literal that triggers it.
func NewPattern(expr string) (Pattern, error) {
	re, err := regexp.Compile(expr)
	if err != nil {
		return Pattern{}, err
	}
	if re.MatchString("") {
		return Pattern{}, errors.New("it matches the empty string")
	}
	tree, err := syntax.Parse(expr, syntax.Perl)
	if err != nil {
		return Pattern{}, err
	}
	p := Pattern{re: re, trigger: pattern{prefilter.Set{}.Not()}}
	switch lit := longestLiteral(tree.Simplify()); {
	case lit == nil:
	case lit.Flags&syntax.FoldCase != 0:
		p.trigger = foldedPattern(string(lit.Rune))
	default:
		p.literal = string(lit.Rune)
		p.trigger = prefilter.Exact(p.literal)
	}
	return p, nil
}

// longestLiteral returns the longest literal that every match of re holds, or nil.
func longestLiteral(re *syntax.Regexp) *syntax.Regexp {
	if re.Op == syntax.OpLiteral {
		return re
	}
	if re.Op != syntax.OpConcat && re.Op != syntax.OpCapture && re.Op != syntax.OpPlus {
		return nil
	}
	var longest *syntax.Regexp
	for _, sub := range re.Sub {
		if lit := longestLiteral(sub); lit != nil && (longest == nil || len(lit.Rune) > len(longest.Rune)) {
			longest = lit
		}
	}
	return longest
}

// findPatterns masks each match, or its first group if the pattern has one.
func (sc *Scanner) findPatterns(text string, in scope) {
	for i, p := range sc.patterns {
		if !strings.Contains(text, p.literal) {
			continue
		}
		sc.spans = sc.spans[:0]
		group, start := 2*min(1, p.re.NumSubexp()), 0
		for s := range strings.Lines(text) {
			if strings.Contains(s, p.literal) {
				for _, m := range p.re.FindAllStringSubmatchIndex(strings.TrimRight(s, "\r\n"), -1) {
					if m[group] < m[group+1] {
						sc.spans = append(sc.spans, valueset.Span{Start: start + m[group], End: start + m[group+1]})
					}
				}
			}
			start += len(s)
		}
		sc.maskSpans(text, in, Patterns+Detector(i))
	}
}

// HasPatterns reports whether the user gave any patterns.
func (e *Engine) HasPatterns() bool { return len(e.patterns) > 0 }

// foldedPattern matches text in any letter case, or as much of its start as has
// the same length in every case. Runes that fold into ASCII are left to styleMatcher.
func foldedPattern(text string) pattern {
	var p pattern
	for _, r := range text {
		if r < utf8.RuneSelf {
			p = append(p, prefilter.Fold(string(r))...)
			continue
		}
		own := prefilter.Exact(string(r))
		sameLen := true
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			bytes := prefilter.Exact(string(other))
			sameLen = sameLen && len(bytes) == len(own)
			for i := range min(len(own), len(bytes)) {
				own[i] = own[i].Or(bytes[i])
			}
		}
		p = append(p, own...)
		if !sameLen {
			break
		}
	}
	return p
}
