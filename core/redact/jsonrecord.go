package redact

import (
	"encoding/json"
	"log/slog"
	"math"
	"reflect"
	"strconv"
	"sync"

	"github.com/belay/belay/core/internal/jsonbytes"
	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/typeplan"
)

// jsonRecord is pooled memory in which one record is redacted and encoded. What it
// writes for an attribute with nothing to mask is what slog.JSONHandler writes.
type jsonRecord struct {
	buf     []byte
	replace func(groups []string, a slog.Attr) slog.Attr
	// groups are the open groups, kept only for replace. It gets nil for the
	// built-in attributes, which are written before inGroups is set.
	groups    []string
	inGroups  bool
	clock     clock
	unscanned unscanned
	keys      [128]knownKey
}

var jsonRecords = sync.Pool{New: func() any {
	return &jsonRecord{buf: make([]byte, 0, 1024), groups: make([]string, 0, 8)}
}}

func borrowRecord(replace func([]string, slog.Attr) slog.Attr) *jsonRecord {
	j := jsonRecords.Get().(*jsonRecord)
	j.replace = replace
	return j
}

func (j *jsonRecord) release() {
	j.buf = j.buf[:0]
	j.replace = nil
	j.groups = j.groups[:0]
	j.inGroups = false
	j.unscanned.reset()
	if cap(j.buf) <= maxPooled {
		jsonRecords.Put(j)
	}
}

func (j *jsonRecord) enterGroups(names []string) {
	if j.replace != nil {
		j.groups = append(j.groups, names...)
		j.inGroups = true
	}
}

// builtIn writes the time, the level, the source and the message.
func (j *jsonRecord) builtIn(root Field, record *slog.Record, addSource bool) {
	// A client chooses its request's secrets, so those must not mask these fields.
	own := root.r.original.Record()
	if j.replace == nil {
		if !record.Time.IsZero() {
			j.buf = append(j.clock.append(append(j.buf, `"time":`...), record.Time), ',')
		}
		j.buf = append(append(append(j.buf, `"level":"`...), record.Level.String()...), '"')
	} else {
		if !record.Time.IsZero() {
			j.attr(own, own.Child(slog.TimeKey), slog.Time(slog.TimeKey, record.Time.Round(0)), 0)
		}
		j.attr(own, own.Child(slog.LevelKey), slog.Any(slog.LevelKey, record.Level), 0)
	}
	if addSource {
		source := record.Source()
		if source == nil {
			source = new(slog.Source)
		}
		j.attr(own, own.Child(slog.SourceKey), slog.Any(slog.SourceKey, source), 0)
	}
	if j.replace == nil {
		j.buf = append(j.buf, `,"msg":`...)
		j.plainText(root.r, len(j.buf), "", record.Message)
	} else {
		j.attr(root, root.Child(slog.MessageKey), slog.String(slog.MessageKey, record.Message), 0)
	}
}

// appendName begins the member of a JSON object that has the field's redacted name.
func (f Field) appendName(dst []byte) []byte {
	name, _ := f.Name()
	return append(jsonbytes.AppendString(jsonbytes.AppendSeparator(dst), name), ':')
}

// attrs writes a list of attributes, and reports whether there were any.
func (j *jsonRecord) attrs(parent Field, attrs []slog.Attr, depth int) (written bool) {
	for _, a := range attrs {
		written = j.attr(parent, parent.Child(a.Key).amongAttrs(attrs), a, depth) || written
	}
	return written
}

// attr writes the attribute of the field f, and reports false if it is one that
// slog leaves out.
func (j *jsonRecord) attr(parent, f Field, a slog.Attr, depth int) bool {
	if a.Value.Kind() == slog.KindLogValuer {
		a.Value = f.resolve(a.Value)
	}
	if j.replace != nil && a.Value.Kind() != slog.KindGroup {
		f, a = j.replaced(parent, f, a)
	}
	if a.Value.Kind() == slog.KindAny {
		switch value := a.Value.Any().(type) {
		case nil:
			if a.Key == "" {
				return false
			}
		case *slog.Source:
			if value == nil || *value == (slog.Source{}) {
				return false
			}
			a.Value = sourceGroup(value)
		}
	}
	if a.Value.Kind() == slog.KindGroup {
		return j.group(parent, f, a, depth)
	}
	j.buf = f.appendName(j.buf)
	j.value(f, a.Value)
	return true
}

