package redact

import (
	"errors"
	"fmt"
	"io"
	"reflect"
)

// Err redacts an error: its message, its longer form under %+v, and the errors
// that an Errors method lists. The struct tags of the errors that it wraps hold too.
// The replacement answers errors.Is as the original does, but does not unwrap to it.
func (f Field) Err(err error) (error, bool) { //nolint:revive // The error is the value, not a failure.
	return f.err(err, 0)
}

func (f Field) err(err error, depth int) (error, bool) { //nolint:revive // As above.
	v := reflect.ValueOf(err)
	if isNil(v) {
		return err, false
	}
	text, changed := f.selfRendered(v, err.Error)
	verbose := text
	if _, ok := err.(fmt.Formatter); ok {
		var verboseChanged bool
		verbose, verboseChanged = f.selfRendered(v, func() string { return fmt.Sprintf("%+v", err) })
		changed = changed || verboseChanged
	}
	var causes []error
	if group, ok := err.(interface{ Errors() []error }); ok {
		const maxGroupDepth = 8
		isReadable := depth < maxGroupDepth && guard(func() { causes = append(causes, group.Errors()...) })
		if !isReadable {
			return redactedError{text: f.Unreadable()}, true
		}
		for i, cause := range causes {
			var causeChanged bool
			causes[i], causeChanged = f.err(cause, depth+1)
			changed = changed || causeChanged
		}
	}
	if !changed {
		return err, false
	}
	out := redactedError{text: text, verbose: verbose, is: matcher(err)}
	if causes != nil {
		return &redactedGroupError{out, causes}, true
	}
	return &out, true
}

// matcher returns a function that answers errors.Is for err.
func matcher(err error) func(error) bool {
	return func(target error) bool { return errors.Is(err, target) }
}

type redactedError struct {
	text, verbose string
	is            func(error) bool // a function, so that reflection cannot reach the original
}

func (e redactedError) Error() string { return e.text }

func (e redactedError) Is(target error) bool { return e.is != nil && e.is(target) }

func (e redactedError) Format(s fmt.State, verb rune) {
	if verb == 'v' && s.Flag('+') && e.verbose != "" {
		_, _ = io.WriteString(s, e.verbose)
		return
	}
	_, _ = fmt.Fprintf(s, fmt.FormatString(s, verb), e.text)
}

type redactedGroupError struct {
	redactedError
	causes []error
}

func (e *redactedGroupError) Errors() []error { return e.causes }
