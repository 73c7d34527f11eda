package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/zricethezav/gitleaks/v8/config"

	"github.com/belay/belay/internal/bench"
)

// tokensPerRule is how many tokens are generated for a rule. A tool catches the
// rule if it finds nine in ten, since each tool passes over a few unlikely ones.
const tokensPerRule = 50

// needsKeyword is in the expression of each rule that finds a value by the word
// before it, and not by its shape.
const needsKeyword = `(?:[ \t\w.-]{0,20})`

// notPrefixed lists the other rules that are for a syntax and not for a token.
var notPrefixed = []string{
	"curl-auth-header", "curl-auth-user", "freemius-secret-key", "kubernetes-secret-yaml", "nuget-config-password",
	"private-key", "sidekiq-sensitive-url",
}

// generateTokens returns random matches of each of gitleaks's rules that has a
// distinctive prefix, by the rule's name.
func generateTokens(cfg config.Config) map[string][]string {
	random := rand.New(rand.NewPCG(1, 1)) //nolint:gosec // Each run must have the same tokens.
	tokens := map[string][]string{}
	for _, id := range slices.Sorted(maps.Keys(cfg.Rules)) {
		rule := cfg.Rules[id]
		if rule.Regex == nil || strings.Contains(rule.Regex.String(), needsKeyword) || slices.Contains(notPrefixed, id) {
			continue
		}
		tree := bench.Must(syntax.Parse(rule.Regex.String(), syntax.Perl))
		for range tokensPerRule {
			var b strings.Builder
			generate(&b, random, tokenPart(tree))
			tokens[id] = append(tokens[id], b.String())
		}
	}
	return tokens
}

// tokenPart returns the part of an expression that matches the token. Many rules
// put that in a group, between expressions for the text around it.
func tokenPart(re *syntax.Regexp) *syntax.Regexp {
	if re.Op != syntax.OpConcat || len(re.Sub) > 3 {
		return re
	}
	i := slices.IndexFunc(re.Sub, func(sub *syntax.Regexp) bool { return sub.Op == syntax.OpCapture })
	if i < 0 || slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return sub.Op == syntax.OpLiteral }) {
		return re
	}
	return re.Sub[i]
}

// generate writes a random match of re.
func generate(b *strings.Builder, random *rand.Rand, re *syntax.Regexp) {
	repeat := func(least, most int) {
		for range least + random.IntN(most-least+1) {
			generate(b, random, re.Sub[0])
		}
	}
	const unbounded = 24 // how much longer than its least an open-ended run can be
	switch re.Op {
	case syntax.OpLiteral:
		text := string(re.Rune)
		if re.Flags&syntax.FoldCase != 0 {
			text = realCase(text)
		}
		b.WriteString(text)
	case syntax.OpCharClass:
		b.WriteByte(pickFrom(random, re.Rune))
	case syntax.OpAnyCharNotNL, syntax.OpAnyChar:
		b.WriteByte('.') // These rules mean a dot, and have not escaped it.
	case syntax.OpConcat, syntax.OpCapture:
		for _, sub := range re.Sub {
			generate(b, random, sub)
		}
	case syntax.OpAlternate:
		generate(b, random, re.Sub[random.IntN(len(re.Sub))])
	case syntax.OpQuest:
		repeat(0, 1)
	case syntax.OpStar, syntax.OpPlus:
		repeat(unbounded/2, unbounded)
	case syntax.OpRepeat:
		if re.Max < 0 {
			repeat(re.Min, re.Min+unbounded)
		} else {
			repeat(re.Min, re.Max)
		}
	}
}

// realCase spells a prefix as its vendor does, where a rule ignores letter case.
func realCase(prefix string) string {
	for _, known := range []string{"CLOJARS_", "eyJrIjoi"} {
		if strings.EqualFold(prefix, known) {
			return known
		}
	}
	return strings.ToLower(prefix)
}

// pickFrom returns a printable byte from the ranges of a character class. It
// leaves out the backslash, which some rules allow for tokens inside strings.
func pickFrom(random *rand.Rand, ranges []rune) byte {
	var members []byte
	for pair := range slices.Chunk(ranges, 2) {
		for c := max(pair[0], ' '); c <= min(pair[1], '~'); c++ {
			if c != '\\' {
				members = append(members, byte(c))
			}
		}
	}
	return members[random.IntN(len(members))]
}

// recall returns how many rules s catches, with each token in a sentence that
// gives no hint of it.
func recall(s scanner, tokens map[string][]string, show bool) int {
	caught := 0
	for _, id := range slices.Sorted(maps.Keys(tokens)) {
		var missed []string
		for _, token := range tokens[id] {
			if !s.finds("upstream rejected " + token + " after 3 tries") {
				missed = append(missed, token)
			}
		}
		if len(missed) <= tokensPerRule/10 {
			caught++
		}
		if show && len(missed) > 0 {
			fmt.Printf("%s: %d of %d missed, such as %s\n", id, len(missed), tokensPerRule, missed[0])
		}
	}
	return caught
}
