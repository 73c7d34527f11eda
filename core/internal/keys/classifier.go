package keys

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Names are the user's changes to the vocabulary.
type Names struct {
	// Keys name secrets, Phone name phone numbers, and Exempt name neither.
	Keys, Phone, Exempt []string
}

// Classifier classifies names. It is safe for concurrent use.
type Classifier struct {
	byLast [256][]phrase // by the last byte of the text
	leads  map[string]bool
	exempt []string
	// follows holds, by length, the words that can continue a phrase after a blank.
	follows  [maxFollowerLen + 1][]string
	initials [maxFollowerLen + 1]uint32 // of follows, a bit for the low five bits of each first byte
	anchors  []Anchor
}

const (
	maxFollowerLen = 16
	// maxQualifiers is the most words that can follow a sensitive phrase.
	maxQualifiers = 4
)

// New returns a classifier for the built-in vocabulary and the user's names.
func New(names Names) (*Classifier, error) {
	c := &Classifier{leads: map[string]bool{}}
	for _, name := range names.Exempt {
		p, err := userPhrase(name, Exempt)
		if err != nil {
			return nil, err
		}
		c.exempt = append(c.exempt, p.text)
	}
	if err := c.addUserPhrases(names.Keys, Secret|Chosen|Grouped); err != nil {
		return nil, err
	}
	if err := c.addUserPhrases(names.Phone, Phone); err != nil {
		return nil, err
	}
	for _, group := range vocabulary {
		for name := range strings.SplitSeq(group.phrases, ",") {
			name, glued := strings.CutPrefix(strings.TrimSpace(name), "*")
			p := newPhrase(name, group.class)
			p.glued = glued
			p.qualifiable = group.qualifiable
			p.notAfter = notAfterOf[name]
			p.anchor.First = p.anchor.First && !glued
			c.add(p, name)
		}
	}
	return c, nil
}

func (c *Classifier) addUserPhrases(names []string, class Class) error {
	for _, name := range names {
		p, err := userPhrase(name, class)
		if err != nil {
			return err
		}
		c.add(p, name)
	}
	return nil
}

func (c *Classifier) add(p phrase, name string) {
	last := p.text[len(p.text)-1]
	c.byLast[last] = append(c.byLast[last], p)
	c.anchors = append(c.anchors, p.anchor)
	if p.lead != "" {
		c.leads[p.lead] = true
	}
	for _, word := range laterWords(name) {
		if n := len(word); n <= maxFollowerLen && !slices.Contains(c.follows[n], word) {
			c.follows[n] = append(c.follows[n], word)
			c.initials[n] |= 1 << (word[0] % 32)
		}
	}
}

// Anchors returns words of which every sensitive name holds one.
func (c *Classifier) Anchors() []Anchor { return c.anchors }

// Continues reports whether word can be a later word of a phrase.
func (c *Classifier) Continues(word string) bool {
	if word == "" || len(word) > maxFollowerLen || c.initials[len(word)]>>(word[0]%32)&1 == 0 {
		return false
	}
	for _, follower := range c.follows[len(word)] {
		if follower[0]|0x20 == word[0]|0x20 && strings.EqualFold(follower, word) {
			return true
		}
	}
	return false
}

// Classify returns the class of name.
func (c *Classifier) Classify(name string) Class {
	var w words
	w.read(name)
	for _, text := range c.exempt {
		start := w.n - len(text)
		if w.endsWith(w.n, text) && (start == 0 || w.dots>>start&1 != 0) {
			return Exempt
		}
	}
	for end := w.n; end > 0; end = w.dropNeutral(end) {
		if p, class := c.phraseEndingAt(&w, end); p != nil {
			return class
		}
	}
	if class := c.qualified(&w); class != 0 {
		return class
	}
	if c.leads[string(w.text[w.wordBefore(w.n):w.n])] {
		return Lead
	}
	return 0
}

// qualified returns the class of a name in which qualifiers follow a sensitive
// phrase, or zero. It drops words from the end until it meets the phrase or a
// harmless word.
func (c *Classifier) qualified(w *words) Class {
	added := Qualified
	end := w.n
	for range maxQualifiers {
		start := w.wordBefore(end)
		word := w.text[start:end]
		isEnding := w.dots>>start&1 != 0 && endings[string(word)]
		canQualify := start > 0 && w.stops>>start&1 == 0 && word[0] < utf8.RuneSelf && !isEnding
		if !canQualify || isHarmless(word) {
			return 0
		}
		if doubtful[string(word)] {
			added |= Generated | Counted
		}
		end = start
		p, class := c.phraseEndingAt(w, end)
		if p == nil {
			continue
		}
		if !p.qualifiable || class == 0 || class.Is(Counted) {
			return 0
		}
		if !class.Is(Chosen) {
			added |= Counted
		}
		return class | added
	}
	return 0
}

func isHarmless(word []byte) bool {
	n := len(word)
	isParticiple := n > 2 && string(word[n-2:]) == "ed" && !participles[string(word)]
	return isParticiple || harmless[string(word)] || word[n-1] == 's' && n > 3 && harmless[string(word[:n-1])]
}

// dropNeutral removes a number or a neutral word that ends at end, and returns
// the new end. With none, it returns zero.
func (w *words) dropNeutral(end int) int {
	if w.text[end-1]-'0' <= 9 {
		return w.wordBefore(end)
	}
	longest := 0
	for _, word := range neutral {
		if len(word) > longest && w.endsWith(end, word) && (len(word) > 3 || w.startsAt(end-len(word))) {
			longest = len(word)
		}
	}
	if longest == 0 {
		return 0
	}
	return end - longest
}

// phraseEndingAt returns the phrase that ends at end, in the singular or the
// plural, or nil. The class is zero if the word before the phrase clears it.
func (c *Classifier) phraseEndingAt(w *words, end int) (*phrase, Class) {
	p, class := c.match(w, end, false)
	mayBePlural := w.text[end-1] == 's' && end > 1 && w.gaps>>(end-1)&1 == 0
	if p == nil && mayBePlural {
		return c.match(w, end-1, true)
	}
	return p, class
}

func (c *Classifier) match(w *words, end int, plural bool) (*phrase, Class) {
	endsWord := w.startsAt(end) || plural && w.startsAt(end+1)
	phrases := c.byLast[w.text[end-1]]
	for i := range phrases {
		p := &phrases[i]
		if !w.endsWith(end, p.text) {
			continue
		}
		start := end - len(p.text)
		brokenInsideAWord := (w.gaps>>start)&(1<<len(p.text)-1)&^p.breaks != 0
		startsWell := p.glued || w.startsAt(start)
		endsWell := endsWord || p.glued && !p.anchor.Short()
		if brokenInsideAWord || !startsWell || !endsWell {
			continue
		}
		if p.clearedAt(w, start) {
			return p, 0
		}
		name := w.text[:w.n]
		return p, p.refine(string(name) == p.text || string(name) == "oldpwd", plural)
	}
	return nil, 0
}

// clearedAt reports whether the words before start make the phrase the name of
// something else, as in max_tokens and Kubernetes's imagePullSecrets.
func (p *phrase) clearedAt(w *words, start int) bool {
	if w.dots>>start&1 != 0 {
		return false
	}
	before := w.text[w.wordBefore(start):start]
	followsClearingWord := notAfter[string(before)] || p.notAfter[string(before)]
	followsPage := p.notAfter != nil && w.endsWith(start, "page")
	beginsWithAllow := w.endsWith(min(start, len("allow")), "allow")
	return followsClearingWord || followsPage || beginsWithAllow || w.endsWith(start, "imagepull")
}
