package once

import (
	"bytes"
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/belay/belay/core/redact"
)

const (
	// maxScanned is how much of each response is searched for secrets.
	maxScanned = 64 << 10
	// maxWarnedRoutes bounds the warnings, and the memory for them, if clients can make up routes.
	maxWarnedRoutes = 256
	// Each of a route's first alwaysScanned responses is searched, and then one in every
	// sampleEvery. To search them all would add a tenth to the cost of the middleware.
	alwaysScanned, sampleEvery = 256, 32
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
	// responses counts by a hash of the route. Routes that share a counter are sampled sooner.
	responses [1024]atomic.Uint32
}

var routeSeed = maphash.MakeSeed()

// isDue counts a response of route, and reports whether it is one to search.
func (w *secretWatch) isDue(route string) bool {
	n := w.responses[maphash.String(routeSeed, route)%uint64(len(w.responses))].Add(1)
	return n <= alwaysScanned || n%sampleEvery == 0
}

// warnOfStoredSecrets warns once for each route whose response is stored unencrypted with a secret
// in it. Such a secret stays readable in the store, its replicas and its backups.
func (c *Call) warnOfStoredSecrets(response []byte) {
	watch, route := &c.guard.secrets, c.source()
	mayWarn := len(c.guard.Ring) == 0 && watch.count.Load() < maxWarnedRoutes
	if !mayWarn || !watch.isDue(route) || !holdsSecret(response) {
		return
	}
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
