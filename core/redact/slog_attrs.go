package redact

import (
	"encoding/json"
	"log/slog"
	"slices"

	"github.com/belay/belay/core/internal/keys"
)

// record redacts the message and attributes of a record that has f as its innermost
// group. Those whose bits are in cleared need no look; the message's is the lowest.
// If an attribute changes it makes a new record, since a copy of one shares the
// caller's memory.
func (f Field) record(record *slog.Record, cleared uint64, forms Form) {
	if cleared&1 == 0 {
		record.Message, _ = f.r.text("", record.Message)
	}
	attrs, changed := attrsOf(make([]slog.Attr, 0, 16), record), false
	for i := range attrs {
		if cleared>>(i+1)&1 == 0 {
			child := f.Child(attrs[i].Key).amongAttrs(attrs)
			changed = f.attr(child, &attrs[i], forms, 0) || changed
		}
	}
	if changed {
		*record = slog.NewRecord(record.Time, record.Level, record.Message, record.PC)
		record.AddAttrs(attrs...)
	}
}

// attrsOf appends the attributes of a record.
func attrsOf(dst []slog.Attr, record *slog.Record) []slog.Attr {
	record.Attrs(func(a slog.Attr) bool {
		dst = append(dst, a)
		return true
	})
	return dst
}

// amongAttrs is [Field.Among] for a list of attributes.
func (f Field) amongAttrs(attrs []slog.Attr) Field {
	if !f.class.Is(keys.Dependent) {
		return f
	}
	f, _ = f.Among(len(attrs), func(i int) (name, text string) {
		if attrs[i].Value.Kind() == slog.KindString {
			text = attrs[i].Value.String()
		}
		return attrs[i].Key, text
	})
	return f
}

// attrs redacts the members of f, and copies the list first if it must change.
func (f Field) attrs(attrs []slog.Attr, forms Form, depth int) ([]slog.Attr, bool) {
	out, copied := attrs, false
	for i, a := range attrs {
		child := f.Child(a.Key).amongAttrs(attrs)
		if !f.attr(child, &a, forms, depth) {
			continue
		}
		if !copied {
			out = slices.Clone(attrs)
			copied = true
		}
		out[i] = a
	}
	return out, copied
}

// attr redacts *a, the attribute of a child of f, and reports whether it changed.
func (f Field) attr(child Field, a *slog.Attr, forms Form, depth int) bool {
	// The result of LogValue is passed on, since a second call could give another.
	kind := a.Value.Kind()
	changed := kind == slog.KindLogValuer
	if changed {
		a.Value = child.resolve(a.Value)
		kind = a.Value.Kind()
	}
	var masked slog.Value
	var isMasked bool
	switch kind {
	case slog.KindGroup:
		masked, isMasked = f.group(child, a.Value.Group(), forms, depth)
	case slog.KindAny:
		masked, isMasked = child.goValue(a.Value.Any(), forms)
	default:
		var text string
		text, isMasked = child.scalar(a.Value)
		masked = slog.StringValue(text)
	}
	if isMasked {
		a.Value = masked
	}
	name, renamed := child.Name()
	a.Key = name
	return changed || isMasked || renamed
}

// scalar redacts a value of any kind but a group, a LogValuer and Any.
func (f Field) scalar(v slog.Value) (string, bool) {
	switch v.Kind() {
	case slog.KindString:
		return f.Text(v.String())
	case slog.KindInt64:
		return f.Int(v.Int64())
	case slog.KindUint64:
		return f.Uint(v.Uint64())
	case slog.KindFloat64:
		return f.Float(v.Float64())
	case slog.KindDuration, slog.KindTime:
		return f.Time()
	default:
		return "", false
	}
}

// group redacts the members of a group that is a child of f.
func (f Field) group(child Field, members []slog.Attr, forms Form, depth int) (slog.Value, bool) {
	if len(members) == 0 {
		return slog.Value{}, false
	}
	if child.name == "" { // Its members belong to the parent.
		child = f
	} else if mask, ok := child.Whole(); ok {
		return slog.StringValue(mask), true
	}
	if depth == maxDepth {
		return slog.StringValue(child.Unreadable()), true
	}
	members, changed := child.attrs(members, forms, depth+1)
	return slog.GroupValue(members...), changed
}

// goValue redacts a value of the kind Any.
func (f Field) goValue(value any, forms Form) (slog.Value, bool) {
	err, isError := value.(error)
	// Slog's handlers write an error's message, unless it has a marshaller for their form.
	var marshaled Form
	if isError {
		if _, ok := err.(json.Marshaler); ok {
			marshaled |= AsJSON
		}
		if textMethod(err) != nil {
			marshaled |= AsText
		}
	}
	if !isError || marshaled&forms != 0 {
		if masked, changed := f.Value(value, forms); changed {
			return slog.AnyValue(masked), true
		}
	}
	if isError && (forms == AsJSON|AsText || marshaled&forms == 0) {
		if masked, changed := f.Err(err); changed {
			return slog.AnyValue(masked), true
		}
	}
	return slog.Value{}, false
}
