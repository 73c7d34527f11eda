package redact

import (
	"net/url"
	"os"
	"strings"

	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/scan"
)

// AddEnvSecrets calls [Redactor.AddSecret] for each environment variable with a
// sensitive name, and for the password of each that holds a URL. It returns the
// names of the variables that it added, which leaves out those too short.
func (r *Redactor) AddEnvSecrets() []string {
	r = r.orDefault()
	var added []string
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		class := r.engine.Keys.Class(name)
		ok := class.Is(keys.Secret) && !class.Is(keys.Vague) && !scan.Innocent(class, value) && r.AddSecret(value) == nil
		if u, err := url.Parse(value); err == nil && !class.Is(keys.Exempt) {
			password, _ := u.User.Password()
			ok = r.AddSecret(password) == nil || ok
		}
		if ok {
			added = append(added, name)
		}
	}
	return added
}
