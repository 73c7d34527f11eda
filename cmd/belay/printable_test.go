package main

import "testing"

func TestPrintable(t *testing.T) {
	for text, want := range map[string]string{
		"logs/app 1.log":   "logs/app 1.log",
		"日志\u3000é.log":    "日志\u3000é.log",
		"a\nb":             `"a\nb"`,
		"a\tb":             `"a\tb"`,
		"\x1b[2J":          `"\x1b[2J"`,
		"gol.\u202eexe":    `"gol.\u202eexe"`,
		"\u2066a\u2069":    `"\u2066a\u2069"`,
		"one\u2028another": `"one\u2028another"`,
		"\x9b2J":           `"\x9b2J"`,
	} {
		if got := printable(text); got != want {
			t.Errorf("%q is printed as %s, want %s", text, got, want)
		}
	}
}
