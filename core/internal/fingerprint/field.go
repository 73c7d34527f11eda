package fingerprint

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"
)

// ErrNotText means that a field holds something other than one string or number.
var ErrNotText = errors.New("not one string or number")

// Field returns a field of a JSON or form body, or "" if it is absent or null.
// In JSON, path is names and array indexes joined by dots, and a number is
// returned as written.
func Field(r *Request, path string) (string, error) {
	media := mediaOf(r)
	if media.mayBeJSON(r.Body) && json.Valid(r.Body) {
		return jsonText(lookUp(r.Body, path))
	}
	fields, ok, err := appendForm(nil, r, media)
	if !ok {
		return "", err
	}
	var value string
	for _, f := range fields {
		if f.name != path {
			continue
		}
		isFile := f.header != ""
		isSecondValue := value != "" && value != f.value
		if isFile || isSecondValue {
			return "", ErrNotText
		}
		value = f.value
	}
	return value, nil
}

// lookUp returns the value at path, or nil.
func lookUp(value json.RawMessage, path string) json.RawMessage {
	name, rest, deeper := strings.Cut(path, ".")
	var (
		object map[string]json.RawMessage
		array  []json.RawMessage
	)
	switch {
	case json.Unmarshal(value, &object) == nil:
		if whole, ok := object[path]; ok { // The name may itself have dots.
			return whole
		}
		value = object[name]
	case json.Unmarshal(value, &array) == nil:
		i, err := strconv.Atoi(name)
		if err != nil || i < 0 || i >= len(array) {
			return nil
		}
		value = array[i]
	default:
		return nil
	}
	if deeper {
		return lookUp(value, rest)
	}
	return value
}

func jsonText(value json.RawMessage) (string, error) {
	switch {
	case value == nil || string(value) == "null":
		return "", nil
	case value[0] == '"':
		var text string
		err := json.Unmarshal(value, &text)
		return text, err
	case value[0] == '-' || '0' <= value[0] && value[0] <= '9':
		return string(value), nil
	}
	return "", ErrNotText
}
