// Package typeplan works out, once for each Go type, what its encoded bytes cannot
// show: struct tags, Go field names, the contents of byte slices and LogValue methods.
//
// The plan of a type points to the plans of its fields and elements, so a walk
// looks up a type only at its start and behind an interface. Each plan also says
// whether anything below it needs a walk at all. For most structs nothing does.
package typeplan

import (
	"reflect"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/protodebug"
)

// Plan is what is known of one type. It does not change once it is returned.
type Plan struct {
	Type reflect.Type
	Kind reflect.Kind
	// Methods are the type's own, and AddressMethods those of a pointer to it.
	Methods, AddressMethods Methods

	// Inert is set if no value of the type can show a secret, as for bool and time.Time.
	Inert bool
	// Bytes is set for a slice of bytes.
	Bytes bool
	// Guarded is set for a struct that has a lock. While one of its methods prints
	// it, others may write to its maps and slices, so those must not be read.
	Guarded bool
	// NeedsWalk is set if the JSON of a value may lack something that decides what
	// to mask, or if a value can contain itself.
	NeedsWalk bool
	// EndsName is set for a struct that has a member for which Names.EndsName is true.
	EndsName bool
	// Declares is set if the type, or one that it holds other than behind an
	// interface, has a field that is tagged or is a string with a sensitive name.
	Declares bool
	// HoldsInterfaces is set if the type is an interface, or has one among its
	// fields or elements other than behind a pointer.
	HoldsInterfaces bool

	// Key and Elem are the plans of a map's keys, and of what a map, slice, array
	// or pointer holds.
	Key, Elem *Plan
	// Fields are a struct's fields as declared, which is what fmt prints.
	Fields []Field
	// Members are the fields that JSON can have, with those of embedded structs.
	Members []Field

	// Settable are the settable fields of a struct and of the structs that it holds
	// by value.
	Settable []Field
	// Copyable is set for a struct of which encoding/json reads every field, so that
	// copying it is no more of a data race than logging it.
	Copyable bool

	// Cause is the index of the only field of a struct that holds interfaces, if that
	// field is an error. Otherwise it is negative.
	Cause int

	// generated is set if every value of the type is the same type of message.
	generated bool
	message   *protodebug.Message
}

// MethodsOf returns the methods that an encoder finds on v, which has this plan.
func (p *Plan) MethodsOf(v reflect.Value) Methods {
	if p.AddressMethods != 0 && v.CanAddr() {
		return p.AddressMethods
	}
	return p.Methods
}

// IsPlainString reports whether the type is a string that has no say in how it is shown.
func (p *Plan) IsPlainString() bool {
	return p.Kind == reflect.String && p.Methods|p.AddressMethods == 0
}

// Message returns the description of v if v is a protobuf message that has
// redacted fields, and otherwise nil.
func (p *Plan) Message(v reflect.Value) *protodebug.Message {
	switch {
	case p.generated:
		return p.message
	case p.Kind == reflect.Pointer && p.Elem.generated:
		return p.Elem.message
	case p.MethodsOf(v)&Protobuf == 0 || !v.CanInterface():
		return nil
	case p.Methods&Protobuf == 0:
		v = v.Addr()
	}
	return protodebug.Of(v)
}

// Cache holds the plans of one redactor. It is safe for concurrent use.
type Cache struct {
	rules []TagRule
	names Names

	// recent is indexed by a hash of the type, and answers nearly every look-up.
	recent   [256]atomic.Pointer[Plan]
	plans    sync.Map // of reflect.Type to *Plan
	building sync.Mutex
}

// Names says what the names of fields mean to a redactor.
type Names interface {
	Class(name string) keys.Class
	// EndsName reports whether name can end a sensitive name that its group's name
	// begins, as "number" does in "card".
	EndsName(name string) bool
	// IsTrigger reports whether name, as that of a member in JSON, can start a matcher.
	IsTrigger(name string) bool
}

// NewCache returns a cache for a redactor that honours these tags besides redact.
func NewCache(rules []TagRule, names Names) *Cache { return &Cache{rules: rules, names: names} }

// Rules returns the tags that the cache honours besides redact.
func (c *Cache) Rules() []TagRule { return c.rules }

