package redact

import (
	"cmp"
	"encoding/base64"
	"log/slog"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/belay/belay/core/internal/jsonbytes"
	"github.com/belay/belay/core/internal/typeplan"
)

// A type with a String, Error or Marshal method decides what it prints, so its
// struct tags cannot be applied field by field. Instead, the values of its tagged
// and sensitive fields are hints: they are looked for in what it printed.

// selfRendered redacts the text that v prints through render. It returns that
// text even if nothing in it changed.
func (f Field) selfRendered(v reflect.Value, render func() string) (string, bool) {
	text, declared := f.declaredText(v, render)
	text, changed := f.Text(text)
	return text, changed || declared
}

// declaredText is selfRendered for only what v's type declares: its tags, its
// sensitive field names, debug_redact, and what its LogValue method leaves out.
func (f Field) declaredText(v reflect.Value, render func() string) (string, bool) {
	var original string
	if !guard(func() { original = render() }) {
		return f.Unreadable(), true
	}
	text, p := original, f.r.plans.Of(v.Type())
	if message := p.Message(v); message != nil {
		text = message.Text(text, func(value string) string { return f.r.replace(DetectTag, value) })
	}
	text = f.hintsOf(v, typeplan.None).hide(text)
	// An error's LogValue often leaves out parts of its message that are no secret.
	if p.Methods&(typeplan.LogValuer|typeplan.Error) == typeplan.LogValuer && !p.Inert {
		valuer, _ := reflect.TypeAssert[slog.LogValuer](v)
		text = f.hintsNotIn(v, f.logValueJSON(valuer)).hide(text)
	}
	return text, text != original
}

// WrittenBy returns the field for a value that writes its own members, as zap's
// marshallers do. The strings and integers of that field and its children also have
// the value's tagged fields masked in them.
func (f Field) WrittenBy(value any) Field {
	if h := f.hintsOf(reflect.ValueOf(value), typeplan.None); h != nil {
		with := *f.r
		h.outer, with.hints = f.r.hints, h
		f.r = &with
	}
	return f
}

// hint is a value to look for, and the tag that says how to mask it.
type hint struct {
	text     string
	tag      typeplan.Tag
	detector Detector
	isBytes  bool
}

// hintCollector gathers the hints of a value.
//
// The value's method may have printed it under a lock, and the value may point to
// live objects that it does not print. So the collector reads as little as it can.
// It goes only into types that declare something, follows a few pointers, and
// leaves alone the maps, slices and interfaces of a struct that has a lock.
type hintCollector struct {
	r *Redactor
	budget
	hints  []hint
	errors int // how many errors it has met
	// outer holds the first few errors on the way to the current one, since an error
	// can point back to one that wraps it.
	outer      [8]visit
	outerCount int
}

type visit struct {
	plan    *typeplan.Plan
	address uintptr
}

// maxHops is how many pointers are followed from a value, or from an error in it.
const maxHops = 4

// hintsOf returns the hints of v. With a tag, all that v holds counts as tagged.
func (f Field) hintsOf(v reflect.Value, tag typeplan.Tag) *hider {
	if tag == typeplan.None && f.r.declaresNothing(v) {
		return nil
	}
	c := hintCollector{r: f.r}
	c.collectRoot(v, tag)
	return c.finish()
}

// declaresNothing is the quick answer for nearly every error: a short chain, in which
// each error keeps the next in a field and none has a tag. False means unknown.
func (r *Redactor) declaresNothing(v reflect.Value) bool {
	const longestChain = 16
	for range longestChain {
		if !v.IsValid() {
			return true
		}
		p := r.plans.Of(v.Type())
		unwraps := p.Methods&typeplan.Unwrapper != 0
		if p.Kind == reflect.Pointer {
			v, p = v.Elem(), p.Elem
		}
		switch {
		case p.Declares || !v.IsValid():
			return !v.IsValid()
		case p.Cause < 0:
			return !p.HoldsInterfaces && !unwraps
		}
		v = v.Field(p.Cause).Elem()
		if !v.IsValid() && unwraps {
			return false // Unwrap may find an error elsewhere.
		}
	}
	return false
}

