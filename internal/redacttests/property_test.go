package redacttests

import (
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
)

var valueCases = flag.Int("values", 1500, "how many Go values the property test makes")

// valueMaker makes a Go value in which each string is a different marker.
type valueMaker struct {
	*rand.Rand
	// A secret must be masked. Whether a plain marker is masked depends on the names
	// around it, and all loggers must agree. Those of other markers depend on the form too.
	secrets, plain, other []string
}

func (m *valueMaker) marker(list *[]string) string {
	text := fmt.Sprintf("qZ%03dxW7k9L", len(m.secrets)+len(m.plain)+len(m.other))
	*list = append(*list, text)
	return text
}

func (m *valueMaker) oneOf(choices string) string {
	list := strings.Fields(choices)
	return list[m.IntN(len(list))]
}

const names = `A B Note ID Name Key Value Data Password Token Auth Session Tokens Card Number Mobile Signature TokenTTL Args Credentials`

type (
	// marshaler, textMarshaler and hider each have a field that they do not show.
	marshaler     struct{ Shown, Unshown string }
	textMarshaler struct{ Shown, Unshown string }
	hider         struct{ Hint, unexported string }
)

func (m marshaler) MarshalJSON() ([]byte, error)     { return json.Marshal([]string{m.Shown}) }
func (m textMarshaler) MarshalText() ([]byte, error) { return []byte(m.Shown), nil }
func (h hider) LogValue() slog.Value                 { return slog.StringValue("(hidden)") }

func (m *valueMaker) leaf() any {
	switch m.IntN(14) {
	case 0:
		return "postgres://app:" + m.marker(&m.secrets) + "@db/main"
	case 1:
		return []byte(`{"password":"` + m.marker(&m.secrets) + `"}`)
	case 2:
		return marshaler{"token=" + m.marker(&m.secrets), m.marker(&m.other)}
	case 3:
		return textMarshaler{"token=" + m.marker(&m.secrets), m.marker(&m.other)}
	case 4:
		return hider{m.marker(&m.secrets), m.marker(&m.secrets)}
	case 5:
		return envVar{"DB_PASSWORD", m.marker(&m.secrets)}
	case 6:
		return []string{"tool", "--password", m.marker(&m.secrets)}
	case 7:
		return renamed{m.marker(&m.plain), m.marker(&m.secrets)}
	case 8:
		return m.oneOf("password DB_TOKEN --token auth host")
	case 9:
		return []any{nil, true, 7, 1.5, "a \"quoted\"\n\\ line"}[m.IntN(5)]
	}
	return m.marker(&m.plain)
}

func (m *valueMaker) value(depth int) any {
	if depth == 0 {
		return m.leaf()
	}
	switch m.IntN(7) {
	case 0:
		list := make([]any, m.IntN(4))
		for i := range list {
			list[i] = m.value(depth - 1)
		}
		return list
	case 1:
		object := map[string]any{}
		for range m.IntN(4) {
			object[strings.ToLower(m.oneOf(names))] = m.value(depth - 1)
		}
		return object
	case 2:
		structure := m.structure(depth)
		return structure.Addr().Interface()
	case 3, 4, 5:
		return m.structure(depth).Interface()
	}
	return m.leaf()
}

func (m *valueMaker) structure(depth int) reflect.Value {
	var fields []reflect.StructField
	var values []reflect.Value
	taken := map[string]bool{}
	for range 1 + m.IntN(4) {
		name, jsonName := m.oneOf(names), m.oneOf(names)
		if taken[name] || taken[jsonName] {
			continue
		}
		taken[name], taken[jsonName] = true, true
		tag := m.oneOf(`none none none json:"` + jsonName + `" json:",omitempty" redact:"mask" redact:"omit"`)
		before := len(m.plain)
		value := m.value(depth - 1)
		if strings.HasPrefix(tag, "redact") {
			m.secrets, m.plain = append(m.secrets, m.plain[before:]...), m.plain[:before]
		}
		v := reflect.ValueOf(&value).Elem()
		if value != nil && m.IntN(3) > 0 {
			v = v.Elem()
		}
		fields, values = append(fields, reflect.StructField{Name: name, Type: v.Type(), Tag: reflect.StructTag(tag)}), append(values, v)
	}
	structure := reflect.New(reflect.StructOf(fields)).Elem()
	for i, v := range values {
		structure.Field(i).Set(v)
	}
	return structure
}

// In a value that is passed whole, what one logger masks, all do, and none shows
// what the bare logger would not.
func TestAllLoggersAgreeOnAnyValue(t *testing.T) {
	failures := 0
	for seed := range uint64(max(*valueCases, 0)) {
		m := &valueMaker{Rand: rand.New(rand.NewPCG(seed, 7))} //nolint:gosec // The test is seeded.
		// No key begins a two-word name, such as session.id: zerolog's hook is not given the key.
		key := m.oneOf("a a a a a a value data args tokens mobile signature password")
		if wrong := m.disagreement(key, m.value(1+m.IntN(3))); wrong != "" {
			t.Errorf("seed %d: %s", seed, wrong)
			failures++
		}
		if failures == 5 {
			return
		}
	}
}

// disagreement logs the value through every logger, and returns what is wrong.
func (m *valueMaker) disagreement(key string, value any) string {
	masking, showing := map[string]string{}, map[string]string{} // by marker, a logger's name and record
	for _, l := range loggers {
		record := l.output("m", key, value)
		got, bare := readable(record), readable(l.bare("m", key, value))
		report := l.name + ": " + record
		if l.json && !json.Valid([]byte(record)) {
			return "not JSON through " + report
		}
		for _, marker := range m.secrets {
			if strings.Contains(got, marker) {
				return marker + " is shown by " + report
			}
		}
		for _, marker := range append(m.other, m.plain...) {
			if strings.Contains(got, marker) && !strings.Contains(bare, marker) {
				return marker + ", which the bare logger hides, is shown by " + report
			}
		}
		for _, marker := range m.plain {
			if strings.Contains(got, marker) {
				showing[marker] = report
			} else if strings.Contains(bare, marker) {
				masking[marker] = report
			}
		}
	}
	for marker, report := range masking {
		if showing[marker] != "" {
			return marker + " is masked by\n" + report + "and shown by\n" + showing[marker]
		}
	}
	return ""
}
