package web

import (
	"hash"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/httpfront"
	"github.com/belay/belay/core/internal/once"
	"github.com/belay/belay/core/internal/stored"
	"github.com/belay/belay/core/redact"
)

// IdempotentOption configures the Idempotent middleware. A bad one panics when the
// middleware is made, and not on a request.
type IdempotentOption interface{ applyIdempotent(*idempotentConfig) }

func (o Option) applyIdempotent(c *idempotentConfig) { o.apply(&c.http.Front) }

type idempotentOption func(*idempotentConfig)

func (o idempotentOption) applyIdempotent(c *idempotentConfig) { o(c) }

type idempotentConfig struct {
	once.Options
	http httpfront.Idempotent
}

const maxServiceLen = 64

// setSource chooses where the key is, and remembers an earlier choice of another kind for
// a warning.
func (c *idempotentConfig) setSource(source once.KeySource) {
	if earlier := c.Source.Option; earlier != "" && earlier != source.Option {
		c.Overridden = append(c.Overridden, earlier)
	}
	c.Source = source
}

func checkTTL(option string, ttl time.Duration) {
	_, err := idempotent.Op{Key: option, TTL: ttl}.Normalize()
	checkOption(ttl > 0 && err == nil, option, "%v is not above zero and within ten years", ttl)
}

// WithService names the service whose keys these are, so that several can share a
// store. The name is 1 to 64 bytes, and starts each stored key. The default is "http".
func WithService(name string) IdempotentOption {
	return idempotentOption(func(c *idempotentConfig) {
		checkOption(name != "" && len(name) <= maxServiceLen, "WithService", "%q is not 1 to %d bytes long", name, maxServiceLen)
		c.Service = name
	})
}

// WithIdempotentMethods sets the methods that need a key. The default is POST and PATCH.
func WithIdempotentMethods(methods ...string) IdempotentOption {
	return idempotentOption(func(c *idempotentConfig) {
		checkOption(len(methods) > 0 && !slices.Contains(methods, ""), "WithIdempotentMethods", "a method is needed")
		c.Methods = nil
		for _, method := range methods {
			c.Methods = append(c.Methods, strings.ToUpper(method))
		}
	})
}

// WithOptionalKey passes a request that has no key to the handler, unguarded. A
// malformed key is still refused.
func WithOptionalKey() IdempotentOption {
	return idempotentOption(func(c *idempotentConfig) { c.Optional = true })
}

// WithKeyFromHeader reads the key from this header, and not from Idempotency-Key
// or X-Idempotency-Key. Of the WithKeyFrom options, the last one counts.
func WithKeyFromHeader(name string) IdempotentOption {
	return idempotentOption(func(c *idempotentConfig) {
		checkOption(name != "", "WithKeyFromHeader", "the name is empty")
		c.setSource(once.KeySource{Option: "WithKeyFromHeader", Headers: []string{http.CanonicalHeaderKey(name)}})
	})
}

// WithKeyFromField reads the key from a field of a JSON or form body, such as
// "order_no". In JSON, dots lead into objects and arrays: "events.0.id".
//
// Such a key is also scoped to the request's method and path, so that one order can
// be both paid and refunded.
func WithKeyFromField(path string) IdempotentOption {
	return idempotentOption(func(c *idempotentConfig) {
		checkOption(path != "", "WithKeyFromField", "the path is empty")
		c.setSource(once.KeySource{Option: "WithKeyFromField", Field: path})
	})
}

// WithKeyFromFingerprint takes equal requests from one caller for one operation, if
// they come within window of the first one's end. The window takes the place of the
// TTL. It suits a form that is sent twice by a double click. It does not suit
// payments, where two honest requests can be equal.
func WithKeyFromFingerprint(window time.Duration) IdempotentOption {
	return idempotentOption(func(c *idempotentConfig) {
		checkTTL("WithKeyFromFingerprint", window)
		c.setSource(once.KeySource{Option: "WithKeyFromFingerprint", Window: window})
	})
}

// WithKeyFromFunc asks key for the request's key. It must not change body. "" is a
// missing key, and an error is a 400 whose text goes to the access record alone.
func WithKeyFromFunc(key func(r *http.Request, body []byte) (string, error)) IdempotentOption {
	return idempotentOption(func(c *idempotentConfig) {
		checkOption(key != nil, "WithKeyFromFunc", "the function is nil")
		c.setSource(once.KeySource{Option: "WithKeyFromFunc", Func: true})
		c.http.Key = key
	})
}

// WithKeyScope scopes keys to what scope returns, in place of the caller's tenant
// and account. Requests of one scope can receive each other's responses, whatever
// their credentials. Where it returns "", the default applies.
func WithKeyScope(scope func(*http.Request) string) IdempotentOption {
	return idempotentOption(func(c *idempotentConfig) {
		checkOption(scope != nil, "WithKeyScope", "the function is nil")
		c.Scoped, c.http.KeyScope = true, scope
	})
}

