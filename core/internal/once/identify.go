package once

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/fingerprint"
	"github.com/belay/belay/core/request"
)

// maxClientKeyLen is the longest key that a client can choose, in bytes.
const maxClientKeyLen = 255

var errNoKey = errors.New("web: the request has no idempotency key")

// KeySource says where a request's key is. Apart from Option, exactly one field is set.
type KeySource struct {
	// Option is the name of the option that chose the source, for warnings.
	Option string
	// Headers are the canonical names of the headers that can hold the key.
	Headers []string
	// Field is the path of a field in the body.
	Field string
	// Func leaves it to [Exchange.Key].
	Func bool
	// Window takes the fingerprint for the key, for that long.
	Window time.Duration
}

// perRoute reports whether one key names different operations on different paths, as an
// order's number does on /pay and /refund.
func (s *KeySource) perRoute() bool { return s.Field != "" || s.Window > 0 }

// whereItGoes tells a client that sent no key what is wanted.
func (s *KeySource) whereItGoes() string {
	switch {
	case len(s.Headers) > 0:
		return "This request needs a unique value in the " + s.Headers[0] + " header."
	case s.Field != "":
		return "This request needs a JSON or form body with the field " + s.Field + "."
	}
	return "This request needs an idempotency key."
}

// owner is whose key a request carries.
type owner struct {
	tenant, account, scope string
	// anonymous says that it may be any of several users, who must then be told apart by
	// their credentials.
	anonymous bool
}

// identify works out the request's key, the key of its record, and its fingerprint.
func (c *Call) identify() error {
	if err := c.readKeyAndBody(); err != nil {
		return err
	}
	c.owner = c.findOwner()
	var err error
	hashed := c.Request
	if c.hashesCanonicalBody() {
		hashed.Body = hashed.Canonical
	}
	c.fingerprint, err = c.guard.hasher.Sum(c.digest[:0], &hashed, c.owner.anonymous)
	if err != nil {
		return err
	}
	if c.guard.Source.Window > 0 {
		c.key = c.keyFromFingerprint(0)
	}
	c.record = c.recordOf(c.key)
	return nil
}

// hashesCanonicalBody reports whether the fingerprint is that of the body's canonical form. It is
// not if the key comes from the fingerprint, since every release must derive the same key.
func (c *Call) hashesCanonicalBody() bool {
	return c.Request.Canonical != nil && c.guard.Source.Window == 0
}

// readKeyAndBody looks at a header first, so that a request with no key is not read.
func (c *Call) readKeyAndBody() (err error) {
	source := &c.guard.Source
	if len(source.Headers) > 0 {
		c.key, err = checkKey(keyFromHeaders(c.Request.Header, source.Headers))
		if err != nil {
			return err
		}
	}
	err = c.Exchange.ReadBody(&c.Request, c.guard.MaxRequest)
	switch {
	case err != nil:
	case source.Field != "":
		c.key, err = checkKey(keyFromField(&c.Request, source.Field))
	case source.Func:
		c.key, err = checkKey(c.keyFromFunc())
	}
	return err
}

func (c *Call) findOwner() owner {
	if c.guard.Scoped {
		if scope := c.Exchange.KeyScope(); scope != "" {
			return owner{scope: scope}
		}
	}
	who, _ := c.Scope.Caller()
	isWholeTenant := who.Tenant != "" && who.Nickname == ""
	return owner{tenant: who.Tenant, account: who.Account, anonymous: who.Account == "" && !isWholeTenant}
}

// recordOf returns the store's key for a client's key. The parts and their order are a
// stored format, which `belay keys show` shares.
func (c *Call) recordOf(key string) string {
	var route string
	if c.guard.Source.perRoute() {
		route = c.Request.Route()
	}
	return idempotent.Key(c.guard.Service, c.owner.tenant, c.owner.account, c.owner.scope, route, key)
}

// keyFromFingerprint returns the key that the fingerprint gives under the ring's key i.
func (c *Call) keyFromFingerprint(i int) string {
	return hex.EncodeToString(c.guard.Ring.Sign(i, c.fingerprint))
}

func (c *Call) keyFromFunc() (string, error) {
	key, err := c.Exchange.Key(c.Request.Body)
	if err != nil {
		refusal := invalidKey("The request's idempotency key is not valid.")
		refusal.Cause = err
		return "", refusal
	}
	return key, nil
}

func keyFromField(r *fingerprint.Request, path string) (string, error) {
	key, err := fingerprint.Field(r, path)
	if errors.Is(err, fingerprint.ErrNotText) {
		return "", invalidKey("The field " + path + " must be one string or number.")
	}
	return key, err
}

func keyFromHeaders(header map[string][]string, names []string) (string, error) {
	var key string
	for _, name := range names {
		for _, value := range header[name] {
			found, ok := parseKeyHeader(value)
			switch {
			case !ok:
				return "", invalidKey("The " + name + " header must be visible ASCII characters, or a quoted string.")
			case isBlankKey(found):
			case key != "" && key != found:
				return "", invalidKey("The request has more than one idempotency key.")
			default:
				key = found
			}
		}
	}
	return key, nil
}

// checkKey applies the rules that hold for a key from any source.
func checkKey(key string, err error) (string, error) {
	switch {
	case err != nil:
		return "", err
	case isBlankKey(key):
		return "", errNoKey
	case len(key) > maxClientKeyLen:
		return "", invalidKey(fmt.Sprintf("The idempotency key is longer than %d bytes.", maxClientKeyLen))
	}
	return key, nil
}

func invalidKey(detail string) *request.Refusal {
	return &request.Refusal{Status: 400, Code: request.CodeKeyInvalid, Detail: detail}
}

// isBlankKey also knows what clients send when they print a variable that was never set.
// Taken as a key, that would merge all their requests.
func isBlankKey(key string) bool {
	key = strings.TrimSpace(key)
	return key == "" || key == "null" || key == "undefined"
}

// parseKeyHeader reads a bare key, or a string as RFC 9651 writes it. Parameters after a
// string are ignored, as that RFC asks of unknown ones.
func parseKeyHeader(value string) (key string, ok bool) {
	value = strings.TrimSpace(value)
	if strings.HasPrefix(value, `"`) {
		return parseQuotedKey(value)
	}
	for i := range len(value) {
		if c := value[i]; c <= ' ' || c > '~' || c == '"' {
			return "", false
		}
	}
	return value, true
}

func parseQuotedKey(value string) (key string, ok bool) {
	var unquoted strings.Builder
	for i := 1; i < len(value); i++ {
		switch c := value[i]; {
		case c == '"':
			return unquoted.String(), i+1 == len(value) || value[i+1] == ';'
		case c < ' ' || c > '~':
			return "", false
		case c == '\\':
			i++
			if i == len(value) || value[i] != '"' && value[i] != '\\' {
				return "", false
			}
		}
		unquoted.WriteByte(value[i])
	}
	return "", false
}
