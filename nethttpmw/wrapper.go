package nethttpmw

import (
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay/core/web"
)

// Echo and Fiber each have a function that wraps net/http middleware, and neither can tell that
// middleware that the handler has failed. Idempotent would commit the failure as an empty 200.
//
// Both wrappers build their chain anew for each request, so the wrapper is on the call stack
// when Idempotent is given its next handler. That is how Idempotent notices it.

// wrapper is a framework's wrapper for net/http middleware.
type wrapper uint8

const (
	noWrapper wrapper = iota
	// echoWrapper keeps the handler's error to itself, and answers it after the middleware has returned.
	echoWrapper
	// fiberWrapper does not run the handler until the middleware has returned.
	fiberWrapper
)

// callers is the top of a call stack. It leaves room for a chain of middleware inside one wrapper.
type callers [8]uintptr

// wrappers remembers the wrapper in each stack, since gorilla/mux too builds its chain for each request.
var wrappers sync.Map

// callingWrapper returns the wrapper, if any, that has called the caller.
func callingWrapper() wrapper {
	const skip = 3 // runtime.Callers, this function, and its caller
	var stack callers
	depth := runtime.Callers(skip, stack[:])
	if known, ok := wrappers.Load(stack); ok {
		return known.(wrapper)
	}
	found := wrapperIn(runtime.CallersFrames(slices.Clone(stack[:depth])))
	wrappers.Store(stack, found)
	return found
}

// wrapperIn goes by each function's file and by a part of its name. The whole name depends on
// what the compiler has inlined.
func wrapperIn(frames *runtime.Frames) wrapper {
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		switch {
		case strings.HasSuffix(frame.Function, ".ServeHTTP"):
			return noWrapper // The chain is being built by a handler, further in than any wrapper.
		case strings.Contains(frame.File, "labstack/echo") && strings.Contains(frame.Function, "WrapMiddleware"):
			return echoWrapper
		case strings.Contains(frame.File, "gofiber/") && strings.Contains(frame.Function, "HTTPMiddleware"):
			return fiberWrapper
		}
	}
	return noWrapper
}

const (
	echoWarning = "nethttpmw: echo.WrapMiddleware hides a handler's error from Idempotent, so a handler that writes nothing " +
		"is rolled back and answered with 500, and one that writes a success and then fails is committed; use echomw or echo5mw"
	fiberError = "nethttpmw: Fiber's adaptor runs the handler after Idempotent has returned, so no request can be guarded; use fibermw"
)

// guard returns the handler for a guarded request inside the wrapper. It fails whatever Idempotent
// could otherwise mistake for a success.
func (wr wrapper) guard(next http.Handler, warning *sync.Once) http.Handler {
	if wr == noWrapper {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		if wr == fiberWrapper {
			web.Log(ctx).ErrorContext(ctx, fiberError)
		} else {
			warning.Do(func() { web.Log(ctx).WarnContext(ctx, echoWarning) })
			next.ServeHTTP(w, r)
		}
		if recorded, ok := w.(interface{ Status() int }); ok && recorded.Status() == 0 {
			http.Error(w, http.StatusText(http.StatusInternalServerError), http.StatusInternalServerError)
		}
	})
}
