package redact

import (
	"net/url"
	"os"
	"strings"

	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/scan"
)

// AddEnvSecrets calls [Redactor.AddSecret] for each environment variable with a
// sensitive name, and for the password of each that holds a URL or a DSN. It
// returns the names of the variables that it added.
//
// A known value is masked everywhere, so it leaves out those that ordinary text
// may hold: a value that is too short, a path or another reference to a secret,
// and a password that equals its URL's scheme or user. A variable with a qualifier
// in its name, such as API_KEY_BILLING, is added only if its value looks like a
// secret.
func (r *Redactor) AddEnvSecrets() []string {
	r = r.orDefault()
	var added []string
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		class := r.engine.Keys.Class(name)
		if class.Is(keys.Exempt) {
			continue
		}
		secrets := passwordsIn(value)
		if isEnvSecret(class, value) {
			secrets = append(secrets, value)
		}
		isAdded := false
		for _, secret := range secrets {
			isAdded = r.AddSecret(secret) == nil || isAdded
		}
		if isAdded {
			added = append(added, name)
		}
	}
	return added
}

func isEnvSecret(class keys.Class, value string) bool {
	if !class.Is(keys.Secret) || class.Is(keys.Vague) || scan.Harmless(class, value) {
		return false
	}
	value = strings.TrimSpace(value)
	return !class.Is(keys.Qualified) || scan.LooksLikeSecret(value) || strings.HasPrefix(value, "-----BEGIN ")
}

// passwordsIn returns the password of a URL, or of a DSN in the MySQL driver's
// form, in each spelling that can reach a log.
//
// It does not use url.Parse, because a URL that fails to parse is the one that
// gets logged. The error quotes the password up to the first character that ends
// a URL's authority, so that piece is returned too.
func passwordsIn(address string) []string {
	scheme, rest, isURL := strings.Cut(address, "://")
	if !isURL {
		scheme, rest = "", address
	}
	end := userinfoEnd(rest, isURL)
	user, password, ok := strings.Cut(rest[:max(end, 0)], ":")
	if !ok || strings.ContainsAny(user, "/?# ") {
		return nil
	}
	spellings := []string{password}
	if decoded, err := url.PathUnescape(password); err == nil {
		spellings = append(spellings, decoded)
	}
	if i := strings.IndexAny(password, "/?#"); i >= 0 && isURL {
		spellings = append(spellings, password[:i])
	}
	var passwords []string
	for _, s := range spellings {
		if !strings.EqualFold(s, scheme) && !strings.EqualFold(s, user) {
			passwords = append(passwords, s)
		}
	}
	return passwords
}

// userinfoEnd returns the position of the @ before the host, or -1.
func userinfoEnd(rest string, isURL bool) int {
	if !isURL {
		return max(strings.LastIndex(rest, "@tcp("), strings.LastIndex(rest, "@unix("), strings.LastIndex(rest, "@/"))
	}
	// In a URL that parses, an @ after the authority is in the path or the query.
	if u, err := url.Parse("x://" + rest); err == nil {
		if _, hasPassword := u.User.Password(); !hasPassword {
			return -1
		}
		if i := strings.IndexAny(rest, "/?#"); i >= 0 {
			rest = rest[:i]
		}
	}
	return strings.LastIndexByte(rest, '@')
}
