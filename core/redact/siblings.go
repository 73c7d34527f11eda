package redact

import (
	"slices"
	"strings"

	"github.com/belay/belay/core/internal/jsonbytes"
	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/scan"
)

// Among returns the field as the other fields of its record or group define it,
// and whether that differs from f. A field called value is sensitive beside
// name=DB_PASSWORD. An element of a field called args is sensitive if an SQL
// statement beside it binds that element to a sensitive column.
//
// There are count fields, f among them. The function gives the name of each, and
// its text if it is a string. It is called only if f's name is one that can depend
// on others, and only for the first 64 fields.
func (f Field) Among(count int, field func(i int) (name, text string)) (Field, bool) {
	if !f.class.Is(keys.Dependent) || f.Sensitive() {
		return f, false
	}
	const maxFields = 64
	count = min(count, maxFields)
	w := f.r.borrow()
	defer w.release()
	for i := 0; i < count && scan.NamesArguments(f.name); i++ {
		_, text := field(i)
		if classes := w.ArgumentClasses(text); classes != nil {
			withArguments := *f.r
			withArguments.arguments = classes
			f.r = &withArguments
			return f, true
		}
	}
	if !isNamedBySibling(w, f.name, count, field) {
		return f, false
	}
	f.class = keys.Secret | f.class&keys.Plain
	return f, true
}

// isNamedBySibling asks the engine about an object of the fields, in which the one
// with the given name has a made-up value. It reports whether that value is masked.
func isNamedBySibling(w *workspace, name string, count int, field func(i int) (name, text string)) bool {
	const longestName, madeUp = 128, `"q7Wm2xKd"`
	w.out = append(w.out[:0], '{')
	for i := range count {
		other, text := field(i)
		w.out = append(jsonbytes.AppendString(jsonbytes.AppendSeparator(w.out), other), ':')
		switch {
		case other == name:
			w.out = append(w.out, madeUp...)
		case len(text) <= longestName:
			w.out = jsonbytes.AppendString(w.out, text)
		default:
			w.out = append(w.out, `""`...)
		}
	}
	w.out = append(w.out, '}')
	object := view(w.out)
	return w.Scan("", object, scan.Hit{}) && strings.Count(view(w.Append(nil, "", object)), madeUp) < strings.Count(object, madeUp)
}

// Element returns the field for element i of a list, counted from zero. That is f
// itself, unless [Field.Among] has found that the list is a statement's arguments.
func (f Field) Element(i int) Field {
	if f.r.arguments == nil {
		return f
	}
	plain := *f.r
	plain.arguments = nil
	if i < len(f.r.arguments) {
		f.class |= f.r.arguments[i]
	}
	f.r = &plain
	return f
}

// Strings redacts a list of strings as a whole, so that one string can be the name
// of the next, as in ["--password", "x"]. It does not change the list.
func (f Field) Strings(list []string) ([]string, bool) {
	out, changed := list, false
	set := func(i int, text string) {
		if !changed {
			out = slices.Clone(list)
			changed = true
		}
		out[i] = text
	}
	w := borrowWalk()
	defer w.release()
	w.out = append(w.out[:0], '[')
	for i, text := range list {
		if element := f.Element(i); element.Sensitive() {
			if masked, ok := element.Text(text); ok {
				set(i, masked)
			}
		}
		w.out = jsonbytes.AppendExact(jsonbytes.AppendSeparator(w.out), out[i])
	}
	if f.hidesAll() {
		return out, changed
	}
	var masked bool
	w.out, masked = f.scanJSON(append(w.out, ']'), 0)
	if !masked {
		return out, changed
	}
	in := jsonbytes.NewReader(string(w.out))
	isList := in.Enter('[')
	for i := range list {
		text := f.r.engine.Mask()
		if isList && in.More() {
			text = jsonbytes.Unquote(in.Next())
		}
		set(i, text)
	}
	return out, true
}
