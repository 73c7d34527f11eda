// Package web has the options of Belay's HTTP middleware, and the functions with which a
// handler reads and steers it.
//
// A program mounts the middleware from the adapter for its framework: nethttpmw, ginmw or
// echomw. Every adapter has the same four middlewares, and takes its options from here.
//
// # The four middlewares
//
// Mount them in this order, with your own authentication after the first. Each is useful
// without the others.
//
//   - Logger writes one redacted record for each request, gives the request an ID, and
//     turns a panic into a 500. Its options are of the type [LoggerOption].
//   - RateLimit counts requests, and answers 429 past the limit. See [RateLimitOption].
//   - Rules checks the request by its tenant's rules, and answers 403. See [RulesOption].
//   - Idempotent runs the handler once for each key, and answers a retry with the stored
//     response. See [IdempotentOption].
//
// Your authentication tells Belay who is calling with the adapter's SetCaller. Limits,
// rules and keys then go by that [Caller].
//
// # What the middlewares share
//
// An [Option] suits any of the four. It says which proxies are trusted, or how refusals
// are written. Give it to the outermost middleware, and those inside inherit it, so that
// the log, the limits and the rules all see the same client. A middleware that has such an
// option of its own uses that, and passes it on to those inside it.
//
// # In a handler
//
// [Log] returns a logger that adds the request's ID and masks its credentials. [RequestID],
// [ClientIP], [CallerOf] and [IdempotencyKey] return what Belay knows of the request.
// [KeepResponse], [ReleaseKey] and [HoldKey] say what is to become of its key. All of these
// take the request's context, or a *gin.Context.
//
// A request is charged to its limiters before the handler runs. [SettleLimit] replaces that charge
// with the true cost, [RefundLimits] gives it back, and [ResetLimit] empties the caller's counter,
// as after a good log-in.
//
// # Taking effect once
//
// Idempotent claims a request's idempotency key in a store, runs the handler with its response held
// back, and then settles the key in one of three ways:
//
//   - After a status below 400, the response is stored and sent, and a retry gets a replay of it.
//     With a SQL store, the handler's own writes commit in the same transaction.
//   - After any other status, an error or a panic, the transaction is rolled back and the key is
//     released. A retry runs the handler again.
//   - If the handler cannot tell whether its work took place, it calls [HoldKey]. No retry runs
//     until someone reconciles the key, or it expires.
//
// The same key with a different request gets 422, which Belay notices by a fingerprint of the
// request. A retry spends nothing from a rate limit, and gets its replay even past the limit.
//
// # Refusals
//
// When a middleware answers in place of the handler, it writes a [Problem], as RFC 9457
// describes. Its Code tells a client whether to retry. The codes are constants in package
// request, and package retryhttp is a client that obeys them.
//
// # Nothing is ignored in silence
//
// An option that is wrong in itself panics when the middleware is made. An option that
// cannot take effect where it is mounted gives one warning, in the request's log, when the
// first request meets it.
//
// # For the authors of adapters
//
// [AccessLog], [RateGate], [RuleGate] and [Idempotency] are the middlewares themselves, in
// terms of net/http. An adapter translates its framework's types for them and holds no
// policy. [Native] is the same for a server that is not built on net/http. Package webtest has
// the suite that every adapter must pass.
package web
