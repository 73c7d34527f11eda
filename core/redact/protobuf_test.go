package redact_test

import (
	"fmt"
	"strings"
	"testing"
)

// These stand for protobuf's types, which core cannot import. They have the same
// method names. Package redacttests tests the real ones.
type (
	protoMessage struct{ fields protoFields }
	protoFields  []protoField
	protoField   struct {
		name, options string
		message       *protoMessage
		isMap         bool
	}
)

func (m *protoMessage) Descriptor() *protoMessage { return m }
func (m *protoMessage) Fields() protoFields       { return m.fields }
func (f protoFields) Len() int                    { return len(f) }
func (f protoFields) Get(i int) protoField        { return f[i] }
func (f protoField) Name() string                 { return f.name }
func (f protoField) JSONName() string             { return f.name }
func (f protoField) IsMap() bool                  { return f.isMap }
func (f protoField) Message() *protoMessage       { return f.message }
func (f protoField) GetDebugRedact() bool         { return f.options == "debug_redact" }

func (f protoField) Options() protoField {
	if f.options == "unreadable" {
		panic("Descriptor.Options called without importing the descriptor package")
	}
	return f
}

var patientDescriptor = func() *protoMessage {
	m := new(protoMessage)
	m.fields = protoFields{
		{name: "name"}, {name: "home_town", options: "debug_redact"}, {name: "age", options: "unreadable"},
		{name: "visits", message: &protoMessage{protoFields{{name: "home_town"}}}},
		{name: "parent", message: m, options: "debug_redact"},
		{name: "kin", isMap: true, message: &protoMessage{protoFields{{name: "key"}, {name: "value", message: m}}}},
	}
	return m
}()

type patient struct {
	Name     string              `protobuf:"bytes,1" json:"name,omitempty"`
	HomeTown string              `protobuf:"bytes,2" json:"home_town,omitempty"`
	Age      int32               `protobuf:"varint,3" json:"age,omitempty"`
	Visits   []map[string]string `protobuf:"bytes,4" json:"visits,omitempty"`
	Parent   *patient            `protobuf:"bytes,5" json:"parent,omitempty"`
	Kin      map[string]*patient `protobuf:"bytes,6" json:"kin,omitempty"`
}

func (*patient) ProtoReflect() *protoMessage { return patientDescriptor }

func (p *patient) String() string {
	return fmt.Sprintf(`name:%q  home_town:%[2]q age:4207 visits:{home_town:"Porto"} parent:{name:"}%[2]s"} kin:{key:"name" value:{home_town:%[2]q}}`, p.Name, p.HomeTown)
}

// patientView is a message only by the one that it embeds.
type patientView struct{ *patient }

func TestDebugRedactIsHonoured(t *testing.T) {
	message := &patient{
		Name: "ada", HomeTown: planted, Age: 4207, Visits: []map[string]string{{"home_town": "Porto"}},
		Parent: &patient{Name: planted}, Kin: map[string]*patient{"name": {HomeTown: planted}},
	}
	for _, v := range []any{message, []any{message}, patientView{message}} {
		checkHidden(t, nil, v, "ada", "Porto")
		for _, k := range handlerKinds {
			if got := k.output(nil, "v", v); strings.Contains(got, "4207") {
				t.Errorf("a field with unreadable options was shown through %s: %s", k.name, got)
			}
		}
	}
	checkHidden(t, nil, patient{Name: "ada", HomeTown: planted}, "ada")
}
