package scan

// span is a range of a line.
type span struct{ start, end int }

// argumentList reads the arguments of a command, as a shell takes them or as the
// strings of a list.
type argumentList struct {
	l      *line
	pos    int
	quoted bool
}

// next returns the next argument, without its quotes.
func (a *argumentList) next() (span, bool) {
	s, i := a.l.s, a.pos
	if a.quoted && at(s, i) == ',' {
		i++
	}
	i = skip(s, i, blank)
	if i == a.pos || i >= len(s) {
		return span{}, false
	}
	if !a.quoted {
		if oneOf(s[i], "|;&") {
			return span{}, false
		}
		var arg span
		arg, a.pos = a.l.shellWord(i)
		return arg, a.pos > i
	}
	if is(s[i], digit) { // the protocol in ["hello", 3]
		a.pos = skip(s, i, digit)
		return span{i, i}, true
	}
	if !is(s[i], quote) {
		return span{}, false
	}
	end := nextQuote(s, i+1, s[i])
	a.l.spend(end - i)
	a.pos = min(end+1, len(s))
	return span{i + 1, end}, at(s, a.pos) != ':'
}

// shellWord returns the word at l.s[i] without its quotes, and where it ends. An unclosed quote
// or bracket makes a word of the whole line, so what is read is spent from the allowance.
func (l *line) shellWord(i int) (span, int) {
	if q := at(l.s, i); q == '"' || q == '\'' {
		end := quoteEnd(l.s, i)
		l.spend(end - i)
		return span{i + 1, end}, min(end+1, len(l.s))
	}
	end := l.bareEnd(i, 0)
	if is(at(l.s, end), divider) && !is(at(l.s, end+1), space) {
		end = until(l.s, end, space)
	}
	l.spend(end - i)
	return span{i, end}, end
}