// replaced calls ReplaceAttr with the original attribute. The result is what is
// redacted. It stays sensitive if ReplaceAttr renames it, and keeps its struct
// tags if ReplaceAttr prints it.
func (j *jsonRecord) replaced(parent, f Field, a slog.Attr) (Field, slog.Attr) {
	var groups []string
	if j.inGroups {
		groups = j.groups
	}
	result := j.replace(groups, a)
	if result.Key != a.Key {
		renamed := parent.Child(result.Key)
		if f.Sensitive() && !renamed.hidesAll() {
			renamed.class = f.class&^keys.Plain | renamed.class&keys.Plain
		}
		f = renamed
	}
	result.Value = f.resolve(result.Value)
	if a.Value.Kind() == slog.KindAny && result.Value.Kind() != slog.KindAny {
		result.Value = f.hintsOf(reflect.ValueOf(a.Value.Any()), typeplan.None).hideInValue(result.Value, 0)
	}
	return f, result
}

func sourceGroup(source *slog.Source) slog.Value {
	attrs := make([]slog.Attr, 0, 3)
	if source.Function != "" {
		attrs = append(attrs, slog.String("function", source.Function))
	}
	if source.File != "" {
		attrs = append(attrs, slog.String("file", source.File))
	}
	if source.Line != 0 {
		attrs = append(attrs, slog.Int("line", source.Line))
	}
	return slog.GroupValue(attrs...)
}

func (j *jsonRecord) group(parent, f Field, a slog.Attr, depth int) bool {
	members := a.Value.Group()
	switch {
	case len(members) == 0:
		return true // It writes nothing, but slog opens the groups around it.
	case depth == maxDepth:
		j.buf = jsonbytes.AppendString(f.appendName(j.buf), f.Unreadable())
		return true
	case a.Key == "": // Its members belong to the parent.
		return j.attrs(parent, members, depth+1)
	}
	if mask, ok := f.Whole(); ok {
		j.buf = jsonbytes.AppendString(f.appendName(j.buf), mask)
		return true
	}
	before := len(j.buf)
	j.buf = append(f.appendName(j.buf), '{')
	j.groups = append(j.groups, a.Key)
	written := j.attrs(f, members, depth+1)
	j.groups = j.groups[:len(j.groups)-1]
	if !written {
		j.buf = j.buf[:before]
		return false
	}
	j.buf = append(j.buf, '}')
	return true
}

// value writes a resolved value that is not a group.
func (j *jsonRecord) value(f Field, v slog.Value) {
	if v.Kind() == slog.KindAny {
		j.goValue(f, v.Any())
		return
	}
	if masked, ok := f.scalar(v); ok {
		j.buf = jsonbytes.AppendString(j.buf, masked)
		return
	}
	switch v.Kind() {
	case slog.KindString:
		j.buf = jsonbytes.AppendString(j.buf, v.String())
	case slog.KindInt64:
		j.buf = strconv.AppendInt(j.buf, v.Int64(), 10)
	case slog.KindUint64:
		j.buf = strconv.AppendUint(j.buf, v.Uint64(), 10)
	case slog.KindDuration:
		j.buf = strconv.AppendInt(j.buf, int64(v.Duration()), 10)
	case slog.KindBool:
		j.buf = strconv.AppendBool(j.buf, v.Bool())
	case slog.KindTime:
		j.buf = j.clock.append(j.buf, v.Time())
	default:
		// Encoding/json writes an exponent outside this range, and refuses NaN.
		if size := math.Abs(v.Float64()); size == 0 || 1e-6 <= size && size < 1e21 {
			j.buf = strconv.AppendFloat(j.buf, v.Float64(), 'f', -1, 64)
		} else {
			j.goValue(f, v.Float64())
		}
	}
}

func (j *jsonRecord) goValue(f Field, value any) {
	_, marshalsJSON := value.(json.Marshaler)
	if err, isError := value.(error); isError && !marshalsJSON {
		j.buf = jsonbytes.AppendString(j.buf, f.errorText(err))
		return
	}
	var err error
	j.buf, err = f.appendValue(j.buf, value)
	if err != nil {
		j.buf = jsonbytes.AppendString(j.buf, "!ERROR:"+err.Error())
	}
}

// errorText returns the redacted message of err.
func (f Field) errorText(err error) string {
	v := reflect.ValueOf(err)
	if v.Kind() == reflect.Pointer && v.IsNil() {
		text := "<nil>" // as slog writes it if the method panics
		guard(func() { text = err.Error() })
		text, _ = f.Text(text)
		return text
	}
	text, _ := f.selfRendered(v, err.Error)
	return text
}
