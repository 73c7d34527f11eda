package recorder

import (
	"net/http"
	"sync"
	"time"
)

// client is the writer that leads to a [Buffer]'s client.
//
// A client that stops reading a stream blocks the handler inside a write, where it cannot
// see that its context has ended. interrupt frees it. It sets a write deadline only on a
// write that is stuck, so the server's own WriteTimeout stays as it is, and a client that
// keeps up is left alone.
type client struct {
	http.ResponseWriter

	mu sync.Mutex
	// writing is true during a write. The handler has then not returned, so it is safe to
	// touch its connection.
	writing bool
	// noticed says that interrupt has already seen the write that is under way.
	noticed bool
	// overdue says that the handler has passed its time limit.
	overdue bool
}

// write returns an error only if the handler is overdue.
func (c *client) write(p []byte) error {
	c.setWriting(true)
	_, err := c.Write(p)
	overdue := c.setWriting(false)
	if !overdue {
		return nil
	}
	return err
}

func (c *client) flush() {
	c.setWriting(true)
	_ = http.NewResponseController(c.ResponseWriter).Flush() // The next write fails too.
	c.setWriting(false)
}

func (c *client) setWriting(writing bool) (overdue bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writing, c.noticed = writing, false
	return c.overdue
}

func (c *client) interrupt() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.overdue = true
	if c.noticed {
		// This fails only behind a wrapper with no Unwrap method, which leaves no other way.
		_ = http.NewResponseController(c.ResponseWriter).SetWriteDeadline(time.Now().Add(-time.Second))
	}
	c.noticed = c.writing
}
