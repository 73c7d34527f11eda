package redact

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/belay/belay/core/internal/jsonbytes"
	"github.com/belay/belay/core/internal/typeplan"
)

// textNode is one value that fmt would print. The nodes of a walk are in the same
// order as the values in the JSON that it writes, and hold what JSON cannot.
type textNode struct {
	kind  nodeKind
	value reflect.Value
	label string // the Go name of a field, or the printed key of a map's entry
	text  string // of a scalar, as it was written to the JSON
	next  int    // the index of the node after this one's descendants
}

type nodeKind uint8

const (
	scalarNode   nodeKind = iota // fmt prints it, unless its text changes
	finishedNode                 // its JSON is what to print
	structNode
	mapNode
	listNode
)

// textWalk writes the JSON that stands for what fmt's %+v prints.
type textWalk struct {
	*walk
	changed bool
}

// formatted returns what fmt's %+v prints for v, but masked, or false if v has
// nothing to mask.
func (f Field) formatted(v reflect.Value) (string, bool) {
	if isNil(v) {
		return "", false
	}
	w := textWalk{walk: borrowWalk()}
	defer w.release()
	var printed strings.Builder
	// Fmt follows a pointer only at the top, and only to a value with members.
	p := f.r.plans.Of(v.Type())
	prefix := ""
	if p.Kind == reflect.Pointer && p.Methods&typeplan.Printer == 0 && hasMembers(p.Elem.Kind) {
		v = v.Elem()
		prefix = "&"
	}
	w.out = w.out[:0]
	w.write(f, v)
	if w.exceeded {
		return f.Unreadable(), true
	}
	w.scan(f, 0)
	if !w.changed {
		return "", false
	}
	in := jsonbytes.NewReader(view(w.out))
	printed.WriteString(prefix)
	w.print(&printed, &in, 0)
	return printed.String(), true
}

func hasMembers(kind reflect.Kind) bool {
	return kind == reflect.Struct || kind == reflect.Map || kind == reflect.Slice || kind == reflect.Array
}

// scan redacts the JSON from start on, as the value of f.
func (w *textWalk) scan(f Field, start int) {
	var masked bool
	w.out, masked = f.scanJSON(w.out, start)
	w.changed = w.changed || masked
}

// write adds v and its members. It returns the index of v's node.
func (w *textWalk) write(f Field, v reflect.Value) int {
	if v.Kind() == reflect.Interface && !v.IsNil() {
		v = v.Elem()
	}
	index, start := len(w.nodes), len(w.out)
	w.nodes = append(w.nodes, textNode{value: v})
	if !w.enter() {
		return index
	}
	p := f.r.plans.Of(v.Type())
	kind, text := w.writeContents(f, v, p)
	w.leave()
	hasLogValue := p.MethodsOf(v)&typeplan.LogValuer != 0 && p.Kind != reflect.Pointer && !p.Inert && !isNil(v)
	if hasLogValue && kind != finishedNode && !w.exceeded && w.preferLogValue(f, v, p, start) {
		kind, w.changed = finishedNode, true
	}
	node := &w.nodes[index]
	node.kind = kind
	node.text = text
	node.next = len(w.nodes)
	return index
}

// preferLogValue is [Field.preferLogValue] for the JSON of v. The method cannot be
// called on an unexported field, so such a value is masked.
func (w *textWalk) preferLogValue(f Field, v reflect.Value, p *typeplan.Plan, start int) (replaced bool) {
	if !v.CanInterface() {
		w.out = jsonbytes.AppendString(w.out[:start], f.r.mask(DetectTag))
		return true
	}
	valuer, _ := reflect.TypeAssert[slog.LogValuer](withMethods(v, p, typeplan.LogValuer))
	w.out, replaced = f.preferLogValue(w.out, start, valuer)
	return replaced
}

func (w *textWalk) writeContents(f Field, v reflect.Value, p *typeplan.Plan) (_ nodeKind, text string) {
	switch {
	case isNil(v) || p.Kind == reflect.Bool && p.Inert:
		text = "null" // No name masks it.
	case p.Inert:
		text = "0"
	case p.Methods&typeplan.Printer != 0 && v.CanInterface():
		text, masked := f.declaredText(v, func() string { return printed(v.Interface()) })
		w.out = jsonbytes.AppendExact(w.out, text)
		w.changed = w.changed || masked
		return finishedNode, ""
	case p.Kind == reflect.String || p.Bytes:
		text, _ = scalarText(v)
		w.out = jsonbytes.AppendExact(w.out, text)
		return scalarNode, text
	case p.Kind == reflect.Struct:
		w.writeStruct(f, v, p)
		return structNode, ""
	case p.Kind == reflect.Map:
		w.writeMap(f, v)
		return mapNode, ""
	case hasMembers(p.Kind) && !p.Elem.Inert:
		w.writeList(f, v)
		return listNode, ""
	case v.CanInt() || v.CanUint() || v.CanFloat() && math.Abs(v.Float()) <= math.MaxFloat64:
		text, _ = scalarText(v)
	default:
		text = "{}" // An address, or something else that only a name can mask.
	}
	w.out = append(w.out, text...)
	return scalarNode, text
}

// printed calls the method that fmt would, so that its panic reaches the caller.
// Fmt would print the panic's value, which can be the secret.
func printed(value any) string {
	switch v := value.(type) {
	case fmt.Formatter:
		text := fmt.Sprintf("%+v", v)
		if strings.Contains(text, "%!v(PANIC=") {
			panic("Format panicked")
		}
		return text
	case error:
		return v.Error()
	default:
		return value.(fmt.Stringer).String()
	}
}

