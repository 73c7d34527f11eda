package scan

import (
	"strings"

	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/prefilter"
)

// Command is the detector of credentials in command lines.
var Command = newDetector("command", onByDefault)

// command is a program that takes a credential after a flag whose name does not
// say so.
type command struct {
	name  string
	flags []string
	// pair is set when the value is user:password, and joined when it can
	// only follow the flag with no space.
	pair, joined bool
	// subcommand is set for a word, such as login, that many programs have.
	subcommand bool
}

var commands = []command{
	{name: "curl", flags: []string{"-u", "--user", "-U", "--proxy-user"}, pair: true},
	{name: "mysql", flags: []string{"-p"}, joined: true},
	{name: "mariadb", flags: []string{"-p"}, joined: true},
	{name: "sshpass", flags: []string{"-p"}},
	{name: "redis-cli", flags: []string{"-a"}},
	{name: "valkey-cli", flags: []string{"-a"}},
	{name: "mongo", flags: []string{"-p"}},
	{name: "sqlcmd", flags: []string{"-P"}},
	{name: "mosquitto_", flags: []string{"-P"}}, //nolint:misspell // The MQTT broker is spelled so.
	{name: "ldapsearch", flags: []string{"-w"}},
	{name: "login", flags: []string{"-p"}, subcommand: true}, // docker, podman, helm, az, oc and others
}

var commandsByInitial = byInitial(commands, func(c command) string { return c.name })

var commandMatcher = matcher{
	detector: Command,
	triggers: func(*Engine) []trigger {
		var patterns []pattern
		for _, c := range commands {
			patterns = append(patterns, prefilter.Exact(c.name))
		}
		return notAfter(alnum, patterns...)
	},
	plausible:   func(_ *Engine, s string, p int) bool { return mayHaveFlag(s, p) },
	match:       (*line).command,
	afterString: (*line).quotedCommand,
}

// mayHaveFlag reports whether a program's name is at s[p], and a hyphen begins a
// later word of its line.
func mayHaveFlag(s string, p int) bool {
	const reach = 512
	c, nameEnd := commandAt(s, p)
	endsWord := is(at(s, nameEnd), blank|quote) || at(s, nameEnd) == '\\'
	isJSONName := begins(s, nameEnd, `":`)
	if c == nil || !endsWord || isJSONName {
		return false
	}
	near := s[:min(len(s), p+reach)]
	end := index(near, p, '\n')
	for i := index(near[:end], p, '-'); i < end; i = index(near[:end], i+1, '-') {
		if is(at(s, i-1), blank|quote) {
			return true
		}
	}
	return end == p+reach
}

// commandAt returns the program whose name begins at s[p], and the end of the name.
func commandAt(s string, p int) (*command, int) {
	candidates := commandsByInitial[at(s, p)]
	for i := range candidates {
		c := &candidates[i]
		if !begins(s, p, c.name) {
			continue
		}
		end := p + len(c.name)
		if !c.subcommand {
			end = skipAtMost(s, end, 12, lowercase|hyphen|dot) // mysqldump, curl.exe
		}
		return c, end
	}
	return nil, p
}

// command reads the arguments of a known program that begins at p.
func (l *line) command(p int) (readTo int) {
	s := l.s
	c, end := commandAt(s, p)
	switch {
	case c == nil || is(at(s, p-1), word):
		return p
	case at(s, end) == '\'' && oneOf(at(s, end+1), ", "):
		return l.commandArguments(c, argumentList{l: l, pos: end + 1, quoted: true})
	case at(s, end) == ' ' && (!c.subcommand || at(s, p-1) == ' '):
		return l.commandArguments(c, argumentList{l: l, pos: end})
	}
	return p
}

// quotedCommand reads a program whose name and arguments are the strings of a list.
func (l *line) quotedCommand(content string, str quoted) {
	if len(content) > keys.MaxLen {
		return
	}
	name := strings.LastIndexByte(content, '/') + 1
	if c, end := commandAt(content, name); c != nil && end == len(content) {
		readTo := l.commandArguments(c, argumentList{l: l, pos: str.end + 1, quoted: true})
		l.spend(readTo - str.end)
	}
}

// commandArguments masks the credentials among args, and returns where they end.
func (l *line) commandArguments(c *command, args argumentList) (end int) {
	s := l.s
	for {
		before := args.pos
		arg, ok := args.next()
		if !ok || isCommand(s[arg.start:arg.end]) && !c.subcommand {
			return before
		}
		value, ok := c.valueIn(s, arg)
		if ok && value.start == value.end && !c.joined {
			value, ok = args.next()
			ok = ok && at(s, value.start) != '-'
		}
		if !ok {
			continue
		}
		if !args.quoted && is(at(s, value.start), quote) { // -p'two words'
			value, args.pos = l.shellWord(value.start)
		}
		if c.pair {
			value.start = min(index(s[:value.end], value.start, ':')+1, value.end)
		}
		l.pairText(0, value.start, value.end, Command)
		if !c.pair {
			return args.pos // sshpass runs another program, with a -p of its own.
		}
	}
}

// valueIn reports whether arg is one of c's flags, and returns the value that is
// joined to it, which can be empty.
func (c *command) valueIn(s string, arg span) (span, bool) {
	text := s[arg.start:arg.end]
	for _, flag := range c.flags {
		isShort := len(flag) == len("-u")
		if isShort && c.pair && endsFlagGroup(text, flag[1]) {
			return span{arg.end, arg.end}, true
		}
		rest, ok := strings.CutPrefix(text, flag)
		switch {
		case !ok:
		case at(rest, 0) == '=' && !c.joined:
			return span{arg.start + len(flag) + 1, arg.end}, true
		case rest == "", isShort && (!c.subcommand || LooksLikeSecret(rest)):
			return span{arg.start + len(flag), arg.end}, true
		}
	}
	return span{}, false
}

// endsFlagGroup reports whether arg is several short flags, of which flag is the last: -sSu.
func endsFlagGroup(arg string, flag byte) bool {
	const maxFlags = 6
	flags, ok := strings.CutPrefix(arg, "-")
	return ok && len(flags) >= 2 && len(flags) <= maxFlags && all(flags, letter) && flags[len(flags)-1] == flag
}

func isCommand(arg string) bool {
	for i := range commands {
		if arg == commands[i].name && !commands[i].subcommand {
			return true
		}
	}
	return false
}

// readFlag reads a mention such as --password, and masks the word after it.
func (l *line) readFlag(m mention) bool {
	s := l.s
	before := at(s, m.start-1)
	isWholeWord := at(s, m.end) == ' ' && (is(before, space|opener) || before == '=')
	if m.quoted() || m.name[0] != '-' || !isWholeWord {
		return false
	}
	i := skipAtMost(s, m.end, maxGap, blank)
	if i == len(s) || oneOf(s[i], "-<|") || m.class.Is(keys.Phone) {
		return true
	}
	value, end := l.shellWord(i)
	text := s[value.start:value.end]
	if value.start == i && flagProse.has(text) || Harmless(m.class, text) {
		return true // "flag --password is required"
	}
	l.mask(value.start, value.end, Command)
	l.hide(i, end)
	return true
}

var flagProse = newWordSet(`is are was must can cannot requires required and or to not flag option string file path value true false`)
