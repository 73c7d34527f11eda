package scan

import (
	"math/bits"
	"slices"

	"github.com/belay/belay/core/internal/prefilter"
)

// matchers lists every matcher. Where several have a trigger at one position,
// they run in this order.
var matchers = []*matcher{
	&styleMatcher,
	&escapeMatcher,
	&keyMatcher,
	&jwkMatcher,
	&schemeMatcher,
	&userinfoMatcher,
	&urlErrorMatcher,
	&internationalPhoneMatcher,
	&mainlandPhoneMatcher,
	&jwtMatcher,
	&privateKeyMatcher,
	&vendorMatcher,
	&signedURLMatcher,
	&cardMatcher,
	&commandMatcher,
	&redisMatcher,
	&identifiedByMatcher,
	&insertMatcher,
	&duplicateEntryMatcher,
	&xmlMatcher,
	&passwordHashMatcher,
	&base64Matcher,
	&emailMatcher,
	&ipMatcher,
	&ibanMatcher,
	&nationalIDMatcher,
}

// A matcher recognises one kind of secret. To add one, declare it in a file of
// its own, with its detector if that is new, and list it in matchers.
type matcher struct {
	// detector switches the matcher on and off.
	detector Detector
	// triggers returns the patterns at which match is called. They need only be
	// necessary for a secret, because match checks the text for itself.
	triggers func(e *Engine) []trigger
	// plausible, if set, rules out a trigger before its line is set up. It must
	// not keep s, which can be many lines, and may read only a bounded part of it.
	plausible func(e *Engine, s string, p int) bool
	// match masks what it finds at l.s[p]. It returns the position up to which it
	// has read, and is not called again before that position. This keeps a line
	// that is full of triggers from being read again from each one.
	match func(l *line, p int) (readTo int)
	// afterString, if set, is called for a double-quoted string whose first trigger
	// is this matcher's. There match sees only the string's content, while afterString gets
	// the decoded content and the line around it.
	afterString func(l *line, content string, str quoted)
}

// maxMatchers is the number of bits in a set of tags. The tag of a trigger is
// the index of its matcher.
const maxMatchers = 32

// The first matchers are on in every engine, so their tags are fixed.
const (
	tagStyle prefilter.Tags = 1 << iota
	tagEscape
	tagKey
)

type (
	trigger = prefilter.Trigger
	pattern = []prefilter.Set
)

// anywhere returns triggers for the patterns.
func anywhere(patterns ...pattern) []trigger {
	list := make([]trigger, len(patterns))
	for i, p := range patterns {
		list[i].Pattern = p
	}
	return list
}

// notAfter returns triggers for the patterns where no byte of class precedes them.
func notAfter(class charClass, patterns ...pattern) []trigger {
	list := anywhere(patterns...)
	for i := range list {
		list[i].NotAfter = set(class)
	}
	return list
}

// set returns the bytes of class.
func set(class charClass) prefilter.Set {
	var members []byte
	for c := range classes {
		if classes[c]&class != 0 {
			members = append(members, byte(c))
		}
	}
	return prefilter.Of(string(members))
}

// run returns the pattern of n bytes of class.
func run(class charClass, n int) pattern { return slices.Repeat(pattern{set(class)}, n) }

// compileMatchers picks the matchers that are on, and builds their prefilter.
func (e *Engine) compileMatchers() {
	var all []trigger
	for i, m := range matchers {
		// Phone numbers are found under keys too.
		isOn := e.on.Has(m.detector) || m == &keyMatcher && e.on.Has(Phone)
		if !isOn {
			continue
		}
		tag := prefilter.Tags(1) << i
		e.matchers[i] = *m
		if m.match != nil {
			e.allTags |= tag
		}
		if m.plausible != nil {
			e.screenedTags |= tag
		}
		if m.afterString != nil {
			e.afterStringTags |= tag
		}
		for _, t := range m.triggers(e) {
			t.Tags = tag
			all = append(all, t)
		}
	}
	for _, p := range e.patterns {
		all = append(all, trigger{Pattern: p.trigger, Tags: tagPattern})
	}
	e.unscreened = prefilter.New(all)
	e.filter = e.unscreened.Screened(e.screen)
	e.noteShortEndings()
}

// tagPattern marks the triggers of the user's patterns, which have no matcher.
const tagPattern prefilter.Tags = 1 << (maxMatchers - 1)

// next returns the first plausible trigger at or after from, and its tags. With
// none, the tags are zero.
func (e *Engine) next(s string, from int) (int, prefilter.Tags) {
	p, tags := e.filter.Next(s, from)
	if counting {
		steps += p - from
	}
	if tags == 0 {
		return e.keyAtEnd(s, from)
	}
	return p, tags
}

// screen returns the tags whose matchers find the trigger at s[p] plausible.
func (e *Engine) screen(s string, p int, tags prefilter.Tags) prefilter.Tags {
	for rest := tags & e.screenedTags; rest != 0; rest &= rest - 1 {
		i := bits.TrailingZeros32(uint32(rest)) % maxMatchers
		if !e.matchers[i].plausible(e, s, p) {
			tags &^= 1 << i
		}
	}
	return tags
}
