package access

import (
	"encoding/base64"
	"net/url"
	"strings"

	"github.com/belay/belay/core/redact"
)

// appendCredentials appends the secrets that a request carries. A context holds only so
// many, so the likeliest come first, and cookies last.
func appendCredentials(list []string, header map[string][]string, query string, record redact.Field) []string {
	if password, ok := basicPassword(first(header["Authorization"])); ok {
		list = append(list, password)
	}
	for name, values := range header {
		if name == "Cookie" || !record.Child(name).Sensitive() {
			continue
		}
		for _, value := range values {
			_, afterScheme, hasScheme := strings.Cut(value, " ")
			if hasScheme && strings.HasSuffix(name, "Authorization") {
				value = afterScheme
			}
			list = append(list, value)
		}
	}

	// The standard parsers of queries and cookies drop what is malformed, which is no
	// less secret.
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(pair, "=")
		if value != "" && record.Child(unescaped(name)).Sensitive() {
			list = append(list, value, unescaped(value))
		}
	}
	for _, line := range header["Cookie"] {
		for cookie := range strings.SplitSeq(line, ";") {
			value := strings.Trim(cookie[strings.IndexByte(cookie, '=')+1:], ` "`)
			list = append(list, value)
			if strings.Contains(value, "%") {
				list = append(list, unescaped(value))
			}
		}
	}
	return list
}

// basicPassword returns the password in an Authorization header of the Basic scheme.
func basicPassword(authorization string) (string, bool) {
	scheme, encoded, _ := strings.Cut(authorization, " ")
	if !strings.EqualFold(scheme, "Basic") {
		return "", false
	}
	pair, err := base64.StdEncoding.DecodeString(encoded)
	_, password, found := strings.Cut(string(pair), ":")
	return password, found && err == nil
}

func unescaped(text string) string {
	if plain, err := url.QueryUnescape(text); err == nil {
		return plain
	}
	return text
}
