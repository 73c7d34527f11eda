// Package rpcwire understands the RPC protocols that run over net/http: gRPC, gRPC-Web and
// Connect. It needs none of their libraries.
//
// Belay must know them for three reasons. A failed call usually has the HTTP status 200, and
// tells of its failure in a trailer or at the end of its body; [Writer] finds it there. A client
// understands a refusal only in its own protocol; [Refuse] writes that. And the bytes
// of a protobuf request can differ from one try to the next; [Canonical] evens them out.
package rpcwire

import (
	"net/http"
	"strings"
)

// Protocol is the way in which a request and its response are written.
type Protocol uint8

// The protocols.
const (
	// None is plain HTTP.
	None Protocol = iota
	// ConnectUnary has one bare message each way, and tells of a failure by its HTTP status.
	ConnectUnary
	// ConnectStream has frames, of which the last is a JSON object that may hold an error.
	ConnectStream
	// GRPC has frames, and then its status in HTTP trailers.
	GRPC
	// GRPCWeb has frames, of which the last holds the trailers.
	GRPCWeb
	// GRPCWebText is GRPCWeb in base64.
	GRPCWebText
)

// Of returns the protocol of r.
func Of(r *http.Request) Protocol {
	if p := framedProtocol(r.Header); p != None {
		return p
	}
	// A Connect client marks a unary call with a header or, in a GET, with a parameter.
	if first(r.Header, "Connect-Protocol-Version") != "" {
		return ConnectUnary
	}
	if strings.Contains(r.URL.RawQuery, "connect=v1") && r.URL.Query().Get("connect") == "v1" {
		return ConnectUnary
	}
	return None
}

// framedProtocol returns the protocol that a request's or a response's Content-Type names.
func framedProtocol(header http.Header) Protocol {
	contentType := first(header, "Content-Type")
	switch {
	case hasMediaType(contentType, "application/grpc"):
		return GRPC
	case hasMediaType(contentType, "application/grpc-web"):
		return GRPCWeb
	case hasMediaType(contentType, "application/grpc-web-text"):
		return GRPCWebText
	case hasMediaType(contentType, "application/connect"):
		return ConnectStream
	}
	return None
}

// Framed reports whether the protocol sends its messages in frames. Such a protocol answers
// with the HTTP status 200 whether or not the call succeeded.
func (p Protocol) Framed() bool { return p > ConnectUnary }

// hasMediaType reports whether contentType is base, with or without a codec or parameters.
func hasMediaType(contentType, base string) bool {
	if len(contentType) < len(base) || !strings.EqualFold(contentType[:len(base)], base) {
		return false
	}
	rest := contentType[len(base):]
	return rest == "" || rest[0] == '+' || rest[0] == ';'
}

// first is [http.Header.Get] for a name that is already canonical.
func first(header http.Header, name string) string {
	if values := header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}
