// Package echomw is Belay's middleware for echo v4. Package echo5mw is for echo v5.
//
//	e := echo.New()
//	e.Use(echomw.Logger(log))
//
// # Mounting the middleware
//
// There are four middlewares, and each is useful without the others. Mount them in this order,
// with your own authentication, which calls [SetCaller], after the first:
//
//   - [Logger] writes one redacted record for each request. It comes first, so that it sees
//     every refusal.
//   - [RateLimit] counts the caller's requests, and answers 429 past the limit.
//   - [Rules] checks the request by its tenant's rules, and answers 403.
//   - [Idempotent] runs the handler once for each idempotency key. It comes last, so that a
//     replay is still authenticated and checked.
//
// The options, and the functions that a handler calls, are in package web. An option that says
// which proxies are trusted goes on the outermost middleware, and the others inherit it.
//
// # What is particular to echo
//
// A handler gives Belay c.Request().Context(), since an echo.Context is not a context.Context.
//
// A handler that returns an error has failed, whatever status it wrote. Idempotent then rolls its
// transaction back and frees its key. Logger calls echo's error handler itself, so that the access
// record has the status that the client got.
package echomw
