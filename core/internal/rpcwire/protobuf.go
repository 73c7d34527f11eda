package rpcwire

import "encoding/binary"

// A protobuf field begins with a tag, which holds the field's number and one of these wire types.
const (
	varintType  = 0
	fixed64Type = 1
	bytesType   = 2 // a length, and then a string or a nested message
	fixed32Type = 5

	typeBits = 3
)

func appendNumberField(dst []byte, number, value uint64) []byte {
	dst = binary.AppendUvarint(dst, number<<typeBits|varintType)
	return binary.AppendUvarint(dst, value)
}

func appendBytesField[T string | []byte](dst []byte, number uint64, value T) []byte {
	dst = binary.AppendUvarint(dst, number<<typeBits|bytesType)
	dst = binary.AppendUvarint(dst, uint64(len(value)))
	return append(dst, value...)
}

// field is one field of a marshalled message. Its slices share the message's memory.
type field struct {
	number  uint64
	whole   []byte // with its tag
	content []byte // nil unless the field has bytesType
}

// splitFields returns the fields of wire, or false if wire is not a marshalled message.
func splitFields(wire []byte) (fields []field, ok bool) {
	for len(wire) > 0 {
		f, ok := firstField(wire)
		if !ok {
			return nil, false
		}
		fields = append(fields, f)
		wire = wire[len(f.whole):]
	}
	return fields, true
}

func firstField(wire []byte) (f field, ok bool) {
	tag, start := binary.Uvarint(wire)
	f.number = tag >> typeBits
	if start <= 0 || f.number == 0 {
		return field{}, false
	}
	wireType := tag & (1<<typeBits - 1)
	var size uint64 // of what follows start
	switch wireType {
	case fixed64Type:
		size = 8
	case fixed32Type:
		size = 4
	case varintType, bytesType:
		value, valueLen := binary.Uvarint(wire[start:])
		if valueLen <= 0 {
			return field{}, false
		}
		start += valueLen
		if wireType == bytesType {
			size = value
		}
	default:
		return field{}, false
	}
	if size > uint64(len(wire)-start) {
		return field{}, false
	}
	f.whole = wire[:start+int(size)]
	if wireType == bytesType {
		f.content = f.whole[start:]
	}
	return f, true
}