// hintsNotIn returns as hints all the values that v holds and that the JSON in
// shown does not. Values that are too short to recognise are left out.
func (f Field) hintsNotIn(v reflect.Value, shown string) *hider {
	c := hintCollector{r: f.r}
	c.collectRoot(v, typeplan.Mask)
	shown = strings.ToLower(shown)
	c.hints = slices.DeleteFunc(c.hints, func(h hint) bool {
		return len(h.text) < shortHint || strings.Contains(shown, strings.ToLower(string(jsonbytes.AppendContent(nil, h.text))))
	})
	return c.finish()
}

// collectRoot reads v, and the errors that v wraps.
func (c *hintCollector) collectRoot(v reflect.Value, tag typeplan.Tag) {
	if isNil(v) {
		return
	}
	p := c.r.plans.Of(v.Type())
	outerCount := c.outerCount
	if p.Kind == reflect.Pointer {
		this := visit{p, v.Pointer()}
		if slices.Contains(c.outer[:outerCount], this) {
			return
		}
		c.outerCount += copy(c.outer[outerCount:], []visit{this})
	}
	if !c.enter() {
		return
	}
	errorsBefore := c.errors
	c.collect(v, p, tag, 0)
	// Nearly every error keeps the one that it wraps in a field, where collect finds it.
	if c.errors == errorsBefore && p.Methods&typeplan.Unwrapper != 0 && v.CanInterface() {
		c.collectWrapped(v.Interface(), tag)
	}
	c.outerCount = outerCount
	c.leave()
}

func (c *hintCollector) collectWrapped(err any, tag typeplan.Tag) {
	var wrapped []error
	switch err := err.(type) {
	case interface{ Unwrap() error }:
		guard(func() { wrapped = []error{err.Unwrap()} })
	case interface{ Unwrap() []error }:
		guard(func() { wrapped = err.Unwrap() })
	}
	for _, inner := range wrapped {
		c.collectRoot(reflect.ValueOf(inner), tag)
	}
}

// collect reads v, which lies behind so many pointers.
func (c *hintCollector) collect(v reflect.Value, p *typeplan.Plan, tag typeplan.Tag, hops int) {
	holdsInterfaces := p.HoldsInterfaces && hops <= 1 || p.Kind == reflect.Pointer && hops == 0 && p.Elem.HoldsInterfaces
	mayHoldHints := tag != typeplan.None || p.Declares || holdsInterfaces
	isOpaque := p.Inert && p.Kind == reflect.Struct // a time or a Secret
	if !mayHoldHints || isOpaque || isNil(v) {
		return
	}
	if !c.enter() {
		return
	}
	switch p.Kind {
	case reflect.Interface:
		inner := c.r.plans.Of(v.Elem().Type())
		if inner.Methods&typeplan.Error != 0 {
			c.errors++
			c.collectRoot(v.Elem(), tag)
		} else {
			c.collect(v.Elem(), inner, tag, max(hops, 1))
		}
	case reflect.Pointer:
		isSafe := v.CanInterface() || hops == 0 || !hasMembers(p.Elem.Kind) || p.Elem.Declares && !p.Elem.Guarded
		if isSafe && hops < maxHops {
			c.collect(v.Elem(), p.Elem, tag, hops+1)
		}
	case reflect.Struct:
		c.collectFields(v, p, tag, hops)
	case reflect.Map:
		for entry := v.MapRange(); entry.Next() && !c.exceeded; {
			c.collect(entry.Value(), p.Elem, tag, hops)
		}
	case reflect.Slice, reflect.Array:
		if p.Bytes {
			c.add(v, tag, DetectTag)
			break
		}
		for i := 0; i < v.Len() && !c.exceeded && !p.Elem.Inert; i++ {
			c.collect(v.Index(i), p.Elem, tag, hops)
		}
	default:
		c.add(v, tag, DetectTag)
	}
	c.leave()
}

