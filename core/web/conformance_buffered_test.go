package web_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/netip"
	"testing"

	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/core/web/webtest"
)

// This file runs the conformance suite on [web.Native]. Core cannot import Fiber or gRPC, so it
// has a small server of the same kind, which keeps a whole request and response in memory.

// bufferedCall is one request to that server. It is also the writer of its response.
type bufferedCall struct {
	r           *http.Request
	requestBody []byte
	route       string
	rest        []bufferedMiddleware // those that have not run yet

	status int
	header http.Header
	body   []byte
}

type bufferedMiddleware = func(context.Context, *bufferedCall) error

func (c *bufferedCall) Header() http.Header {
	if c.status != 0 {
		return c.header.Clone() // As on net/http, a change after the status is not sent.
	}
	return c.header
}

func (c *bufferedCall) WriteHeader(status int) {
	isInformational := status/100 == 1
	if c.status == 0 && !isInformational {
		c.status = status
		c.header = c.header.Clone() // The handler may still hold the map.
	}
}

func (c *bufferedCall) Write(p []byte) (int, error) {
	c.WriteHeader(http.StatusOK)
	c.body = append(c.body, p...)
	return len(p), nil
}

func (c *bufferedCall) Flush() {}

// request returns the request, with a body that can be read from its start.
func (c *bufferedCall) request() *http.Request {
	r := c.r.Clone(c.r.Context())
	r.Body = io.NopCloser(bytes.NewReader(c.requestBody))
	return r
}

func (c *bufferedCall) origin() request.Origin {
	return request.Origin{Peer: c.r.RemoteAddr, Header: c.r.Header}
}

func (c *bufferedCall) answerError(error) {
	c.status, c.body = http.StatusInternalServerError, nil
}

func runNext(ctx context.Context, c *bufferedCall) error {
	next := c.rest[0]
	c.r, c.rest = c.r.WithContext(ctx), c.rest[1:]
	return next(ctx, c)
}

var buffered = web.Native[*bufferedCall]{Transport: request.Transport[*bufferedCall]{
	Head: func(c *bufferedCall) request.Head {
		return request.Head{
			Origin: c.origin(), Method: c.r.Method, Host: c.r.Host,
			Path: c.r.URL.EscapedPath(), Query: c.r.URL.RawQuery, HasBody: len(c.requestBody) > 0,
		}
	},
	Body:  func(c *bufferedCall, _ int64) ([]byte, error) { return c.requestBody, nil },
	Next:  runNext,
	Route: func(c *bufferedCall) string { return c.route },
	Status: func(c *bufferedCall, err error) int {
		if err != nil {
			return http.StatusInternalServerError
		}
		return c.status
	},
	AnswerError: (*bufferedCall).answerError,
	Size:        func(c *bufferedCall) int64 { return int64(len(c.body)) },
	Response: func(c *bufferedCall, _ int) request.Response {
		return request.Response{Status: c.status, Header: c.header.Clone(), Body: c.body}
	},
	Respond: func(c *bufferedCall, with request.Response) {
		c.status, c.header, c.body = with.Status, with.Header, bytes.Clone(with.Body)
	},
	Header: func(c *bufferedCall, name string) string { return c.header.Get(name) },
	SetHeader: func(c *bufferedCall, name, value string) {
		c.header.Del(name)
		if value != "" {
			c.header.Set(name, value)
		}
	},
	SetRequestHeader: func(c *bufferedCall, name, value string) { c.r.Header.Set(name, value) },
}}

func bufferedServer(route string, h webtest.Handler, chain []bufferedMiddleware) http.Handler {
	routes := http.NewServeMux()
	routes.Handle(route, http.NotFoundHandler())
	handler := func(ctx context.Context, c *bufferedCall) error {
		if c.route == "" {
			http.NotFound(c, c.r)
			return nil
		}
		return h(ctx, c, c.request())
	}
	chain = append(chain, handler)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := &bufferedCall{r: r, rest: chain, header: make(http.Header)}
		c.requestBody, _ = io.ReadAll(r.Body)
		_, c.route = routes.Handler(r)
		if err := runNext(r.Context(), c); err != nil {
			c.answerError(err)
		}
		c.WriteHeader(http.StatusOK)
		maps.Copy(w.Header(), c.header)
		w.WriteHeader(c.status)
		_, _ = w.Write(c.body)
	})
}

func onRequest[T any](find func(*http.Request) (T, error)) func(*bufferedCall) (T, error) {
	return func(c *bufferedCall) (T, error) { return find(c.request()) }
}

var bufferedOptions = webtest.Options{
	WithProblemRenderer: func(render func(http.ResponseWriter, *http.Request, web.Problem)) web.Option {
		return buffered.WithProblemRenderer(func(c *bufferedCall, p web.Problem) { render(c, c.request(), p) })
	},
	WithAttrs: func(attrs func(*http.Request) []slog.Attr) web.LoggerOption {
		return buffered.WithAttrs(func(c *bufferedCall) []slog.Attr { return attrs(c.request()) })
	},
	WithSkip: func(skip func(*http.Request) bool) web.LoggerOption {
		return buffered.WithSkip(func(c *bufferedCall) bool { return skip(c.request()) })
	},
	WithLocation: func(locate func(*http.Request, netip.Addr) (string, error)) web.RulesOption {
		return buffered.WithLocation(func(c *bufferedCall, client netip.Addr) (string, error) { return locate(c.request(), client) })
	},
	WithBankCard: func(card func(*http.Request) (string, error)) web.RulesOption {
		return buffered.WithBankCard(onRequest(card))
	},
	WithLimitPerKey: func(key func(*http.Request) (string, error)) web.RateLimitOption {
		return buffered.WithLimitPerKey(onRequest(key))
	},
	WithCost: func(cost func(*http.Request) (int64, error)) web.RateLimitOption {
		return buffered.WithCost(onRequest(cost))
	},
	WithKeyFromFunc: func(key func(*http.Request, []byte) (string, error)) web.IdempotentOption {
		return buffered.WithKeyFromFunc(func(c *bufferedCall) (string, error) { return key(c.request(), c.requestBody) })
	},
	WithKeyScope: func(scope func(*http.Request) string) web.IdempotentOption {
		return buffered.WithKeyScope(func(c *bufferedCall) string { return scope(c.request()) })
	},
}

func TestAServerThatBuffersItsResponsesConforms(t *testing.T) {
	webtest.Run(t, webtest.Adapter[bufferedMiddleware]{
		Logger:     buffered.Logger,
		RateLimit:  buffered.RateLimit,
		Rules:      buffered.Rules,
		Idempotent: buffered.Idempotent,
		Options:    &bufferedOptions,
		Handler:    bufferedServer,
		Authenticate: func(identify func(http.Header) (web.Caller, bool)) bufferedMiddleware {
			return func(ctx context.Context, c *bufferedCall) error {
				if who, ok := identify(c.r.Header); ok {
					ctx, _ = request.WithCaller(ctx, c.origin(), request.Caller(who))
				}
				return runNext(ctx, c)
			}
		},
		Before: func(do func(http.ResponseWriter, *http.Request)) bufferedMiddleware {
			return func(ctx context.Context, c *bufferedCall) error {
				do(c, c.request())
				return runNext(ctx, c)
			}
		},
		Differences: webtest.Differences{
			NoHijack: true, NoStreaming: true, NoTrailers: true,
			BuffersRequests: true, ErrorsReplaceResponses: true,
		},
	})
}
