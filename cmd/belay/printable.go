package main

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/core/redact"
)

// printable quotes text that could forge a line or a column, or command the terminal: text
// with a control character, a mark that changes the direction of writing, or bytes that
// are not UTF-8.
func printable(text string) string {
	unprintable := func(r rune) bool { return !strconv.IsGraphic(r) }
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unprintable) {
		return strconv.Quote(text)
	}
	return text
}

func masked(text string) string { return redact.Default().String(text) }

// cell fits text, which is already masked, in a column.
func cell(text string, width int) string {
	if text == "" {
		return "-"
	}
	text = printable(text)
	if utf8.RuneCountInString(text) > width {
		return fmt.Sprintf("%.*s...", width-3, text)
	}
	return text
}
