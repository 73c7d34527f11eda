// Package request holds what Belay knows of one request, whatever protocol carried it.
//
// Most programs need only two things from this package: the codes that name Belay's
// refusals, such as [CodeKeyInFlight], and now and then [Context]. They read a request's
// facts through package web. Everything else here is for the authors of adapters.
//
// # One scope for each request
//
// A request passes through up to four of Belay's middlewares: the access log, rate
// limits, rules and idempotency. They must agree on who the client is. If the log
// believed a proxy's header and the rules did not, a denied address would get in while
// the log showed that very address.
//
// The outermost middleware therefore settles the facts once, in a [Scope] that travels
// in the request's context:
//
//   - the client's address, as a [Client], worked out by [Proxies];
//   - the [Caller], which the program's authentication adds later;
//   - the request's ID, its redactor and its logger, which belong to its [Record];
//   - the function that renders a [Refusal].
//
// Each middleware calls [Settings.Enter] with its own options. A middleware with no
// options gets the scope that is already there. A middleware that has options of its own
// gets a new scope, which the middleware inside it then inherits. The outer scope does not
// change. Both scopes share the caller and the record, so the access log sees what inner
// middleware found.
//
// # Refusals
//
// A [Refusal] says why Belay answered in place of the handler. It has a stable code, and
// no form of its own: the HTTP middleware writes it as an RFC 9457 problem document.
package request
