package redact

import (
	"encoding/base64"
	"log/slog"
	"reflect"

	"github.com/belay/belay/core/internal/jsonbytes"
	"github.com/belay/belay/core/internal/protodebug"
	"github.com/belay/belay/core/internal/typeplan"
)

// patch says what to change in the JSON of one value. The patches of a value form
// a tree that has only the paths to the changes.
type patch struct {
	field  Field
	value  reflect.Value
	action action
	tag    typeplan.Tag

	// These apply after the action, in this order.
	message *protodebug.Message
	valuer  slog.LogValuer
	rescan  bool // as scanByName does

	children []*patch
	// A child is found in an object by its name, and in an array by its index.
	name    string
	index   int
	applied bool
}

type action uint8

const (
	copyAsIs   action = iota
	descend           // apply the children
	applyTag          // mask or leave out a tagged field
	scanByName        // scan under a name that the JSON does not have
	scanBytes         // scan the text inside base64
	hideHints         // look for the tagged values of a marshaller in its output
)

// adopt adds a child, unless that is nil. It returns p, which it makes if p is nil.
func (p *patch) adopt(f Field, child *patch, name string, index int) *patch {
	if child == nil {
		return p
	}
	if p == nil {
		p = &patch{field: f, action: descend}
	}
	child.name, child.index = name, index
	p.children = append(p.children, child)
	return p
}

// apply reads the next value of in, and appends it with the patch applied.
func (p *patch) apply(dst []byte, in *jsonbytes.Reader) []byte {
	p.applied = true
	f, start := p.field, len(dst)
	switch {
	case in.Peek() == 0:
		return dst // A custom encoder wrote something that is not JSON.
	case p.action == descend && in.Enter('{'):
		dst = p.applyToMembers(dst, in)
	case p.action == descend && in.Enter('['):
		dst = p.applyToElements(dst, in)
	case p.action == applyTag:
		dst = f.appendTagged(dst, p.tag, p.withoutBase64(in.Next()))
	case p.action == scanBytes:
		dst = f.appendBase64(dst, in.Next())
	case p.action == hideHints:
		dst = f.hintsOf(p.value, typeplan.None).appendJSON(dst, in.Next())
	case p.action == scanByName:
		dst = append(dst, p.withoutBase64(in.Next())...)
	default:
		dst = append(dst, in.Next()...)
	}
	dst = p.hideUnapplied(dst, start)
	if p.message != nil {
		dst = p.message.AppendJSON(dst[:start], string(dst[start:]), func(dst []byte, value string) []byte {
			return f.appendTagged(dst, typeplan.Mask, value)
		})
	}
	if p.valuer != nil {
		dst, _ = f.preferLogValue(dst, start, p.valuer)
	}
	if p.rescan || p.action == scanByName {
		dst, _ = f.scanJSON(dst, start)
	}
	return dst
}

func (p *patch) applyToMembers(dst []byte, in *jsonbytes.Reader) []byte {
	find := p.childFinder()
	dst = append(dst, '{')
	for in.More() {
		name := in.Next()
		child := find(jsonbytes.Unquote(name))
		if child != nil && child.tag == typeplan.Omit {
			child.applied = true
			p.field.r.fired(DetectTag)
			in.Next()
			continue
		}
		dst = append(append(jsonbytes.AppendSeparator(dst), name...), ':')
		if child == nil {
			dst = append(dst, in.Next()...)
		} else {
			dst = child.apply(dst, in)
		}
	}
	return append(dst, '}')
}

// childFinder returns a function that gives the child with a name, or nil.
func (p *patch) childFinder() func(name string) *patch {
	const fewEnoughToSearch = 8
	var byName map[string]*patch
	if len(p.children) > fewEnoughToSearch {
		byName = make(map[string]*patch, len(p.children))
		for _, child := range p.children {
			byName[child.name] = child
		}
	}
	return func(name string) *patch {
		if byName != nil {
			return byName[name]
		}
		for _, child := range p.children {
			if child.name == name {
				return child
			}
		}
		return nil
	}
}

func (p *patch) applyToElements(dst []byte, in *jsonbytes.Reader) []byte {
	children := p.children
	dst = append(dst, '[')
	for i := 0; in.More(); i++ {
		dst = jsonbytes.AppendSeparator(dst)
		if len(children) > 0 && children[0].index == i {
			dst = children[0].apply(dst, in)
			children = children[1:]
		} else {
			dst = append(dst, in.Next()...)
		}
	}
	return append(dst, ']')
}

// hideUnapplied looks in dst[start:] for the values of the children that were not
// found. Usually the encoder left them out. But if it wrote one under a name that
// the plan did not foresee, the value is masked all the same.
func (p *patch) hideUnapplied(dst []byte, start int) []byte {
	c := hintCollector{r: p.field.r}
	for _, child := range p.children {
		if !child.applied {
			child.collectHints(&c)
		}
	}
	if len(c.hints) == 0 && !c.exceeded {
		return dst
	}
	return c.finish().appendJSON(dst[:start], string(dst[start:]))
}

func (p *patch) collectHints(c *hintCollector) {
	tag := p.tag
	if p.action == scanByName || p.action == scanBytes || p.valuer != nil {
		tag = typeplan.Mask
	}
	if p.value.IsValid() {
		c.collectRoot(p.value, tag)
	}
	for _, child := range p.children {
		child.collectHints(c)
	}
}

// withoutBase64 returns the JSON of a byte slice as a string of its contents, so
// that its pseudonym and its last four are those of the text form. Any other value
// is returned as it is.
func (p *patch) withoutBase64(value string) string {
	v := pointee(p.value)
	if v.Kind() != reflect.Slice || v.Len() == 0 || !p.field.r.plans.Of(v.Type()).Bytes {
		return value
	}
	data, err := base64.StdEncoding.DecodeString(jsonbytes.Unquote(value))
	isMasked := p.action == applyTag && !p.field.r.engine.Masked(view(data)) || p.field.Hides(view(data)) && p.field.hidesAll()
	if err != nil || !isMasked {
		return value
	}
	return string(jsonbytes.AppendExact(nil, view(data)))
}

// appendBase64 appends the JSON of a byte slice, with the text inside it redacted.
func (f Field) appendBase64(dst []byte, value string) []byte {
	data, err := base64.StdEncoding.DecodeString(jsonbytes.Unquote(value))
	if err != nil || value[0] != '"' || f.hidesAll() {
		return append(dst, value...) // The engine masks a value that has a sensitive name.
	}
	data, _ = f.Bytes(data)
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
}
