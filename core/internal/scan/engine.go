// Package scan finds secrets in text and masks them.
//
// A prefilter finds the few positions that could matter, which are called
// triggers, and a matcher runs only at its own triggers (matcher.go). A matcher
// sees one line, and records edits that are applied at the end.
//
// The matchers know nothing of escaping. Where a quoted string, a
// percent-encoded URL or a coloured line needs decoding, the scanner decodes it,
// scans the result as a text of its own, and maps the edits back (view.go).
// An edit inside a string therefore never damages what is around the string.
//
// The matchers are written with a few helpers over classes of bytes (chars.go). Reading
// outside a text gives a zero byte, which counts as space, so they need no bounds checks.
//
// Most secrets are found by their name. When a separator joins the name to a
// value, the two are a field (key.go, value.go). Otherwise the name is a mention,
// and small readers look for its value further away: in the same object, the
// next element of a list, or a row of an SQL statement (pair.go).
//
// What a line leaves unfinished, such as a private key or an object whose value
// is still to come, is kept in a small state of fixed size for the next line
// (carry.go). A stream therefore never has to hold back a finished line.
package scan

import (
	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/prefilter"
	"github.com/belay/belay/core/internal/valueset"
)

// Config says what an Engine looks for.
type Config struct {
	keys.Names
	On           Detectors
	Patterns     []Pattern
	Mask         string
	PseudonymKey []byte // nil for a plain mask
	PhoneDigits  PhoneDigits
}

// DefaultConfig returns the configuration of a redactor with no options.
func DefaultConfig() Config {
	return Config{On: Defaults(), Mask: DefaultMask, PhoneDigits: PhoneDigits{First: 3, Last: 3}}
}

// Engine is a compiled Config. It is safe for concurrent use.
type Engine struct {
	// Values holds the known secrets.
	Values valueset.Set
	// Keys classifies field names.
	Keys *keys.Cache
	masker

	on          Detectors
	phoneDigits PhoneDigits
	classifier  *keys.Classifier
	patterns    []Pattern
	filter      *prefilter.Filter // finds the plausible triggers
	unscreened  *prefilter.Filter // finds them all

	matchers        [maxMatchers]matcher // by tag; zero for those that are off
	allTags         prefilter.Tags       // of the matchers that are on
	screenedTags    prefilter.Tags       // of those with a plausible function
	afterStringTags prefilter.Tags       // of those with an afterString function
	readers         []reader
	shortEndings    [32]uint32 // see keyAtEnd
}

// New compiles cfg.
func New(cfg Config) (*Engine, error) {
	classifier, err := keys.New(cfg.Names)
	if err != nil {
		return nil, err
	}
	e := &Engine{
		masker:      newMasker(cfg.Mask, cfg.PseudonymKey),
		on:          cfg.On,
		phoneDigits: cfg.PhoneDigits,
		classifier:  classifier,
		patterns:    cfg.Patterns,
	}
	e.compileMatchers()
	e.chooseReaders()
	e.Keys = keys.NewCache(e.classify)
	return e, nil
}

// On reports whether d is switched on.
func (e *Engine) On(d Detector) bool { return e.on.Has(d) }

// classify returns the class of a field's name, under this engine's detectors.
func (e *Engine) classify(name string) keys.Class {
	class := e.classifier.Classify(name)
	switchedOff := class.Is(keys.Secret) && !e.on.Has(Key) || class.Is(keys.Phone) && !e.on.Has(Phone)
	if switchedOff {
		class = 0
	}
	if class.Is(keys.Sensitive) && !e.isFoundAsKey(name) {
		class = 0 // It could not be found in a text, so it does not count as a field's name either.
	}
	// A sensitive word is no secret itself, and an identifier has no room for its value.
	tags := e.tagsIn(name)
	if tags == 0 || tags == tagKey && all(name, base64URL|dot) {
		class |= keys.Plain
	}
	if !class.Is(keys.Sensitive) && (isValueLabel(name) || NamesArguments(name)) {
		class |= keys.Dependent
	}
	return class
}

// isFoundAsKey reports whether the prefilter stops at name when it is a key in a text. It does
// not allocate, since two names that share a slot of the cache are classified again and again.
func (e *Engine) isFoundAsKey(name string) bool {
	var buf [2 * keys.MaxLen]byte
	member := view(append(append(buf[:0], name...), `":`...))
	for p, tags := e.unscreened.Next(member, 0); tags != 0; p, tags = e.unscreened.Next(member, p+1) {
		if tags&(tagKey|tagStyle) != 0 {
			return true
		}
	}
	return false
}

// tagsIn returns the tags of the plausible triggers in s. Those of keys all count,
// because judging one takes the class of its name, which is being worked out.
func (e *Engine) tagsIn(s string) prefilter.Tags {
	var found prefilter.Tags
	for p, tags := e.unscreened.Next(s, 0); tags != 0; p, tags = e.unscreened.Next(s, p+1) {
		found |= tags&tagKey | e.screen(s, p, tags&^tagKey)
	}
	return found
}

// Class returns the class of a field's name.
func (e *Engine) Class(name string) keys.Class { return e.Keys.Class(name) }

// IsTrigger reports whether name, as that of a member in JSON, can start a matcher.
func (e *Engine) IsTrigger(name string) bool {
	_, tags := e.unscreened.Next(`"`+name+`":`, 0)
	return tags != 0
}

// EndsName reports whether name can end a sensitive name that its group's name begins.
func (e *Engine) EndsName(name string) bool { return e.on.Has(Key) && e.classifier.Continues(name) }

// ClassUnder returns the class that a name takes from the group that it is in,
// as "number" does in "card".
func (e *Engine) ClassUnder(group, name string) keys.Class {
	if !e.EndsName(name) {
		return 0
	}
	return e.classifier.Classify(group+"."+name) &^ keys.Lead
}

// Quiet reports that s certainly holds nothing to mask. It is the fast path
// that most text takes, and needs no Scanner.
//
// It also returns the first trigger, so that Scan need not find it again.
func (e *Engine) Quiet(s string, local *valueset.Few) (first Hit, quiet bool) {
	first.pos, first.tags = e.next(s, 0)
	return first, first.tags == 0 && (local == nil && e.Values.Empty() || !e.Known(s, local))
}

// FirstTrigger returns the first position from which a matcher would run on s, or -1.
func (e *Engine) FirstTrigger(s string, from int) int {
	if i, tags := e.next(s, from); tags != 0 {
		return i
	}
	return -1
}

// Hit is the first trigger of a text. The zero Hit is unknown.
type Hit struct {
	pos  int
	tags prefilter.Tags
}

// Known reports whether s holds a known value, as it is or in base64.
func (e *Engine) Known(s string, local *valueset.Few) bool {
	return len(s) >= valueset.MinLen && (e.Values.In(s) || local != nil && local.In(s))
}
