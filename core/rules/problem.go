package rules

import (
	"fmt"
	"strings"
)

// Problem is an error in a rule set, or a finding of [Lint]. It never holds a card
// number.
type Problem struct {
	// Rule is an index into RuleSet.Deny, or -1 for the allowlist.
	Rule int
	// Field is a field's name in a rule file, such as "id", "ips" or "expires". It is
	// empty if the problem is the whole rule's.
	Field string
	// Value is an index into the field's list.
	Value int
	// Message names the rule and the field, and says what is wrong.
	Message string
	// Entry counts from one in Allowlist.Entries. It is zero if the problem is elsewhere.
	Entry int
}

// CompileError is every error in a rule set.
type CompileError struct{ Problems []Problem }

// Error lists the first 100 problems, one to a line.
func (e *CompileError) Error() string {
	const most = 100
	var text strings.Builder
	text.WriteString("rules: the rule set is not valid:")
	for _, p := range e.Problems[:min(len(e.Problems), most)] {
		text.WriteString("\n" + p.Message)
	}
	if more := len(e.Problems) - most; more > 0 {
		fmt.Fprintf(&text, "\nand %d more", more)
	}
	return text.String()
}

const inAllowlist = -1

// source is a deny rule, or a part of the allowlist in the form of a rule.
type source struct {
	*Rule
	index  int // as in Problem.Rule
	entry  int // as in Problem.Entry
	reason Reason
}

// unnamed reports whether s is one of the allowlist's plain lists, which have no ID.
func (s source) unnamed() bool { return s.index == inAllowlist && s.entry == 0 }

func (s source) name() string {
	switch {
	case s.unnamed():
		return "the allowlist"
	case s.entry > 0 && s.ID == "":
		return fmt.Sprintf("allowlist entry %d", s.entry)
	case s.entry > 0:
		return fmt.Sprintf("allowlist entry %.64q", hideCards(s.ID))
	case s.ID == "" || s.idHasCard():
		return fmt.Sprintf("rule %d", s.index+1)
	}
	return fmt.Sprintf("rule %.64q", hideCards(s.ID))
}

// idHasCard reports whether the ID would put one of the rule's cards in decisions.
func (s source) idHasCard() bool {
	if len(s.BankCards) == 0 {
		return false
	}
	var inID, inCard scratch
	id := string(inID.digits(s.ID))
	for i := 0; i < len(s.BankCards) && len(id) >= minCardDigits; i++ {
		if card := inCard.digits(s.BankCards[i]); len(card) >= minCardDigits && strings.Contains(id, string(card)) {
			return true
		}
	}
	return false
}

func (s source) problem(field, text string) Problem {
	where := s.name()
	if field != "" {
		where += ", " + field
	}
	return Problem{Rule: s.index, Entry: s.entry, Field: field, Message: where + ": " + text}
}

func (s source) valueProblem(f field, i int, text string) Problem {
	subject := fmt.Sprintf("value %d", i+1)
	v := s.lists()[f][i]
	canBeQuoted := f != bankCard && v != "" && len(v) <= maxValueLen
	if canBeQuoted {
		subject = fmt.Sprintf("%q", hideCards(v))
	}
	p := s.problem(fieldNames[f], subject+" "+text)
	p.Value = i
	return p
}
