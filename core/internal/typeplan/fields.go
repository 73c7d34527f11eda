package typeplan

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/protodebug"
)

// Tag is what a struct tag asks for. A greater Tag hides more.
type Tag uint8

// The tags.
const (
	None Tag = iota
	LastFour
	Mask
	Omit
)

// TagRule names another tag that masks a field. An empty Value stands for any.
type TagRule struct{ Key, Value string }

// Field is a field of a struct.
type Field struct {
	Index            []int // as for reflect.Value.FieldByIndex
	GoName, JSONName string
	Plan             *Plan
	Tag              Tag
	// HoldsSecret is set for a string that has a sensitive name.
	HoldsSecret bool
	// Settable is set for a plain string that a tag or its name masks, so that a
	// copy of the struct can hold the mask in its place.
	Settable bool
	// NamedBy is set for a field called Value, if its JSON name or that of the Name
	// or Key field beside it hides that the two are a pair. It is the Index of that
	// other field.
	NamedBy []int
	// NeedsWalk is set if the field's names, its tag or its type need a walk.
	NeedsWalk bool
	// IsTrigger is what Names.IsTrigger says of the JSON name.
	IsTrigger bool

	hasJSONName bool // a json tag names it
	inJSON      bool
	promotes    bool // JSON has its fields in its place
}

// In returns the field's value in the struct v. The result is not valid if the
// field is behind a nil pointer.
func (f *Field) In(v reflect.Value) reflect.Value {
	if len(f.Index) == 1 {
		return v.Field(f.Index[0])
	}
	field, _ := v.FieldByIndexErr(f.Index)
	return field
}

// planStruct plans the fields of a struct, and reports whether they need a walk.
func (b *builder) planStruct(p *Plan) bool {
	p.Fields = b.fieldsOf(p.Type)
	for sf := range p.Type.Fields() {
		p.Guarded = p.Guarded || isLock(sf.Type)
		isGenerated := sf.Tag.Get("protobuf") != "" || sf.Tag.Get("protobuf_oneof") != ""
		p.generated = p.generated || isGenerated && p.AddressMethods&Protobuf != 0
	}
	if p.generated {
		p.message = protodebug.Of(reflect.New(p.Type))
	}
	for i, f := range p.Fields {
		if !f.Plan.HoldsInterfaces {
			continue
		}
		p.Cause = -1
		if !p.HoldsInterfaces && !p.Guarded && f.Plan.Type == reflect.TypeFor[error]() {
			p.Cause = i
		}
		p.HoldsInterfaces = true
	}
	p.Members = dominant(b.promote(nil, p.Type, Field{}, nil))
	p.EndsName = slices.ContainsFunc(p.Members, func(f Field) bool {
		return b.names.EndsName(f.JSONName) || b.names.EndsName(f.GoName)
	})
	p.planCopy()
	return slices.ContainsFunc(p.Members, func(f Field) bool { return f.NeedsWalk })
}

// planCopy sets Settable and Copyable for a struct whose fields are planned.
func (p *Plan) planCopy() {
	if p.Methods|p.AddressMethods != 0 {
		return // A method could show the mask in another form, or depend on the address.
	}
	p.Copyable = true
	for _, f := range p.Fields {
		isInline := f.Plan.Kind == reflect.Struct && !f.Plan.Inert
		p.Copyable = p.Copyable && f.inJSON && (!isInline || f.Plan.Copyable)
		if f.Settable {
			p.Settable = append(p.Settable, f)
		}
		if isInline && f.inJSON && f.Tag == None {
			for _, inner := range f.Plan.Settable {
				inner.Index = slices.Concat(f.Index, inner.Index)
				p.Settable = append(p.Settable, inner)
			}
		}
	}
}

func isLock(t reflect.Type) bool {
	_, locks := reflect.PointerTo(t).MethodByName("Lock")
	_, pointsToLock := t.MethodByName("Lock")
	return locks || pointsToLock
}

func (b *builder) fieldsOf(t reflect.Type) []Field {
	var fields []Field
	for sf := range t.Fields() {
		fields = append(fields, b.fieldOf(sf))
	}
	name := slices.IndexFunc(fields, func(f Field) bool {
		return f.Plan.Kind == reflect.String && (strings.EqualFold(f.GoName, "name") || strings.EqualFold(f.GoName, "key"))
	})
	value := slices.IndexFunc(fields, func(f Field) bool { return strings.EqualFold(f.GoName, "value") })
	if name >= 0 && value >= 0 && (!fields[name].showsGoName() || !fields[value].showsGoName()) {
		fields[value].NamedBy, fields[value].NeedsWalk = fields[name].Index, true
	}
	return fields
}