// writeName begins a member of an object, and returns where its value will start.
func (w *textWalk) writeName(name string) int {
	w.out = append(jsonbytes.AppendExact(jsonbytes.AppendSeparator(w.out), name), ':')
	return len(w.out)
}

func (w *textWalk) writeStruct(f Field, v reflect.Value, p *typeplan.Plan) {
	message := p.Message(v)
	w.out = append(w.out, '{')
	for i := 0; i < len(p.Fields) && !w.exceeded; i++ {
		m := &p.Fields[i]
		tag := m.Tag
		if message != nil && message.Redacts(m.JSONName) {
			tag = max(tag, typeplan.Mask)
		}
		if tag == typeplan.Omit {
			f.r.fired(DetectTag)
			w.changed = true
			continue
		}
		child, unseen := f.member(v, m)
		start := w.writeName(m.JSONName)
		if tag != typeplan.None {
			child = child.silent()
		}
		node := w.write(child, v.Field(i))
		w.nodes[node].label = m.GoName
		switch {
		case w.exceeded:
		case tag != typeplan.None:
			value := string(w.out[start:])
			if v.Field(i).Kind() == reflect.Bool {
				value = "true"
			}
			w.out = f.appendTagged(w.out[:start], tag, value)
			w.changed = w.changed || view(w.out[start:]) != value
		case unseen:
			w.scan(child, start)
		}
	}
	w.out = append(w.out, '}')
}

func (w *textWalk) writeMap(f Field, v reflect.Value) {
	type entry struct {
		key, value reflect.Value
		name       string
	}
	entries := make([]entry, 0, v.Len())
	for key, value := range v.Seq2() {
		entries = append(entries, entry{key, value, w.keyText(f, key)})
	}
	slices.SortFunc(entries, func(a, b entry) int {
		switch { // in fmt's order
		case a.key.CanInt():
			return cmp.Compare(a.key.Int(), b.key.Int())
		case a.key.CanUint():
			return cmp.Compare(a.key.Uint(), b.key.Uint())
		}
		return cmp.Compare(a.name, b.name)
	})
	w.out = append(w.out, '{')
	for _, e := range entries {
		child, start := f.Child(e.name), w.writeName(e.name)
		w.write(child, e.value)
		if w.exceeded {
			return
		}
		if child.isUnseenIn(f) {
			w.scan(child, start)
		}
	}
	w.out = append(w.out, '}')
}

// keyText returns a map's key as fmt prints it. A key that is more than a plain
// string is redacted as a value of its own.
func (w *textWalk) keyText(f Field, key reflect.Value) string {
	if key.Kind() == reflect.Interface && !key.IsNil() {
		key = key.Elem()
	}
	p := f.r.plans.Of(key.Type())
	if p.Kind == reflect.String && p.Methods == 0 {
		return key.String()
	}
	if p.Kind != reflect.Pointer || p.Methods&typeplan.Printer != 0 {
		if text, changed := f.r.Record().formatted(key); changed {
			w.changed = true
			return text
		}
	}
	return printedMember(key)
}

func (w *textWalk) writeList(f Field, v reflect.Value) {
	w.out = append(w.out, '[')
	for i := 0; i < v.Len() && !w.exceeded; i++ {
		w.out = jsonbytes.AppendSeparator(w.out)
		child, start := f.Element(i), len(w.out)
		w.write(child, v.Index(i))
		if child.class != f.class && !w.exceeded {
			w.scan(child, start)
		}
	}
	w.out = append(w.out, ']')
}

// print reads the redacted JSON of a node, and writes it in fmt's style.
func (w *textWalk) print(out *strings.Builder, in *jsonbytes.Reader, index int) {
	node := &w.nodes[index]
	switch {
	case node.kind == structNode && in.Enter('{'):
		w.printMembers(out, in, index, "{", "}")
	case node.kind == mapNode && in.Enter('{'):
		w.printMembers(out, in, index, "map[", "]")
	case node.kind == listNode && in.Enter('['):
		w.printMembers(out, in, index, "[", "]")
	default:
		text := jsonbytes.Unquote(in.Next())
		if node.kind == scalarNode && text == node.text {
			text = printedMember(node.value)
		}
		out.WriteString(text)
	}
}

func (w *textWalk) printMembers(out *strings.Builder, in *jsonbytes.Reader, parent int, opening, closing string) {
	out.WriteString(opening)
	first, end := parent+1, w.nodes[parent].next
	for child := first; in.More() && child < end; child = w.nodes[child].next {
		if child > first {
			out.WriteByte(' ')
		}
		if kind := w.nodes[parent].kind; kind != listNode {
			name := jsonbytes.Unquote(in.Next())
			if kind == structNode {
				name = w.nodes[child].label
			}
			out.WriteString(name + ":")
		}
		w.print(out, in, child)
	}
	out.WriteString(closing)
}

// printedMember returns what fmt prints for v inside another value.
func printedMember(v reflect.Value) string {
	if v.Kind() == reflect.Pointer && !v.IsNil() {
		if _, prints := v.Type().MethodByName("String"); !prints || !v.CanInterface() {
			return fmt.Sprintf("%#x", v.Pointer())
		}
	}
	return fmt.Sprintf("%+v", v)
}
