package redact

import (
	"fmt"
	"strings"

	"github.com/belay/belay/core/internal/jsonbytes"
	"github.com/belay/belay/core/internal/typeplan"
)

// WithTag masks the struct fields that have another library's tag, as if they had
// redact:"mask". WithTag("masq", "secret") honours masq:"secret", also where that
// is one of several values separated by commas. An empty value stands for any.
func WithTag(key, value string) Option {
	return func(c *config) error {
		if key == "" || strings.ContainsAny(key, " :\"") {
			return fmt.Errorf(`WithTag: %q is not the key of a struct tag; for masq:"secret", write WithTag("masq", "secret")`, key)
		}
		c.tags = append(c.tags, typeplan.TagRule{Key: key, Value: value})
		return nil
	}
}

// appendTagged appends the JSON of a field that is tagged mask or last4. Null, the
// empty string and a value that is masked already stay as they are.
func (f Field) appendTagged(dst []byte, tag typeplan.Tag, value string) []byte {
	text := jsonbytes.Unquote(value)
	switch {
	case value == "null" || f.r.engine.Masked(text):
		return append(dst, value...)
	case value[0] == '{' || value[0] == '[':
		return jsonbytes.AppendString(dst, f.r.mask(DetectTag))
	}
	f.r.fired(DetectTag)
	return jsonbytes.AppendString(dst, f.r.tagReplacement(tag, text))
}

// tagReplacement returns what stands for the text of a tagged field.
func (r *Redactor) tagReplacement(tag typeplan.Tag, text string) string {
	if tag == typeplan.LastFour {
		return r.engine.LastFour(text)
	}
	return r.engine.Replacement(text)
}
