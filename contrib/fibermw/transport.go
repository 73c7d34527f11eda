package fibermw

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"net/textproto"
	"strings"

	"github.com/gofiber/fiber/v3"

	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/web"
)

// native is the middleware, given what it needs to know of Fiber.
var native = web.Native[fiber.Ctx]{Transport: request.Transport[fiber.Ctx]{
	Head:        head,
	Body:        body,
	Next:        next,
	Route:       route,
	Status:      status,
	AnswerError: answerError,
	Size:        size,
	Response:    response,
	Respond:     respond,
	Header:      func(c fiber.Ctx, name string) string { return string(c.Response().Header.Peek(name)) },
	SetHeader:   setHeader,

	SetRequestHeader: func(c fiber.Ctx, name, value string) { c.Request().Header.Set(name, value) },
}}

func originOf(c fiber.Ctx) request.Origin {
	return request.Origin{Peer: c.RequestCtx().RemoteAddr().String(), Header: copyHeader(c.Request().Header.All())}
}

func head(c fiber.Ctx) request.Head {
	uri := c.Request().URI()
	h := request.Head{
		Origin:  originOf(c),
		Method:  string(c.Request().Header.Method()),
		Host:    string(uri.Host()),
		Path:    string(uri.PathOriginal()),
		Query:   string(uri.QueryString()),
		HasBody: c.Request().IsBodyStream() || c.Request().Header.ContentLength() > 0 || len(c.Request().Body()) > 0,
	}
	if routed := c.Path(); routed != h.Path {
		h.RoutedPath = strings.Clone(routed)
	}
	if tls := c.RequestCtx().TLSConnectionState(); tls != nil && len(tls.PeerCertificates) > 0 {
		h.Certificate = tls.PeerCertificates[0].Raw
	}
	return h
}

// copyHeader copies the fields of a header out of Fiber's buffers. It leaves out the two that
// the server works out for itself.
func copyHeader(fields iter.Seq2[[]byte, []byte]) map[string][]string {
	header := make(map[string][]string)
	for rawName, value := range fields {
		name := textproto.CanonicalMIMEHeaderKey(string(rawName))
		if name != fiber.HeaderHost && name != fiber.HeaderContentLength {
			header[name] = append(header[name], string(value))
		}
	}
	return header
}

func body(c fiber.Ctx, limit int64) ([]byte, error) {
	if !c.Request().IsBodyStream() {
		return bytes.Clone(c.Request().Body()), nil
	}
	// With StreamRequestBody, nothing else bounds what is read.
	stream, length := c.Request().BodyStream(), c.Request().Header.ContentLength()
	start, err := io.ReadAll(io.LimitReader(stream, limit+1))
	if err == nil && int64(len(start)) <= limit {
		c.Request().SetBody(start)
		return start, nil
	}
	c.Request().SetBodyStream(io.MultiReader(bytes.NewReader(start), stream), length)
	c.RequestCtx().SetConnectionClose() // If the request is refused, the rest of its body stays unread.
	return start, err
}

func next(ctx context.Context, c fiber.Ctx) error {
	outer := c.Context()
	setContext(ctx, c)
	defer setContext(outer, c)
	return c.Next()
}

func route(c fiber.Ctx) string {
	if endpoint := c.Endpoint(); endpoint != nil {
		return endpoint.Path
	}
	return ""
}

func status(c fiber.Ctx, err error) int {
	if known, ok := errors.AsType[*fiber.Error](err); ok {
		return known.Code
	}
	r := c.Response()
	switch {
	case err != nil:
		return fiber.StatusInternalServerError
	case r.StatusCode() == fiber.StatusOK && !r.IsBodyStream() && len(r.Body()) == 0:
		return 0 // Fiber's responses begin like this.
	}
	return r.StatusCode()
}

func answerError(c fiber.Ctx, err error) {
	if c.App().ErrorHandler(c, err) != nil {
		_ = c.SendStatus(fiber.StatusInternalServerError) // Fiber does the same, and it cannot fail.
	}
}

func size(c fiber.Ctx) int64 {
	if c.Response().IsBodyStream() {
		return int64(max(c.Response().Header.ContentLength(), 0))
	}
	return int64(len(c.Response().Body()))
}

func response(c fiber.Ctx, limit int) request.Response {
	r := c.Response()
	result := request.Response{Status: r.StatusCode(), Header: copyHeader(r.Header.All())}
	// Body reads a stream to its end, so it is called only for a short one, such as a small file.
	length := r.Header.ContentLength()
	result.Partial = c.RequestCtx().Hijacked() || r.IsBodyStream() && (length < 0 || length > limit)
	if !result.Partial {
		result.Body = r.Body()
	}
	return result
}

func setHeader(c fiber.Ctx, name, value string) {
	if value == "" {
		c.Response().Header.Del(name)
	} else {
		c.Set(name, value)
	}
}

func respond(c fiber.Ctx, with request.Response) {
	r := c.Response()
	r.ResetBody()
	for name := range copyHeader(r.Header.All()) {
		r.Header.Del(name)
	}
	for name, values := range with.Header {
		for _, value := range values {
			// Fiber sends trailers only after a stream, so a stored one goes among the headers.
			r.Header.Add(strings.TrimPrefix(name, request.TrailerPrefix), value)
		}
	}
	r.SetStatusCode(with.Status) // Zero stands for 200.
	r.SetBody(with.Body)
}