// WithIgnoredFields leaves query parameters, form fields and JSON members out of the
// fingerprint. In JSON, dots lead into objects, and through an array to each of its
// elements: "items.added_at".
func WithIgnoredFields(paths ...string) IdempotentOption {
	return idempotentOption(func(c *idempotentConfig) {
		checkOption(!slices.Contains(paths, ""), "WithIgnoredFields", "a path is empty")
		c.IgnoredFields = append(c.IgnoredFields, paths...)
	})
}

// WithIgnoredBody leaves the body out of the fingerprint, as for a webhook whose
// body changes from one delivery to the next.
func WithIgnoredBody() IdempotentOption {
	return idempotentOption(func(c *idempotentConfig) { c.IgnoredBody = true })
}

// WithFingerprintHash makes fingerprints with another hash than SHA-256, of at least
// 16 bytes. After a change, retries of earlier requests get a 422.
func WithFingerprintHash(newHash func() hash.Hash) IdempotentOption {
	return idempotentOption(func(c *idempotentConfig) {
		checkOption(newHash != nil && newHash().Size() >= 16, "WithFingerprintHash", "a hash of at least 16 bytes is needed")
		c.NewHash = newHash
	})
}

// WithKeyTTL sets how long a response is kept. The default is 24 hours.
func WithKeyTTL(ttl time.Duration) IdempotentOption {
	return idempotentOption(func(c *idempotentConfig) {
		checkTTL("WithKeyTTL", ttl)
		c.TTL = ttl
	})
}

// WithInFlightWait has a request whose key is in flight wait up to d for the
// response, before it gets a 409.
func WithInFlightWait(d time.Duration) IdempotentOption {
	return idempotentOption(func(c *idempotentConfig) {
		checkOption(d >= 0, "WithInFlightWait", "%v is negative", d)
		c.Wait = d
	})
}

// WithKeptStatuses stores the responses for whose status keep is true, and commits
// their transactions. The default keeps those below 400. An error that is given to
// gin or echo counts as its status, and never as one below 400.
func WithKeptStatuses(keep func(status int) bool) IdempotentOption {
	return idempotentOption(func(c *idempotentConfig) {
		checkOption(keep != nil, "WithKeptStatuses", "the function is nil")
		c.Keep = keep
	})
}

// WithHandlerTimeout ends the handler's context d after its key was asked for. The
// default is a minute. Neither the client's going nor an outer deadline ends it.
//
// A handler that is still running at the limit is logged, and a SQL store rolls its
// transaction back. Its key stays in flight until it returns, so no retry runs beside it.
// Use this in place of [http.TimeoutHandler] or any other middleware that answers while the
// handler runs on. Inside Idempotent, that answer would free the key for a retry.
func WithHandlerTimeout(d time.Duration) IdempotentOption {
	return idempotentOption(func(c *idempotentConfig) {
		checkOption(d > 0, "WithHandlerTimeout", "%v is not positive", d)
		c.TimeLimit = d
	})
}

// WithMaxRequestBytes refuses a larger body with a 413. The body is held in memory.
// The default is 1 MiB.
func WithMaxRequestBytes(n int64) IdempotentOption {
	return idempotentOption(func(c *idempotentConfig) {
		checkOption(n > 0, "WithMaxRequestBytes", "%d is not positive", n)
		c.MaxRequest = n
	})
}

// WithMaxResponseBytes sets the largest body that is stored, up to 3 MiB. The default
// is 1 MiB. A larger one is sent and its key is kept, but a retry gets a 410.
func WithMaxResponseBytes(n int) IdempotentOption {
	return idempotentOption(func(c *idempotentConfig) {
		checkOption(n > 0 && n <= stored.MaxBody, "WithMaxResponseBytes", "%d is not between 1 and 3 MiB", n)
		c.MaxResponse = n
	})
}

// EncryptionKey is a key for [WithEncryption].
type EncryptionKey struct {
	// ID is stored with what the key encrypts. It is 1 to 32 visible ASCII characters.
	ID string
	// Secret is at least 32 random bytes, or their hexadecimal or base64 form.
	Secret redact.Secret
}

// WithEncryption encrypts stored responses and keys fingerprints, so that a copy of
// the store neither shows a response nor confirms a guess at a request. It writes with
// current. It also reads what up to seven others wrote, and what was written with none.
//
// To rotate, give every instance the new key among others, then make it current, and
// drop the old one once the TTL has passed.
func WithEncryption(current EncryptionKey, others ...EncryptionKey) IdempotentOption {
	return idempotentOption(func(c *idempotentConfig) {
		c.Ring = nil
		for _, key := range append([]EncryptionKey{current}, others...) {
			var err error
			c.Ring, err = c.Ring.Add(key.ID, key.Secret.Reveal())
			checkOption(err == nil, "WithEncryption", "%v", err)
		}
	})
}
