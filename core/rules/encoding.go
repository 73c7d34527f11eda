package rules

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

const formatVersion = 1

type document struct {
	Version int `json:"version"`
	RuleSet
}

// Marshal returns the form in which stores keep a valid rule set: JSON with a
// version, which every later release reads. It is also a rule file.
//
// A field that the set does not use is left out. An earlier release can therefore read
// the result unless the set uses a field that is new to it, and then it refuses the set.
func Marshal(set RuleSet) []byte {
	if set.Deny == nil {
		set.Deny = []Rule{}
	}
	data, _ := json.Marshal(document{formatVersion, set}) // A valid set cannot fail.
	return data
}

// Unmarshal reads the result of [Marshal]. It refuses a version or a field that it
// does not know, because to skip one could change what a rule means.
func Unmarshal(data []byte) (RuleSet, error) {
	var doc document
	in := json.NewDecoder(bytes.NewReader(data))
	in.DisallowUnknownFields()
	err := in.Decode(&doc)
	switch {
	case doc.Version != formatVersion && (err == nil || doc.Version != 0):
		err = fmt.Errorf("its version is %d, and this release reads %d", doc.Version, formatVersion)
	case err != nil:
	case len(bytes.TrimSpace(data[in.InputOffset():])) > 0:
		err = errors.New("there is more after the JSON object")
	default:
		if len(doc.Deny) == 0 {
			doc.Deny = nil
		}
		return doc.RuleSet, nil
	}
	return RuleSet{}, errors.New("rules: reading a stored rule set: " + hideCards(err.Error()))
}
