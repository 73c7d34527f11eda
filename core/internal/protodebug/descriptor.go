// Package protodebug masks the fields of a Protocol Buffers message that have the
// option debug_redact.
//
// Go's protobuf module ignores that option, and core does not import the module.
// So this package reads a message's descriptor by calling its methods through
// reflection, and then finds the fields by name in what was printed: the text
// format, or the JSON of encoding/json or protojson.
package protodebug

import (
	"reflect"
	"strings"
	"sync"
)

// Message describes a type of message in which some field is redacted, at any
// depth. The nil Message has no such field.
type Message struct {
	fields map[string]field // by normalised name
}

type field struct {
	redacted bool
	isMap    bool
	message  *Message // of the field's type, or of the entries of a map
}

// IsMessage reports whether values of type t are messages.
func IsMessage(t reflect.Type) bool {
	_, ok := t.MethodByName("ProtoReflect")
	return ok
}

// described maps a descriptor to its *Message.
var described sync.Map

// Of returns the description of the message v. It returns nil if the message has
// no redacted field, or if v turns out not to be a message.
func Of(v reflect.Value) (m *Message) {
	defer func() {
		if recover() != nil {
			m = nil
		}
	}()
	descriptor := call(call(v.MethodByName("ProtoReflect")).MethodByName("Descriptor"))
	if known, ok := described.Load(descriptor.Interface()); ok {
		return known.(*Message)
	}
	b := builder{messages: map[any]*Message{}}
	m = b.describe(descriptor)
	if !b.anyRedacted {
		m = nil
	}
	described.Store(descriptor.Interface(), m)
	return m
}

// call returns the first result of a method. Each caller names its method with a
// constant, so that the linker can still drop the program's unused methods.
func call(method reflect.Value, args ...reflect.Value) reflect.Value { return method.Call(args)[0] }

type builder struct {
	messages    map[any]*Message // by descriptor, since a message can contain itself
	anyRedacted bool
}

func (b *builder) describe(descriptor reflect.Value) *Message {
	if descriptor.IsNil() {
		return nil
	}
	if m, ok := b.messages[descriptor.Interface()]; ok {
		return m
	}
	m := &Message{fields: map[string]field{}}
	b.messages[descriptor.Interface()] = m
	list := call(descriptor.MethodByName("Fields"))
	for i := range int(call(list.MethodByName("Len")).Int()) {
		d := call(list.MethodByName("Get"), reflect.ValueOf(i))
		f := field{redacted: isRedacted(d), isMap: call(d.MethodByName("IsMap")).Bool(), message: b.describe(call(d.MethodByName("Message")))}
		b.anyRedacted = b.anyRedacted || f.redacted
		m.add(call(d.MethodByName("Name")).String(), f)
		m.add(call(d.MethodByName("JSONName")).String(), f)
	}
	return m
}

func (m *Message) add(name string, f field) {
	name = normalise(name)
	if !m.fields[name].redacted {
		m.fields[name] = f
	}
}

// isRedacted reads a field's debug_redact option. In a program that does not link
// descriptorpb, reading the options of a field that has any panics. Such a field
// counts as redacted.
func isRedacted(descriptor reflect.Value) (redacted bool) {
	defer func() { redacted = recover() != nil || redacted }()
	options, ok := call(descriptor.MethodByName("Options")).Interface().(interface{ GetDebugRedact() bool })
	return ok && options.GetDebugRedact()
}

// normalise makes one name of card_code, cardCode and CardCode.
func normalise(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

// Redacts reports whether the message's own field of that name is redacted.
func (m *Message) Redacts(name string) bool { return m.field(name).redacted }

func (m *Message) field(name string) field {
	if m == nil {
		return field{}
	}
	f, ok := m.fields[normalise(name)]
	if !ok {
		// Encoding/json wraps the field of a oneof in an object with the oneof's name.
		f.message = m
	}
	return f
}