// Of returns the plan of t.
func (c *Cache) Of(t reflect.Type) *Plan {
	const mixer = 0x9e3779b97f4a7c15
	id := identity(t)
	slot := &c.recent[uint64(id)*mixer>>56]
	p := slot.Load()
	if p == nil || identity(p.Type) != id {
		p = c.find(t)
		slot.Store(p)
	}
	return p
}

// identity returns the address of a type's descriptor, which is the data word of the
// interface. Reading it through package reflect would triple the cost of a look-up.
func identity(t reflect.Type) uintptr { return (*[2]uintptr)(unsafe.Pointer(&t))[1] }

func (c *Cache) find(t reflect.Type) *Plan {
	if p, ok := c.plans.Load(t); ok {
		return p.(*Plan)
	}
	c.building.Lock()
	defer c.building.Unlock()
	b := builder{Cache: c, made: map[reflect.Type]*Plan{}}
	p := b.plan(t)
	b.spreadDeclares()
	for t, p := range b.made {
		c.plans.Store(t, p)
	}
	return p
}

// builder makes the plan of a type and of all that it holds. They are published
// together, because types can refer to each other.
type builder struct {
	*Cache
	made map[reflect.Type]*Plan
}

func (b *builder) plan(t reflect.Type) *Plan {
	if p, ok := b.plans.Load(t); ok {
		return p.(*Plan)
	}
	if p, ok := b.made[t]; ok {
		return p
	}
	// A type that meets its own unfinished plan is recursive, and so needs a walk.
	p := &Plan{Type: t, Kind: t.Kind(), NeedsWalk: true, Cause: -1, HoldsInterfaces: t.Kind() == reflect.Interface}
	b.made[t] = p
	if p.Kind == reflect.Interface {
		return p
	}
	p.Methods = methodsOf(t)
	p.AddressMethods = methodsOf(reflect.PointerTo(t))
	if p.Kind == reflect.Pointer {
		p.AddressMethods = 0
	}
	p.Inert = isInert(t, p.Methods|p.AddressMethods)
	if p.Inert {
		p.NeedsWalk = false
		if p.Kind == reflect.Pointer {
			p.Elem = b.plan(t.Elem())
		}
		return p
	}
	needsWalk := b.planContents(p)
	p.NeedsWalk = needsWalk || (p.Methods|p.AddressMethods)&(Marshaler|LogValuer|Protobuf) != 0
	return p
}

// planContents plans what p's type holds, and reports whether that needs a walk.
func (b *builder) planContents(p *Plan) bool {
	switch p.Kind {
	case reflect.Struct:
		return b.planStruct(p)
	case reflect.Pointer:
		p.Elem = b.plan(p.Type.Elem())
		return p.Elem.NeedsWalk
	case reflect.Slice, reflect.Array:
		p.Elem = b.plan(p.Type.Elem())
		p.Bytes = p.Kind == reflect.Slice && p.Elem.Kind == reflect.Uint8 && p.Elem.Inert
		p.HoldsInterfaces = p.Elem.HoldsInterfaces
		return p.Bytes || p.Elem.NeedsWalk
	case reflect.Map:
		p.Key = b.plan(p.Type.Key())
		p.Elem = b.plan(p.Type.Elem())
		// A key can begin a sensitive name that a member ends, as in card.number.
		return p.Elem.NeedsWalk || p.Elem.hasMembers()
	default:
		return false
	}
}

// hasMembers reports whether values of the type can have named members.
func (p *Plan) hasMembers() bool {
	switch p.Kind {
	case reflect.Struct, reflect.Map:
		return !p.Inert
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return p.NeedsWalk || p.Elem.hasMembers()
	default:
		return false
	}
}

// spreadDeclares sets Declares on each new plan that holds one on which it is set.
func (b *builder) spreadDeclares() {
	for spreading := true; spreading; {
		spreading = false
		for _, p := range b.made {
			if !p.Declares && p.holdsDeclarations() {
				p.Declares, spreading = true, true
			}
		}
	}
}

func (p *Plan) holdsDeclarations() bool {
	for i := range p.Fields {
		if f := &p.Fields[i]; f.Tag != None || f.HoldsSecret || f.Plan.Declares {
			return true
		}
	}
	return p.Elem != nil && p.Elem.Declares
}
