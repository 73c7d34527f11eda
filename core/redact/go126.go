//go:build !go1.27

package redact

// slogAppendsText reports whether slog's text handler prefers AppendText to MarshalText.
const slogAppendsText = false
