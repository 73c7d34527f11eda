package otel

import (
	"slices"

	"go.opentelemetry.io/otel/attribute"

	"github.com/belay/belay/core/redact"
)

// redactEach returns items with each replaced as change says. It copies them only if
// one changes.
func redactEach[T any](items []T, change func(i int) (T, bool)) (out []T, changed bool) {
	out = items
	for i := range items {
		if item, ok := change(i); ok {
			if !changed {
				out, changed = slices.Clone(items), true
			}
			out[i] = item
		}
	}
	return out, changed
}

func redactAttributes(parent redact.Field, attrs []attribute.KeyValue) ([]attribute.KeyValue, bool) {
	return redactEach(attrs, func(i int) (attribute.KeyValue, bool) {
		kv := attrs[i]
		f, _ := parent.Child(string(kv.Key)).Among(len(attrs), func(sibling int) (name, text string) {
			return string(attrs[sibling].Key), attrs[sibling].Value.AsString()
		})
		value, changed := redactValue(f, kv.Value)
		if changed {
			kv.Value = value
		}
		if name, renamed := f.Name(); renamed {
			kv.Key, changed = attribute.Key(name), true
		}
		return kv, changed
	})
}

// redactValue returns v's replacement and true, or false if it has nothing to mask.
func redactValue(f redact.Field, v attribute.Value) (attribute.Value, bool) {
	switch v.Type() {
	case attribute.EMPTY, attribute.BOOL, attribute.BOOLSLICE:
		return v, false
	case attribute.STRING:
		text, changed := f.Text(v.AsString())
		return attribute.StringValue(text), changed
	case attribute.INT64:
		text, changed := f.Int(v.AsInt64())
		return attribute.StringValue(text), changed
	case attribute.BYTESLICE:
		data, changed := f.Bytes(v.AsByteSlice())
		return attribute.ByteSliceValue(data), changed
	case attribute.STRINGSLICE:
		texts, changed := f.Strings(v.AsStringSlice())
		return attribute.StringSliceValue(texts), changed
	}
	if mask, whole := f.Whole(); whole {
		return attribute.StringValue(mask), true
	}
	switch v.Type() {
	case attribute.SLICE:
		values := v.AsSlice()
		masked, changed := redactEach(values, func(i int) (attribute.Value, bool) { return redactValue(f.Element(i), values[i]) })
		return attribute.SliceValue(masked...), changed
	case attribute.MAP:
		members, changed := redactAttributes(f, v.AsMap())
		return attribute.MapValue(members...), changed
	}
	text, changed := f.Text(v.String())
	return attribute.StringValue(text), changed
}
