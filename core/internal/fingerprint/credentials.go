package fingerprint

import (
	"slices"
	"strings"
)

// identifying are the words that make a header a credential, or a gateway's
// statement of who is calling. The redactor's vocabulary will not do: it grows
// from release to release, and this list is part of the stored format.
var identifying = []string{
	"account", "assertion", "auth", "cert", "cookie", "credential", "email", "identity", "jwt",
	"key", "oidc", "passw", "principal", "secret", "session", "tenant", "token", "user",
}

func identifies(header string) bool {
	switch header { // The commonest, for speed.
	case "Authorization", "Cookie":
		return true
	case "Accept", "Accept-Encoding", "Content-Length", "Content-Type", "Idempotency-Key", "User-Agent":
		return false
	}
	name := strings.ToLower(header)
	if strings.Contains(name, "idempotency") || strings.Contains(name, "user-agent") {
		return false
	}
	return slices.ContainsFunc(identifying, func(word string) bool { return strings.Contains(name, word) })
}

// appendCredentials appends the identifying headers and the client's certificate.
// Credentials in the query are hashed with the query.
func appendCredentials(fields []field, r *Request) []field {
	for name, values := range r.Header {
		if identifies(name) {
			for _, value := range values {
				fields = append(fields, field{name: name, value: value})
			}
		}
	}
	if len(r.Certificate) > 0 {
		fields = append(fields, field{value: string(r.Certificate)})
	}
	return fields
}
