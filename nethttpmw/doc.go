// Package nethttpmw is Belay's middleware for net/http, and for routers such as
// chi that take a func(http.Handler) http.Handler.
//
//	http.ListenAndServe(addr, nethttpmw.Logger(log)(mux))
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
// # What is particular to net/http
//
// A handler fails by its status or by a panic, since it cannot return an error. The route in the
// access record comes from [net/http.ServeMux]. With another router, give Logger [web.WithRoute].
//
// Do not mount this package through echo's WrapMiddleware or Fiber's adaptor. Those hide a
// handler's error, so use that framework's own adapter.
package nethttpmw
