package scan

import (
	"strings"

	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/prefilter"
)

// readKeyDetail reads a column in the detail of PostgreSQL's errors:
//
//	Key (tenant, api_token)=(7, ...) already exists.
func (l *line) readKeyDetail(m mention) bool {
	const reach, opening, between = 256, "ey (", ")=(" // "Key", or "existing key"
	s := l.s
	floor := max(0, m.from-reach)
	n := strings.Index(s[m.to:min(len(s), m.to+reach)], between)
	first := strings.LastIndex(s[floor:m.from], opening)
	if n < 0 || first < 0 || strings.Contains(s[floor+first:m.from], between) {
		return false
	}
	column := strings.Count(s[floor+first:m.from], ",")
	columns := column + 1 + strings.Count(s[m.to:m.to+n], ",")
	start := m.to + n + len(between)
	end := keyValuesEnd(s, start)
	l.spend(end - start)
	// The values have no quotes. If one holds a comma, they cannot be told apart.
	if strings.Count(s[start:end], ", ")+1 == columns {
		for range column {
			start += strings.Index(s[start:end], ", ") + len(", ")
		}
		if n := strings.Index(s[start:end], ", "); n >= 0 {
			end = start + n
		}
	}
	if !isAbsent(s[start:end]) {
		l.pairText(m.class, start, end, SQL)
	}
	return true
}

var keyDetailEndings = []string{") already exists", ") is not present", ") is still referenced", ") is duplicated", ") conflicts with", ")."}

func keyValuesEnd(s string, start int) int {
	last := len(s)
	for i := index(s, start, ')'); i < len(s); i = index(s, i+1, ')') {
		for _, ending := range keyDetailEndings {
			if begins(s, i, ending) && is(at(s, i+len(ending)), space|dot|quote|closer) {
				return i
			}
		}
		last = i
	}
	return last
}

// duplicateEntryMatcher reads MySQL's errors, which name the index or column after
// the value:
//
//	Duplicate entry '...' for key 'users.uni_users_api_token'
//	Incorrect string value: '...' for column 'password' at row 1
var duplicateEntryMatcher = matcher{
	detector: SQL,
	triggers: func(*Engine) []trigger { return anywhere(prefilter.Exact(forKey), prefilter.Exact(forColumn)) },
	match:    (*line).duplicateEntry,
}

const (
	forKey    = "' for key "
	forColumn = "' for column "
)

func (l *line) duplicateEntry(p int) (readTo int) {
	const maxValue = 512 // MySQL cuts a value short well before this.
	s := l.s
	name, opening := p+len(forKey), "entry '"
	if begins(s, p, forColumn) {
		name = p + len(forColumn)
		opening = "value: '"
	} else if !begins(s, p, forKey) {
		return p
	}
	floor := max(0, p-maxValue)
	start := strings.LastIndex(s[floor:p], opening)
	if start < 0 {
		return name
	}
	end := skipAtMost(s, name, 4*keys.MaxLen, nameChar|quote)
	index := s[name:skipBack(s, end, name, quote|dot)]
	if class := l.indexClass(index[strings.LastIndexByte(index, '.')+1:]); class != 0 {
		l.pairText(class, floor+start+len(opening), p, SQL)
	}
	return name
}

// indexClass returns the class of the most sensitive column in an index's name,
// such as idx_users_phone_tenant. A plural is taken for the table.
func (l *line) indexClass(name string) keyClass {
	var found keyClass
	for end := len(name); end > 0; end = strings.LastIndexByte(name[:end], '_') {
		class := l.Keys.Class(name[:end])
		following := name[min(end+1, len(name)):]
		isTable := name[end-1] == 's' && following != ""
		namesID := beginsFold(following, 0, "id") && !is(at(following, 2), letter)
		if !class.Is(keys.Sensitive) || class.Is(keys.Qualified|keys.Vague) || isTable || namesID {
			continue
		}
		if class.Is(keys.Secret) {
			return class
		}
		found = class
	}
	return found
}
