package once

import (
	"reflect"
	"slices"
	"strings"
)

// warnOfIneffectiveOptions names the options that the guard's other options cancel. It waits for
// the first request, so that the warning goes to the request's logger.
func (c *Call) warnOfIneffectiveOptions() {
	given := &c.guard.given
	ineffective := slices.Clone(given.Overridden)
	if given.Source.Window > 0 && given.TTL > 0 && given.TTL != given.Source.Window {
		ineffective = append(ineffective, "WithKeyTTL")
	}
	if given.Source.Window > 0 && given.Optional {
		ineffective = append(ineffective, "WithOptionalKey")
	}
	if len(ineffective) > 0 {
		c.warn("web: some options of Idempotent have no effect beside "+given.Source.Option, ineffective)
	}
}

// guardedOutside reports whether a guard outside this one has claimed the same record.
// This guard must then stand aside, or it would wait for its own request.
//
// With or without the same record, the outer guard is the one that answers retries. The
// first request through each such pair warns of the options that are lost that way.
func (c *Call) guardedOutside() bool {
	if c.outer == nil {
		return false
	}
	outer, same := c.outer, false
	for o := c.outer; o != nil && !same; o = o.outer {
		if o.record == c.record {
			outer, same = o, true
		}
	}
	if _, compared := c.guard.comparedWith.LoadOrStore(outer.guard, true); compared {
		return same
	}
	if lost := c.guard.optionsLostTo(outer.guard, same); len(lost) > 0 {
		c.warn("web: Idempotent is mounted twice on a route, and the outer one stores the response, "+
			"so some options of the inner one do not apply; mount only one on each route", lost)
	}
	return same
}

// optionsLostTo names the options that g was given and that outer does not honour.
func (g *Guard) optionsLostTo(outer *Guard, sameRecord bool) []string {
	var lost []string
	add := func(option string, isLost bool) {
		if isLost {
			lost = append(lost, option)
		}
	}
	given := &g.given
	add("WithEncryption", len(given.Ring) > 0 && !given.Ring.Equal(outer.Ring))
	if !sameRecord {
		// Both guards store the response, so the longer of the two times counts.
		add("WithKeyTTL", given.TTL > 0 && given.TTL < outer.TTL)
		return lost
	}
	add("its store", !identical(g.store, outer.store))
	add("WithKeyTTL", given.TTL > 0 && given.TTL != outer.TTL)
	add("WithInFlightWait", given.Wait > 0 && given.Wait != outer.Wait)
	add("WithHandlerTimeout", given.TimeLimit > 0 && given.TimeLimit != outer.TimeLimit)
	add("WithRequiredTx", given.RequiredTx && !outer.RequiredTx)
	add("WithKeptStatuses", given.Keep != nil && !keepTheSame(given.Keep, outer.Keep))
	add("WithMaxRequestBytes", given.MaxRequest > outer.MaxRequest)
	add("WithMaxResponseBytes", given.MaxResponse > 0 && given.MaxResponse != outer.MaxResponse)
	add("WithIgnoredBody", given.IgnoredBody && !outer.IgnoredBody)
	add("WithIgnoredFields", len(given.IgnoredFields) > 0 && !slices.Equal(given.IgnoredFields, outer.IgnoredFields))
	add("WithFingerprintHash", given.NewHash != nil && !identical(given.NewHash, outer.NewHash))
	return lost
}

func keepTheSame(a, b func(status int) bool) bool {
	for status := 200; status < 600; status++ {
		if a(status) != b(status) {
			return false
		}
	}
	return true
}

// identical is ==, except that it does not panic on functions and other values that ==
// cannot compare.
func identical[T any](a, b T) bool {
	x, y := reflect.ValueOf(a), reflect.ValueOf(b)
	switch {
	case x.Type() != y.Type():
		return false
	case x.Kind() == reflect.Func:
		return x.Pointer() == y.Pointer()
	case !x.Comparable() || !y.Comparable():
		return true // Nothing shows that they differ.
	}
	return x.Equal(y)
}

func (c *Call) warn(message string, options []string) {
	c.Scope.Logger(c.ctx).WarnContext(c.ctx, message, "options", strings.Join(options, ", "))
}
