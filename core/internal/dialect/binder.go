package dialect

import (
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
)

// Names says where Belay's tables are. The zero value leaves their names as they are.
type Names struct {
	// Schema qualifies each table. On MySQL it is the name of a database.
	Schema string
	// Prefix goes before the name of each table and index.
	Prefix string
}

// Binder turns portable SQL into that of one database, with one set of names. Every
// statement that names one of Belay's tables goes through it. It is safe for concurrent use.
type Binder struct {
	Dialect Dialect
	Names   Names

	bound sync.Map // from portable SQL to its result
	size  atomic.Int32
}

// maxBound limits the results that a Binder keeps. Statements with a list of parameters
// come in many lengths.
const maxBound = 1024

// Bind rewrites a statement. Each "?" is a parameter, "{now}" is [Dialect.Now], and the
// tables are named as [Binder.Rename] describes.
func (b *Binder) Bind(query string) string {
	if bound, ok := b.bound.Load(query); ok {
		return bound.(string)
	}
	var text strings.Builder
	for position, part := range strings.Split(query, "?") {
		if position > 0 {
			text.WriteString(b.Dialect.Placeholder(position))
		}
		text.WriteString(strings.ReplaceAll(part, "{now}", b.Dialect.Now()))
	}
	bound := b.Rename(text.String())
	if b.size.Load() < maxBound {
		b.size.Add(1)
		b.bound.Store(query, bound)
	}
	return bound
}

// ownName matches one of Belay's names. Its first group is the words before the name, if
// they are ones that a qualified name can follow.
var ownName = regexp.MustCompile(`(\b(?:FROM|JOIN|STRAIGHT_JOIN|INTO|UPDATE|DELETE|ON|REFERENCES|ANALYZE|TABLE(?: IF NOT EXISTS)?|` +
	`DROP INDEX(?: CONCURRENTLY)?(?: IF EXISTS)?)\s+|\bto_regclass\('|\bregclass ')?\b(belay_\w+)`)

// Rename gives the prefix to every word of script that starts with "belay_". Such a word
// also gets the schema where it follows FROM, JOIN, INTO, UPDATE, DELETE, ON, REFERENCES,
// ANALYZE, TABLE, DROP INDEX, "to_regclass('" or "regclass '". The name of a new index does
// not, because an index goes where its table is.
func (b *Binder) Rename(script string) string {
	if b.Names == (Names{}) {
		return script
	}
	return ownName.ReplaceAllStringFunc(script, func(match string) string {
		groups := ownName.FindStringSubmatch(match)
		keyword, name := groups[1], b.Names.Prefix+groups[2]
		if keyword == "" || b.Names.Schema == "" {
			return keyword + name
		}
		return keyword + b.Dialect.Quote(b.Names.Schema) + "." + name
	})
}
