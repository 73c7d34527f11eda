package redact

import (
	"encoding/binary"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/core/internal/jsonbytes"
	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/scan"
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
	texts  []byte // each followed by a newline
	places []place
}

// place says where a string ends in texts, and where it and its member are in the
// record. The message has no name, so its member starts where it does.
type place struct{ textEnd, member, start, end int }

func (u *unscanned) reset() { u.texts, u.places = u.texts[:0], u.places[:0] }

// knownKey is what has been found out about a key of up to 16 bytes. A program has
// few keys, so each jsonRecord keeps a small table of them, which needs no lock.
type knownKey struct {
	// The key's first and last bytes and its length tell it from every other.
	first, last uint64
	length      int
	engine      *scan.Engine

	class   keys.Class
	isPlain bool
	member  [longestKnownKey + len(`"":`)]byte
}

const longestKnownKey = 16

// lookUp returns what is known of a key that has 1 to 16 bytes.
func (j *jsonRecord) lookUp(engine *scan.Engine, key string) *knownKey {
	var first, last uint64
	switch n := len(key); {
	case n >= 8:
		first, last = binary.LittleEndian.Uint64([]byte(key[:8])), binary.LittleEndian.Uint64([]byte(key[n-8:]))
	case n >= 4:
		first, last = uint64(binary.LittleEndian.Uint32([]byte(key[:4]))), uint64(binary.LittleEndian.Uint32([]byte(key[n-4:])))
	default:
		first = uint64(key[0]) | uint64(key[n/2])<<8 | uint64(key[n-1])<<16
	}
	const mixer = 0x9e3779b97f4a7c15
	k := &j.keys[(first+last<<1)*mixer>>56%uint64(len(j.keys))]
	if k.first != first || k.last != last || k.length != len(key) || k.engine != engine {
		*k = knownKey{first: first, last: last, length: len(key), engine: engine}
		k.learn(key)
	}
	return k
}

func (k *knownKey) learn(key string) {
	k.class = k.engine.Keys.Class(key)
	member := append(jsonbytes.AppendString(make([]byte, 0, 32), key), ':')
	needsEscapes := len(member) > len(key)+len(`"":`)
	k.isPlain = k.class.Ordinary() && !needsEscapes
	copy(k.member[:], member)
}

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
	if f.class.Is(keys.Dependent) {
		f = f.amongAttrs(attrsOf(make([]slog.Attr, 0, 16), record))
	}
	return j.attr(parent, f, a, 0)
}

// plainAttr writes a plain attribute. It reports false, and writes nothing, for any other.
func (j *jsonRecord) plainAttr(r *Redactor, key string, v slog.Value) bool {
	before := len(j.buf)
	j.buf = jsonbytes.AppendSeparator(j.buf)
	member := len(j.buf)
	class, isPlain := j.plainKey(r.engine, key)
	if isPlain {
		switch v.Kind() {
		case slog.KindString:
			j.plainText(r, member, key, v.String())
			return true
		case slog.KindInt64:
			if n := v.Int64(); r.plainInteger(magnitude(n)) {
				j.buf = strconv.AppendInt(j.buf, n, 10)
				return true
			}
		case slog.KindDuration:
			j.buf = strconv.AppendInt(j.buf, int64(v.Duration()), 10)
			return true
		case slog.KindBool:
			j.buf = strconv.AppendBool(j.buf, v.Bool())
			return true
		case slog.KindAny:
			value := v.Any()
			if _, isSource := value.(*slog.Source); !isSource && value != nil {
				j.goValue(Field{r, key, class}, value)
				return true
			}
		default:
		}
	}
	j.buf = j.buf[:before]
	return false
}

// plainKey writes a key and its colon, and reports whether the key is plain. If it is
// not, the caller takes back what was written.
func (j *jsonRecord) plainKey(engine *scan.Engine, key string) (keys.Class, bool) {
	if key == "" || len(key) > longestKnownKey {
		class := engine.Keys.Class(key)
		j.buf = append(jsonbytes.AppendString(j.buf, key), ':')
		return class, class.Ordinary()
	}
	k, start := j.lookUp(engine, key), len(j.buf)
	// Copying a fixed number of bytes takes no call.
	j.buf = slices.Grow(j.buf, len(k.member))[:start+len(k.member)]
	*(*[len(k.member)]byte)(j.buf[start:]) = k.member
	j.buf = j.buf[:start+len(key)+len(`"":`)]
	return k.class, k.isPlain
}

// plainText writes the string of the member that starts at j.buf[member]. If the
// string is short, it is not redacted until scanPlainTexts is called.
func (j *jsonRecord) plainText(r *Redactor, member int, name, text string) {
	const longestText, maxTexts = 256, 64
	u := &j.unscanned
	if len(text) > longestText || len(u.places) == maxTexts {
		text, _ = r.text(name, text)
		j.buf = jsonbytes.AppendString(j.buf, text)
		return
	}
	start := len(j.buf)
	j.buf = jsonbytes.AppendString(j.buf, text)
	u.texts = append(append(u.texts, text...), '\n')
	u.places = append(u.places, place{len(u.texts), member, start, len(j.buf)})
}

// scanPlainTexts redacts the strings that plainText left unread.
func (j *jsonRecord) scanPlainTexts(r *Redactor) {
	u := &j.unscanned
	texts := view(u.texts)
	hit := r.engine.FirstTrigger(texts, 0)
	mayBeKnown := r.hasValues() && r.engine.Known(texts, r.local)
	textStart, grown := 0, 0
	for i := 0; i < len(u.places) && (hit >= 0 || mayBeKnown); i++ {
		p := u.places[i]
		isHit := 0 <= hit && hit < p.textEnd
		if isHit || mayBeKnown {
			name := jsonbytes.Unquote(strings.TrimSuffix(view(j.buf[p.member+grown:p.start+grown]), ":"))
			if masked, changed := r.text(name, texts[textStart:p.textEnd-1]); changed {
				quoted := jsonbytes.AppendString(make([]byte, 0, 128), masked)
				j.buf = slices.Replace(j.buf, p.start+grown, p.end+grown, quoted...)
				grown += len(quoted) - (p.end - p.start)
			}
		}
		if isHit {
			hit = r.engine.FirstTrigger(texts, p.textEnd)
		}
		textStart = p.textEnd
	}
}
