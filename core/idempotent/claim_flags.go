package idempotent

import "errors"

// ClaimFlags change how a store claims an [Op]'s key. A [Consumer] sets them, and only the
// authors of a [Store] need to know them. A store that ignores them is still correct, but
// a consumer cannot count crashes on it.
type ClaimFlags uint8

const (
	// ClaimNever only looks the key up. A key that is free stays as it is, and the error
	// is [ErrNotClaimed].
	ClaimNever ClaimFlags = 1 << iota
	// ClaimUnlessAbandoned does the same for a key that is abandoned: it was claimed, and
	// its holder's lease ran out before the holder had settled it.
	ClaimUnlessAbandoned
	// ClaimDurably asks that the key be left abandoned if the process dies during the
	// effect. A store that claims with a lease does so anyway.
	ClaimDurably
)

// Declines reports whether a store must leave a free key alone, and return [ErrNotClaimed].
func (f ClaimFlags) Declines(abandoned bool) bool {
	return f&ClaimNever != 0 || f&ClaimUnlessAbandoned != 0 && abandoned
}

// ErrNotClaimed means that a store left a key as it was, because of the [Op]'s Flags or
// because it left the call out of a batch. The effect took no effect.
var ErrNotClaimed = errors.New("idempotent: the key was not claimed")
