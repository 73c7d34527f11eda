package redact

import (
	"log/slog"
	"slices"
	"strconv"

	"github.com/belay/belay/core/internal/jsonbytes"
	"github.com/belay/belay/core/internal/keys"
)

// Most attributes are plain: a single value under a name that says nothing. This file is
// their fast path.
//
// Starting the engine costs as much as reading a hundred bytes with it, and most
// strings are shorter. So a short string is written as it is, and also added to a
// list. When the record is complete, the engine reads that list in one pass. Only if
// it finds something are the strings read one by one, and replaced in the record.

// unscanned holds the strings that are in the record and have not been read.
type unscanned struct {
	// texts has each string followed by a newline, and names the keys of those.
	texts, names []byte
	places       []place
}

// place says where a string ends in texts and names, and where it is in the record.
type place struct{ textEnd, nameEnd, start, end int }

func (u *unscanned) reset() { u.texts, u.names, u.places = u.texts[:0], u.names[:0], u.places[:0] }

// recordAttrs writes a record's attributes, and reports whether there were any.
func (j *jsonRecord) recordAttrs(parent Field, record *slog.Record) (written bool) {
	mayBePlain := j.replace == nil && !parent.class.Is(keys.Sensitive|keys.Lead)
	hasValues := parent.r.hasValues()
	record.Attrs(func(a slog.Attr) bool {
		isKnown := hasValues && parent.r.engine.Known(a.Key, parent.r.local)
		if !mayBePlain || isKnown || !j.plainAttr(parent.r, a.Key, a.Value) {
			written = j.otherAttr(parent, a, record) || written
		} else {
			written = true
		}
		return true
	})
	return written
}

func (j *jsonRecord) otherAttr(parent Field, a slog.Attr, record *slog.Record) bool {
	f := parent.Child(a.Key)
	if dependsOnSiblings(a.Key) {
		f = f.amongAttrs(attrsOf(make([]slog.Attr, 0, 16), record))
	}
	return j.attr(parent, f, a, 0)
}

// plainAttr writes a plain attribute. It reports false, and writes nothing, for any other.
func (j *jsonRecord) plainAttr(r *Redactor, key string, v slog.Value) bool {
	class := r.engine.Keys.Class(key)
	if class&(keys.Sensitive|keys.Plain) != keys.Plain || dependsOnSiblings(key) {
		return false
	}
	switch v.Kind() {
	case slog.KindString:
		j.buf = j.appendKey(key)
		j.plainText(r, key, v.String())
	case slog.KindInt64:
		if !r.plainInteger(magnitude(v.Int64())) {
			return false
		}
		j.buf = strconv.AppendInt(j.appendKey(key), v.Int64(), 10)
	case slog.KindDuration:
		j.buf = strconv.AppendInt(j.appendKey(key), int64(v.Duration()), 10)
	case slog.KindBool:
		j.buf = strconv.AppendBool(j.appendKey(key), v.Bool())
	case slog.KindAny:
		value := v.Any()
		if _, isSource := value.(*slog.Source); isSource || value == nil {
			return false
		}
		j.buf = j.appendKey(key)
		j.goValue(Field{r, key, class}, value)
	default:
		return false
	}
	return true
}

func (j *jsonRecord) appendKey(key string) []byte {
	return append(jsonbytes.AppendContent(append(jsonbytes.AppendSeparator(j.buf), '"'), key), '"', ':')
}

// plainText writes the string of a plain attribute. If it is short, it is not
// redacted until scanPlainTexts is called.
func (j *jsonRecord) plainText(r *Redactor, name, text string) {
	const longestText, maxTexts = 256, 64
	u := &j.unscanned
	if len(text)+len(name) > longestText || len(u.places) == maxTexts {
		text, _ = r.text(name, text)
		j.buf = jsonbytes.AppendString(j.buf, text)
		return
	}
	start := len(j.buf)
	j.buf = jsonbytes.AppendString(j.buf, text)
	u.texts, u.names = append(append(u.texts, text...), '\n'), append(u.names, name...)
	u.places = append(u.places, place{len(u.texts), len(u.names), start, len(j.buf)})
}

// scanPlainTexts redacts the strings that plainText left unread.
func (j *jsonRecord) scanPlainTexts(r *Redactor) {
	u := &j.unscanned
	texts := view(u.texts)
	hit := r.engine.FirstTrigger(texts, 0)
	mayBeKnown := r.hasValues() && r.engine.Known(texts, r.local)
	textStart, nameStart, grown := 0, 0, 0
	for i := 0; i < len(u.places) && (hit >= 0 || mayBeKnown); i++ {
		p := u.places[i]
		isHit := 0 <= hit && hit < p.textEnd
		if isHit || mayBeKnown {
			if masked, changed := r.text(view(u.names[nameStart:p.nameEnd]), texts[textStart:p.textEnd-1]); changed {
				quoted := jsonbytes.AppendString(make([]byte, 0, 128), masked)
				j.buf = slices.Replace(j.buf, p.start+grown, p.end+grown, quoted...)
				grown += len(quoted) - (p.end - p.start)
			}
		}
		if isHit {
			hit = r.engine.FirstTrigger(texts, p.textEnd)
		}
		textStart, nameStart = p.textEnd, p.nameEnd
	}
}
