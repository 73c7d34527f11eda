// Package ginmw is Belay's middleware for gin.
//
//	router := gin.New()
//	router.Use(ginmw.Logger(log))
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
// # What is particular to gin
//
// Start from gin.New and not gin.Default, whose logger and recovery print the request unmasked.
//
// Behind any of these middlewares, a *gin.Context works wherever Belay takes a context, and has
// the request's deadline and trace. Other libraries still need c.Request.Context().
//
// A handler that calls c.Error has failed, whatever status it wrote. Idempotent then rolls its
// transaction back and frees its key.
package ginmw
