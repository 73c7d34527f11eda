// Package steps holds what the packages that take part in idempotent.Step share: the
// format of a key's journal, and the seams to SQL transactions and to encryption.
//
// A journal is one JSON document, which a store keeps in the key's own record. A step is
// entered as [Started] before it runs, and is entered again with its outcome afterwards.
// An entry that a later attempt finds as Started therefore belongs to a step that may or
// may not have acted.
//
// Every release must read what an earlier one wrote.
package steps

import (
	"encoding/json"
	"fmt"
	"slices"
)

// version is that of the journal's format.
const version = 1

// State is how far a step has got.
type State string

// The states, as they are stored.
const (
	Started State = "started" // It is running, or its outcome is unknown.
	Done    State = "done"    // It has a result.
	Failed  State = "failed"  // It did not act, and can run again.
	Undoing State = "undoing" // It has a result, and may or may not have been undone.
	Undone  State = "undone"  // It was undone, and can run again under a new key.
)

// Entry is what a journal holds for one step.
type Entry struct {
	Name  string `json:"name"`
	Key   string `json:"key"`
	State State  `json:"state"`
	// Attempts counts the runs under Key, and UndoAttempts the tries to undo them.
	Attempts     int `json:"attempts"`
	UndoAttempts int `json:"undo_attempts,omitempty"`
	// Generation counts how often the step was undone. It is a part of Key.
	Generation int `json:"generation,omitempty"`
	// Result is JSON, which is sealed if the journal is.
	Result []byte `json:"result,omitempty"`
}

// InDoubt reports whether nobody knows what the step has left in the other system.
func (e Entry) InDoubt() bool { return e.State == Started || e.State == Undoing }

// Stands reports whether the step has, or may have, left something in the other system.
func (e Entry) Stands() bool { return e.State == Done || e.InDoubt() }

// Journal is the steps of one key, in the order in which they last began.
type Journal struct {
	Version int `json:"version"`
	// Fingerprint is that of the operation which ran the steps.
	Fingerprint []byte `json:"fingerprint,omitempty"`
	// Sealed is true if results are encrypted.
	Sealed  bool    `json:"sealed,omitempty"`
	Entries []Entry `json:"steps"`
}

// Decode reads a journal. No data is a journal with no steps.
func Decode(data []byte) (Journal, error) {
	if len(data) == 0 {
		return Journal{}, nil
	}
	var j Journal
	if err := json.Unmarshal(data, &j); err != nil {
		return Journal{}, fmt.Errorf("the key's steps are damaged: %w", err)
	}
	if j.Version != version {
		return Journal{}, fmt.Errorf("the key's steps have format %d, which this release does not know", j.Version)
	}
	for _, e := range j.Entries {
		if !slices.Contains([]State{Started, Done, Failed, Undoing, Undone}, e.State) {
			return Journal{}, fmt.Errorf("the key's steps are damaged: one has the state %.32q", e.State)
		}
	}
	return j, nil
}

// Encode returns the journal as it is stored.
func (j Journal) Encode() []byte {
	j.Version = version
	data, _ := json.Marshal(j) // Strings, numbers and bytes cannot fail.
	return data
}

// Find returns the entry of the step with that name.
func (j Journal) Find(name string) (Entry, bool) {
	i := j.index(name)
	if i < 0 {
		return Entry{}, false
	}
	return j.Entries[i], true
}

func (j Journal) index(name string) int {
	return slices.IndexFunc(j.Entries, func(e Entry) bool { return e.Name == name })
}

// With returns a copy of the journal in which e replaces the entry of the same name.
// A step that starts goes to the end.
func (j Journal) With(e Entry) Journal {
	j.Entries = slices.Clone(j.Entries)
	switch i := j.index(e.Name); {
	case i < 0:
		j.Entries = append(j.Entries, e)
	case e.State == Started:
		j.Entries = append(slices.Delete(j.Entries, i, i+1), e)
	default:
		j.Entries[i] = e
	}
	return j
}

// Binding reports whether any step stands. The key then belongs to its operation even
// after an attempt has failed.
func (j Journal) Binding() bool { return slices.ContainsFunc(j.Entries, Entry.Stands) }

// Resumable returns a copy of the journal in which each step of unknown outcome is taken not to have
// acted. It returns an error if an undo was interrupted, as it would be a guess either to skip that
// step or to run it.
func (j Journal) Resumable() (Journal, error) {
	for _, e := range j.Entries {
		switch e.State {
		case Started:
			e.State = Failed
			j = j.With(e)
		case Undoing:
			return j, fmt.Errorf("the undoing of the step %q was interrupted; finish it first", e.Name)
		}
	}
	return j, nil
}

// Reversed returns a copy of the journal in which every step that stands has been undone.
func (j Journal) Reversed() Journal {
	for _, e := range j.Entries {
		if e.Stands() {
			j = j.With(e.Reversed())
		}
	}
	return j
}

// Reversed returns the entry as it is once the step has been undone.
func (e Entry) Reversed() Entry {
	return Entry{Name: e.Name, Key: e.Key, State: Undone, Generation: e.Generation + 1}
}
