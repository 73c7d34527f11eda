package ginmw

import (
	"bytes"
	"io"

	"github.com/gin-gonic/gin"
)

// restoreBody makes the request's body readable again after earlier middleware has called
// ShouldBindBodyWith or one of its shortcuts. Those consume the body, and keep a copy in c.
func restoreBody(c *gin.Context) {
	value, _ := c.Get(gin.BodyBytesKey)
	saved, ok := value.([]byte)
	if ok && c.Request.Body != nil {
		c.Request.Body = &restoredBody{ReadCloser: c.Request.Body, saved: saved}
	}
}

// restoredBody reads the request's own body, since the middleware may have put one back.
// If that body turns out to be spent, it reads gin's copy.
type restoredBody struct {
	io.ReadCloser
	saved  []byte
	chosen io.Reader // nil until the first read has told which it is to be
}

func (b *restoredBody) Read(p []byte) (int, error) {
	if b.chosen != nil {
		return b.chosen.Read(p)
	}
	n, err := b.ReadCloser.Read(p)
	switch {
	case n > 0:
		b.chosen = b.ReadCloser
	case err != nil:
		b.chosen = bytes.NewReader(b.saved)
		return b.chosen.Read(p)
	}
	return n, err
}
