// Package redact keeps secrets out of logs.
//
// Most programs use it through a logger adapter: slogredact, zapredact or
// zerologredact. [NewWriter] serves anything else that writes lines, and
// [Redactor.String] redacts one text.
//
// # Redactors
//
// A [Redactor] holds the settings: which detectors run, which keys are sensitive,
// and what replaces a secret. It is safe for concurrent use, and a program needs
// only one. Wherever a redactor is asked for, nil means the default, which works
// with no options. To change the settings for the whole program, give the result
// of [New] to [SetDefault].
//
// # How a secret is found
//
// A redactor reads JSON, logfmt, plain text and Go's formatted output. It knows a
// secret in one of five ways:
//
//   - by its key, as in password=..., including keys from [WithKeys];
//   - by the syntax around it, as with the password of a URL;
//   - by its shape, as with a JSON Web Token or a card number;
//   - by a declaration in its Go type: a [Secret], or a struct tag;
//   - by its value, if that was given to [Redactor.AddSecret] or belongs to the
//     current request.
//
// # Go values
//
// A logger adapter lets the real encoder render a Go value, and scans the bytes. So
// a value gets the same masks in every logger. Reflection adds what the bytes cannot
// show, at any depth. That is the Go names of fields, the text in a []byte, the
// LogValue methods of nested values, protobuf's debug_redact, and these tags:
//
//	type Customer struct {
//		Address string `redact:"mask"`  // "[REDACTED]"
//		Notes   string `redact:"omit"`  // left out
//		Licence string `redact:"last4"` // "****1234"
//	}
//
// Any other value of the tag masks, and [WithTag] names other tags to honour. If a
// type prints itself, as an error does, the values of its tagged fields are masked
// in what it prints, also when another error wraps it.
//
// # The secrets of a request
//
// A context can carry the secrets of one request or message, which are then masked
// under any key or none. Belay's middleware and consumer put them there, and so do
// [ContextWithSecrets] and [Redactor.ContextWithBody]. The slog handlers read the
// context of each record. For other uses, [Redactor.For] returns a redactor that
// knows a context's secrets.
//
// # Guarantees
//
//   - A record with nothing to mask comes out byte for byte. A text with nothing to
//     mask costs no allocation.
//   - Redacting twice equals redacting once.
//   - A valid JSON object, array or string stays valid JSON.
//   - In a value that is passed whole, what one logger masks, all do, and none shows
//     what the bare logger would not. The adapters name the few exceptions.
//   - Time is linear in the input.
//   - Past a limit, or if a marshaller panics, the value is masked and the
//     record is still written.
//
// # For adapter authors
//
// [Field], [Form], [Screen], [Declarations] and [WatchContexts] are for writing the
// adapter of another logger or exporter. A program that only logs needs none of them.
package redact
