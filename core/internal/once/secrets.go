package once

import (
	"bytes"
	"sync"
	"sync/atomic"

	"github.com/belay/belay/core/redact"
)

const (
	// maxScanned is how much of each response is searched for secrets.
	maxScanned = 64 << 10
	// maxWarnedRoutes bounds the warnings, and the memory for them, if clients can make up routes.
	maxWarnedRoutes = 256
)

// secretFinder has the default detectors, but for phone numbers, which are no secret. It is not the
// service's redactor, whose hooks would count what it finds as masked.
var secretFinder = sync.OnceValue(func() *redact.Redactor {
	finder, err := redact.New(redact.WithoutDetectors(redact.DetectPhone))
	if err != nil {
		panic(err) // The option is fixed.
	}
	return finder
})

var scanBuffers = sync.Pool{New: func() any { return new([]byte) }}

// secretWatch remembers the routes that have been warned of.
type secretWatch struct {
	routes sync.Map
	count  atomic.Int32
}

// warnOfStoredSecrets warns once for each route whose response is stored unencrypted with a secret
// in it. Such a secret stays readable in the store, its replicas and its backups.
func (c *Call) warnOfStoredSecrets(response []byte) {
	watch := &c.guard.secrets
	if len(c.guard.Ring) > 0 || watch.count.Load() >= maxWarnedRoutes || !holdsSecret(response) {
		return
	}
	route := c.source()
	if _, warned := watch.routes.LoadOrStore(route, true); warned {
		return
	}
	watch.count.Add(1)
	c.Scope.Logger(c.ctx).WarnContext(c.ctx,
		"web: a response that holds a secret is stored unencrypted; give Idempotent the option WithEncryption", "route", route)
}

func holdsSecret(response []byte) bool {
	response = response[:min(len(response), maxScanned)]
	masked := scanBuffers.Get().(*[]byte)
	defer scanBuffers.Put(masked)
	*masked = secretFinder().Append((*masked)[:0], response)
	return !bytes.Equal(*masked, response)
}
