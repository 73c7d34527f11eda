package ginmw

import (
	"bufio"
	"cmp"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/web"
)

// Idempotent runs the handler once for each Idempotency-Key, and answers a retry
// with the stored response. By default it guards POST and PATCH, and keeps responses
// below 400 for 24 hours. Any other status, a panic or a call of c.Error rolls the
// handler's transaction back and frees the key. After c.Error, a success is not sent:
// the status is 500, unless an outer middleware answers the error.
//
// Mount it last, so that a replay is still authenticated and checked.
func Idempotent(s idempotent.Store, opts ...web.IdempotentOption) gin.HandlerFunc {
	m := web.NewIdempotency(s, opts...)
	return guardHandler(func(c *gin.Context) {
		restoreBody(c)
		var inner *heldWriter
		served := m.ServeRoute(c.FullPath(), c.Writer, c.Request, func(w http.ResponseWriter, r *http.Request) web.Failure {
			inner = &heldWriter{ResponseWriter: c.Writer, held: w, size: -1}
			return inner.run(c, r)
		})
		switch {
		case served == web.Unguarded:
			m.Pass(c.Request, func(r *http.Request) { nextWith(c, r) })
		case inner == nil:
			c.Abort()
		case served == web.Failed && inner.status >= http.StatusBadRequest:
			c.Status(inner.status)
		case served == web.Failed:
			c.Status(http.StatusInternalServerError)
		case inner.size == 0: // The handler sent the status alone, as AbortWithStatus does.
			c.Writer.WriteHeaderNow()
		}
	}).serve
}

// heldWriter is gin's writer over a response that is held back. As in gin's own,
// the status can change until the first write.
type heldWriter struct {
	gin.ResponseWriter
	held   http.ResponseWriter
	status int // zero until it is set
	size   int // -1 until the first write
}

// run calls the rest of the chain with w and r.
func (w *heldWriter) run(c *gin.Context, r *http.Request) web.Failure {
	outer, known := c.Request, len(c.Errors)
	defer func() {
		setRequest(c, outer)
		c.Writer = w.ResponseWriter
	}()
	setRequest(c, r)
	c.Writer = w
	c.Next()
	if len(c.Errors) > known {
		return web.Failure{Err: c.Errors.Last().Err, Status: w.status}
	}
	wasSetOutside := !w.Written() && w.Status() != http.StatusOK // as gin sets 404 for a route that it lacks
	if w.status != 0 || wasSetOutside {
		w.held.WriteHeader(w.Status())
	}
	return web.Failure{}
}

func (w *heldWriter) Header() http.Header { return w.held.Header() }

func (w *heldWriter) Status() int { return cmp.Or(w.status, w.ResponseWriter.Status()) }

func (w *heldWriter) Size() int { return w.size }

func (w *heldWriter) Written() bool { return w.size >= 0 }

func (w *heldWriter) WriteHeader(status int) {
	if status > 0 && !w.Written() {
		w.status = status
	}
}

func (w *heldWriter) WriteHeaderNow() {
	if !w.Written() {
		w.size = 0
		w.held.WriteHeader(w.Status())
	}
}

func (w *heldWriter) Write(p []byte) (int, error) {
	w.WriteHeaderNow()
	n, err := w.held.Write(p)
	w.size += n
	return n, err
}

func (w *heldWriter) WriteString(s string) (int, error) { return w.Write([]byte(s)) }

func (w *heldWriter) Flush() {
	w.WriteHeaderNow()
	_ = http.NewResponseController(w.held).Flush() // http.Flusher has no way to report it.
}

func (w *heldWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := http.NewResponseController(w.held).Hijack()
	if err == nil {
		w.size = max(w.size, 0)
	}
	return conn, rw, err
}

// CloseNotify never reports, since a client that has gone must not stop the handler.
func (*heldWriter) CloseNotify() <-chan bool { return nil }

func (w *heldWriter) Unwrap() http.ResponseWriter { return w.held }