func (f *Field) showsGoName() bool { return f.inJSON && strings.EqualFold(f.GoName, f.JSONName) }

func (b *builder) fieldOf(sf reflect.StructField) Field {
	jsonTag := sf.Tag.Get("json")
	jsonName, options, _ := strings.Cut(jsonTag, ",")
	if jsonTag == "-" {
		jsonName = ""
	}
	f := Field{
		Index: sf.Index, GoName: sf.Name, JSONName: cmp.Or(jsonName, sf.Name), hasJSONName: jsonName != "",
		Plan: b.plan(sf.Type), Tag: b.tagOf(sf.Tag),
	}
	isStruct := pointee(sf.Type).Kind() == reflect.Struct
	asksToEmbed := isJSONv2() && slices.Contains(strings.Split(options, ","), "embed")
	f.promotes = isStruct && !f.hasJSONName && (sf.Anonymous || asksToEmbed)
	f.inJSON = jsonTag != "-" && (sf.IsExported() || sf.Anonymous && isStruct)

	goClass, jsonClass := b.names.Class(f.GoName), b.names.Class(f.JSONName)
	isSecret := func(class keys.Class) bool { return class&(keys.Secret|keys.Vague) == keys.Secret }
	f.HoldsSecret = pointee(sf.Type).Kind() == reflect.String && (isSecret(goClass) || isSecret(jsonClass))
	alwaysMasks := func(class keys.Class) bool { return class&(keys.Secret|keys.Counted) == keys.Secret }
	isMasked := f.Tag == Mask || f.Tag == LastFour || f.Tag == None && alwaysMasks(jsonClass)
	f.Settable = f.Plan.IsPlainString() && isMasked && f.inJSON
	goNameSaysMore := goClass.Is(keys.Sensitive) && goClass&^keys.Plain != jsonClass&^keys.Plain
	beginsName := (goClass | jsonClass).Is(keys.Lead) && f.Plan.hasMembers()
	f.IsTrigger = b.names.IsTrigger(f.JSONName)
	f.NeedsWalk = f.Tag != None || goNameSaysMore || beginsName || f.Plan.NeedsWalk
	return f
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

func (b *builder) tagOf(tags reflect.StructTag) Tag {
	switch value, ok := tags.Lookup("redact"); {
	case value == "omit" || value == "-":
		return Omit
	case value == "last4":
		return LastFour
	case ok:
		return Mask
	}
	for _, rule := range b.rules {
		value, ok := tags.Lookup(rule.Key)
		if ok && (rule.Value == "" || rule.Value == value || slices.Contains(strings.Split(value, ","), rule.Value)) {
			return Mask
		}
	}
	return None
}

// promote appends the fields of t that JSON can have. An embedded struct gives its
// own fields in its place, and they take its tag.
//
// The list only says where to look for a field in what the encoder wrote. It never
// decides what is written.
func (b *builder) promote(list []Field, t reflect.Type, parent Field, outer []reflect.Type) []Field {
	if slices.Contains(outer, t) {
		return list
	}
	for _, f := range b.fieldsOf(t) {
		f.Index = slices.Concat(parent.Index, f.Index)
		if f.NamedBy != nil {
			f.NamedBy = slices.Concat(parent.Index, f.NamedBy)
		}
		f.Tag = max(f.Tag, parent.Tag)
		f.NeedsWalk = f.NeedsWalk || f.Tag != None
		switch {
		case !f.inJSON:
		case f.promotes:
			list = b.promote(list, pointee(f.Plan.Type), f, append(slices.Clip(outer), t))
		default:
			list = append(list, f)
		}
	}
	return list
}

// dominant drops each field that another of the same name hides. The shallower
// field wins, and then the one that a tag names.
func dominant(fields []Field) []Field {
	hides := func(a, b Field) bool {
		sameDepth := len(a.Index) == len(b.Index)
		return a.JSONName == b.JSONName && (len(a.Index) < len(b.Index) || sameDepth && a.hasJSONName && !b.hasJSONName)
	}
	return slices.DeleteFunc(slices.Clone(fields), func(f Field) bool {
		return slices.ContainsFunc(fields, func(other Field) bool { return hides(other, f) })
	})
}
