package grpcmw

import (
	"bytes"
	"encoding/hex"
	"errors"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"
)

func canonicalOf(m proto.Message) string {
	wire, err := canonical(m)
	must(err)
	return hex.EncodeToString(wire)
}

func object(fields map[string]any) *structpb.Struct {
	s, err := structpb.NewStruct(fields)
	must(err)
	return s
}

var order = object(map[string]any{"b": []any{true, "x"}, "a": map[string]any{"z": nil, "y": false}})

// Fingerprints are stored, so these bytes can never change.
func TestTheCanonicalFormIsFixed(t *testing.T) {
	const want = "0a190a016112142a120a070a017912022000" + "0a070a017a12020800" + "0a100a0162120b32090a0220010a031a0178"
	for range 50 {
		if got := canonicalOf(order); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

func TestAMapInsideAnAnyIsSortedToo(t *testing.T) {
	forms := map[string]bool{}
	for range 50 {
		packed, err := anypb.New(order)
		must(err)
		forms[canonicalOf(packed)] = true
	}
	if len(forms) != 1 {
		t.Errorf("one message has %d forms", len(forms))
	}
}

func TestTheOrderOfAListCounts(t *testing.T) {
	a, b := object(map[string]any{"to": []any{"ann", "bob"}}), object(map[string]any{"to": []any{"bob", "ann"}})
	if canonicalOf(a) == canonicalOf(b) {
		t.Error("two lists have one form")
	}
}

func TestAFieldCountsTheSameWhereTheSchemaLacksIt(t *testing.T) {
	known, unknown := visit(`user: "ann" password: "p"`), new(emptypb.Empty)
	must(proto.Unmarshal([]byte("\x1a\x01p\x0a\x03ann"), unknown))
	if canonicalOf(known) != canonicalOf(unknown) {
		t.Errorf("the forms are %s and %s", canonicalOf(known), canonicalOf(unknown))
	}
}

func TestDeepNestingIsRefused(t *testing.T) {
	value := structpb.NewNullValue()
	for range maxDepth {
		value = structpb.NewListValue(&structpb.ListValue{Values: []*structpb.Value{value}})
	}
	if _, err := canonical(value); !errors.Is(err, errTooDeep) {
		t.Errorf("got %v", err)
	}
}

// The canonical form of any message is that message again.
func FuzzCanonical(f *testing.F) {
	seed, err := proto.Marshal(order)
	must(err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, wire []byte) {
		var message, again structpb.Struct
		if proto.Unmarshal(wire, &message) != nil {
			return
		}
		form, err := canonical(&message)
		if errors.Is(err, errTooDeep) {
			return
		}
		must(errors.Join(err, proto.Unmarshal(form, &again)))
		if second, err := canonical(&again); err != nil || !bytes.Equal(form, second) || len(form) != proto.Size(&message) {
			t.Errorf("%x became %x, and then %x: %v", wire, form, second, err)
		}
	})
}
