package sqlerr

import (
	"errors"
	"fmt"
	"testing"
)

// wireError has the shape of the errors of bun's pgdriver.
type wireError map[byte]string

func (e wireError) Error() string       { return e['M'] }
func (e wireError) Field(k byte) string { return e[k] }

func TestClasses(t *testing.T) {
	state := func(code string) error { return WithState(errors.New(code), code) }
	for _, c := range []struct {
		err  error
		want Class
	}{
		{nil, 0},
		{errors.New("duplicate key value violates unique constraint (SQLSTATE 23505)"), 0},
		{wireError{'C': "23505"}, UniqueViolation | Rejected},
		{fmt.Errorf("%w, %w", errors.New("first"), state("40P01")), Retryable | Deadlock},
		{state("P0001"), Rejected}, // RAISE EXCEPTION
		{state("22012"), Rejected},
		{state("U1234"), Rejected}, // a trigger's own code
		{state("25P02"), Aborted | Rejected},
		{state("25006"), ReadOnly | Passing},
		{state("57P01"), Passing},
		{state("53100"), Passing},
		{state("40003"), Passing},
		{state("XX001"), 0},
		{state(""), 0},
	} {
		if got := classify(c.err); got != c.want {
			t.Errorf("%#v has the class %b, want %b", c.err, got, c.want)
		}
	}
}
