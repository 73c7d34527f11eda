package scan

import "strings"

// A typed dump puts a value's type and length between its name and the value:
//
//	Password: (string) (len=6) "..."                   go-spew
//	Secret: (*string)(0xc000014070)((len=6) "...")     go-spew, for a pointer
//	["password"]=> string(6) "..."                     PHP's var_dump

const maxTypeLen = 256

// skipTypes returns where the value begins after the types at s[i], or i if
// there are none.
func skipTypes(s string, i int) int {
	if end := phpTypeEnd(s, i); end > i {
		return end
	}
	end := typeEnd(s, i)
	if end == i || !isGoType(s[i+1:end-1]) {
		return i
	}
	const maxGroups = 8
	for range maxGroups {
		value := skipAtMost(s, end, 1, blank)
		isPointer := value == end && at(s, end) == '('
		next := typeEnd(s, value)
		switch {
		case next > value && isAnnotation(s[value+1:next-1]):
			end = next
		case isPointer:
			end++
		default:
			return value
		}
	}
	return end
}

// typeEnd returns the end of the parentheses at s[i], if no others are inside.
func typeEnd(s string, i int) int {
	if at(s, i) != '(' {
		return i
	}
	n := strings.IndexAny(s[i+1:min(len(s), i+maxTypeLen)], `()"`)
	if n <= 0 || s[i+1+n] != ')' {
		return i
	}
	return i + n + 2
}

var goTypes = newWordSet(`string bool error int int8 int16 int32 int64 uint uint8 uint16 uint32 uint64 float32 float64`)

func isGoType(text string) bool {
	text = strings.TrimLeft(text, "*")
	isComposite := at(text, 0) == '[' || begins(text, 0, "map[") || begins(text, 0, "interface {") || begins(text, 0, "struct {")
	pkg := skip(text, 0, lowercase|digit|underscore)
	isNamed := pkg > 0 && at(text, pkg) == '.' && is(at(text, pkg+1), letter)
	return isComposite || isNamed || goTypes.has(text)
}

func isAnnotation(text string) bool {
	return begins(text, 0, "len=") || begins(text, 0, "cap=") || begins(text, 0, "0x") || isGoType(text)
}

func phpTypeEnd(s string, i int) int {
	if !begins(s, i, "string(") {
		return i
	}
	end := skipAtMost(s, i+len("string("), 10, digit)
	if !begins(s, end, `) "`) {
		return i
	}
	return end + len(") ")
}

// skipTypesBack returns where the types that end at s[i] begin, less the blanks
// before them. With none it returns i.
func skipTypesBack(s string, i int) int {
	if at(s, i-1) != ')' {
		return i
	}
	floor := max(0, i-maxTypeLen)
	sep := floor + strings.LastIndexByte(s[floor:i], ':')
	if sep >= floor && skipTypes(s, skipAtMost(s, sep+1, 1, blank)) >= i {
		return sep + 1
	}
	return i
}

// typedValue masks the value at l.s[v], which follows its types.
func (l *line) typedValue(f field, v int) {
	s := l.s
	switch {
	case v == len(s):
	case s[v] == '{' && v == len(s)-1:
		// A hex dump can hold any bracket, so only indentation shows where this ends.
		if opensBlock(f.class) {
			l.carry = blockCarry(f.class, marginOf(s, true).column)
		}
	case is(s[v], quote):
		end := min(quoteEnd(s, v)+1, len(s))
		l.pairLiteral(f.class, v, end, Key)
		l.hide(v, end)
	default:
		end := l.bareEnd(v, 0)
		if _, startsLine := l.startsLine(f.start); startsLine { // the result of a String method
			end = max(end, len(strings.TrimRight(s, ",)")))
		} else {
			end = l.widen(f, end)
		}
		l.pairLiteral(f.class, v, end, Key)
		l.hide(v, end)
	}
}