func (c *hintCollector) collectFields(v reflect.Value, p *typeplan.Plan, inherited typeplan.Tag, hops int) {
	const shortestByName = 6 // A shorter value under a sensitive name may be an ordinary word.
	for i := range p.Fields {
		field := &p.Fields[i]
		kind, tag := field.Plan.Kind, max(field.Tag, inherited)
		mayBeChanging := p.Guarded && (kind == reflect.Map || kind == reflect.Slice || kind == reflect.Interface)
		switch {
		case mayBeChanging:
		case tag == typeplan.None && field.HoldsSecret:
			if text := pointee(v.Field(i)); text.Kind() == reflect.String && text.Len() >= shortestByName {
				c.add(text, typeplan.Mask, DetectKey)
			}
		case tag != typeplan.None || field.Plan.Declares || field.Plan.HoldsInterfaces:
			c.collect(v.Field(i), field.Plan, tag, max(hops, 1))
		}
	}
}

func (c *hintCollector) add(v reflect.Value, tag typeplan.Tag, d Detector) {
	if tag == typeplan.None || v.IsZero() {
		return
	}
	if text, ok := scalarText(v); ok && !c.r.engine.Masked(text) {
		c.hints = append(c.hints, hint{text: text, tag: tag, detector: d, isBytes: v.Kind() == reflect.Slice})
	}
}

// shortHint is the length below which a hint is masked only as a whole word.
const shortHint = 4

// hider masks a set of hints. The nil hider has none.
type hider struct {
	r *Redactor
	// unreadable is set if the value was past a limit, so that hints may be missing.
	unreadable bool
	hints      []hint
	long       *strings.Replacer
	short      map[string]string
	outer      *hider // of the marshaller that called this one
}

func (c *hintCollector) finish() *hider {
	if len(c.hints) == 0 && !c.exceeded {
		return nil
	}
	h := &hider{r: c.r, unreadable: c.exceeded, hints: c.hints, short: map[string]string{}}
	// Where one hint begins another, the Replacer takes the one that is listed first.
	slices.SortStableFunc(h.hints, func(a, b hint) int { return cmp.Compare(len(b.text), len(a.text)) })
	var pairs []string
	for _, one := range h.hints {
		replacement := c.r.tagReplacement(one.tag, one.text)
		if len(one.text) < shortHint && !strings.ContainsFunc(one.text, isSeparator) {
			h.short[one.text] = replacement
			continue
		}
		quoted := strconv.Quote(one.text)
		pairs = append(pairs, quoted[1:len(quoted)-1], replacement, one.text, replacement)
		if one.isBytes {
			pairs = append(pairs, base64.StdEncoding.EncodeToString([]byte(one.text)), replacement)
		}
	}
	h.long = strings.NewReplacer(pairs...)
	return h
}

func isSeparator(r rune) bool {
	return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r)
}

// hide masks the hints in text.
func (h *hider) hide(text string) string {
	if h == nil {
		return text
	}
	if h.unreadable {
		return h.r.mask(DetectLimit)
	}
	hidden := h.hideWords(h.long.Replace(text))
	if hidden != text {
		h.report(text)
	}
	return h.outer.hide(hidden)
}

func (h *hider) hideWords(text string) string {
	if len(h.short) == 0 {
		return text
	}
	var out strings.Builder
	for text != "" {
		word := strings.TrimLeftFunc(text, isSeparator)
		rest := strings.TrimLeftFunc(word, func(r rune) bool { return !isSeparator(r) })
		out.WriteString(text[:len(text)-len(word)])
		word = word[:len(word)-len(rest)]
		out.WriteString(cmp.Or(h.short[word], word))
		text = rest
	}
	return out.String()
}

// report calls the hook for the hints that were in text. Counting them exactly
// would take a pass for each, so it looks for only the longest few.
func (h *hider) report(text string) {
	const maxCounted = 16
	if h.r.hook == nil {
		return
	}
	reported := false
	for _, one := range h.hints[:min(len(h.hints), maxCounted)] {
		if strings.Contains(text, one.text) {
			h.r.fired(one.detector)
			reported = true
		}
	}
	if !reported {
		h.r.fired(DetectTag)
	}
}

// appendJSON appends a JSON value, with the hints masked in its strings and numbers.
func (h *hider) appendJSON(dst []byte, value string) []byte {
	if h == nil {
		return append(dst, value...)
	}
	return jsonbytes.AppendReplaced(dst, value, h.hide)
}
