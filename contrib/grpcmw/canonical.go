package grpcmw

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// maxDepth is how deeply the messages of a guarded request may be nested. It is also the
// limit of protobuf's C++ and Java parsers.
const maxDepth = 100

var errTooDeep = fmt.Errorf("the request's messages are nested more than %d deep", maxDepth)

// canonical returns the bytes that stand for m in a fingerprint. Equal messages give equal
// bytes. Fingerprints are stored, so what this function returns for a message never changes.
//
// Protobuf's wire format fixes how each field is written, but not the order of the fields or
// of a map's entries. Even the library's deterministic mode may change that order in a later
// release. So canonical marshals the message, and then puts everything in an order of its own.
// Because it works on the wire format, a field counts the same on an instance whose schema does
// not have it yet.
func canonical(m proto.Message) ([]byte, error) {
	wire, err := proto.MarshalOptions{AllowPartial: true}.Marshal(m)
	if err != nil {
		return nil, err
	}
	return wire, sortFields(wire, m.ProtoReflect().Descriptor(), 1)
}

// wireField is one field of a marshalled message. Its slices share the message's memory.
type wireField struct {
	number  protowire.Number
	whole   []byte // with its tag
	content []byte // of a string, a nested message or a group; otherwise nil
}

// sortFields reorders a marshalled message in place: its nested messages first, then its own
// fields by number, and a map's entries by their bytes. The items of a list keep their order.
func sortFields(wire []byte, message protoreflect.MessageDescriptor, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	fields, ok := splitFields(wire)
	if !ok {
		return nil // Only the bytes inside an Any can be malformed. They count as they are.
	}
	for _, field := range fields {
		nested := nestedType(message, field.number, fields)
		if nested == nil {
			continue
		}
		if err := sortFields(field.content, nested, depth+1); err != nil {
			return err
		}
	}

	order := func(a, b wireField) int {
		if a.number != b.number {
			return cmp.Compare(a.number, b.number)
		}
		if declared := message.Fields().ByNumber(a.number); declared != nil && declared.IsMap() {
			return bytes.Compare(a.content, b.content)
		}
		return 0
	}
	if slices.IsSortedFunc(fields, order) {
		return nil
	}
	slices.SortStableFunc(fields, order)
	sorted := make([]byte, 0, len(wire))
	for _, field := range fields {
		sorted = append(sorted, field.whole...)
	}
	copy(wire, sorted)
	return nil
}

// splitFields returns the fields of a marshalled message, or false if it is malformed.
func splitFields(wire []byte) ([]wireField, bool) {
	var fields []wireField
	for len(wire) > 0 {
		number, kind, size := protowire.ConsumeField(wire)
		if size < 0 {
			return nil, false
		}
		field := wireField{number: number, whole: wire[:size]}
		_, _, tagSize := protowire.ConsumeTag(wire)
		switch kind {
		case protowire.BytesType:
			field.content, _ = protowire.ConsumeBytes(wire[tagSize:])
		case protowire.StartGroupType:
			field.content, _ = protowire.ConsumeGroup(number, wire[tagSize:])
		}
		fields = append(fields, field)
		wire = wire[size:]
	}
	return fields, true
}

// The fields of google.protobuf.Any.
const (
	anyTypeURL protowire.Number = 1
	anyValue   protowire.Number = 2
)

// nestedType returns the type of the message in a field, or nil if the field holds none that
// this program knows. siblings is all the fields of the outer message.
func nestedType(outer protoreflect.MessageDescriptor, number protowire.Number, siblings []wireField) protoreflect.MessageDescriptor {
	if outer.FullName() == "google.protobuf.Any" && number == anyValue {
		// A marshalled Any begins with the URL that names the type of its value.
		if siblings[0].number != anyTypeURL {
			return nil
		}
		packed, err := protoregistry.GlobalTypes.FindMessageByURL(string(siblings[0].content))
		if err != nil {
			return nil
		}
		return packed.Descriptor()
	}
	if declared := outer.Fields().ByNumber(number); declared != nil {
		return declared.Message()
	}
	extension, err := protoregistry.GlobalTypes.FindExtensionByNumber(outer.FullName(), number)
	if err != nil {
		return nil
	}
	return extension.TypeDescriptor().Message()
}
