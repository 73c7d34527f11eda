package rules

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"runtime"
	"sync"
	"time"
	"weak"
)

// compiledSets finds the policy of a rule set that is already in use. Most reloads
// find the rules unchanged, and many tenants can have the same ones. It holds each policy
// weakly, so a policy that no tenant uses any more is collected, and its entry is removed.
type compiledSets struct {
	policies sync.Map // of weak.Pointer[Policy], by digest
}

type digest [sha256.Size]byte

func (c *compiledSets) get(set RuleSet) (*Policy, error) {
	key := digestOf(set)
	if found, ok := c.policies.Load(key); ok {
		if p := found.(weak.Pointer[Policy]).Value(); p != nil {
			return p, nil
		}
	}
	p, err := Compile(set)
	if err != nil {
		return nil, err
	}
	ref, owner := weak.Make(p), weak.Make(c) // c is part of the engine, which holds p.
	c.policies.Store(key, ref)
	runtime.AddCleanup(p, func(key digest) {
		if c := owner.Value(); c != nil {
			c.policies.CompareAndDelete(key, ref)
		}
	}, key)
	return p, nil
}

func digestOf(set RuleSet) digest {
	h := sha256.New()
	w := bufio.NewWriter(h) // It cannot fail.
	number := func(n int) { _, _ = w.Write(binary.AppendVarint(w.AvailableBuffer(), int64(n))) }
	text := func(s string) {
		number(len(s))
		_, _ = w.WriteString(s)
	}
	flag := func(set bool) {
		if set {
			number(1)
		} else {
			number(0)
		}
	}
	rule := func(r *Rule) {
		text(r.ID)
		text(r.Note)
		number(r.Priority)
		flag(r.Absolute)
		flag(r.DryRun)
		flag(r.Expires.IsZero())
		if !r.Expires.IsZero() {
			text(r.Expires.Format(time.RFC3339Nano))
		}
		for _, list := range r.lists() {
			number(len(list))
			for _, s := range list {
				text(s)
			}
		}
	}
	rule(&Rule{Accounts: set.Allow.Accounts, Nicknames: set.Allow.Nicknames, IPs: set.Allow.IPs})
	number(len(set.Allow.Entries))
	for _, entry := range set.Allow.Entries {
		rule(entry.asRule())
	}
	for i := range set.Deny {
		rule(&set.Deny[i])
	}
	_ = w.Flush()
	return digest(h.Sum(nil))
}
