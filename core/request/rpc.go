package request

import "strings"

// RPCCode is one of the status codes that gRPC and Connect share. Its numbers are gRPC's.
// It is for adapters.
type RPCCode uint32

// The codes that Belay's own refusals use.
const (
	rpcInvalidArgument    RPCCode = 3
	rpcAlreadyExists      RPCCode = 6
	rpcPermissionDenied   RPCCode = 7
	rpcResourceExhausted  RPCCode = 8
	rpcFailedPrecondition RPCCode = 9
	rpcAborted            RPCCode = 10
	rpcInternal           RPCCode = 13
	rpcUnavailable        RPCCode = 14
)

// rpcCodes has each code's name in Connect, and the HTTP status that both protocols give it.
var rpcCodes = [...]struct {
	name   string
	status int
}{
	{"ok", 200},
	{"canceled", 499},
	{"unknown", 500},
	{"invalid_argument", 400},
	{"deadline_exceeded", 504},
	{"not_found", 404},
	{"already_exists", 409},
	{"permission_denied", 403},
	{"resource_exhausted", 429},
	{"failed_precondition", 400},
	{"aborted", 409},
	{"out_of_range", 400},
	{"unimplemented", 501},
	{"internal", 500},
	{"unavailable", 503},
	{"data_loss", 500},
	{"unauthenticated", 401},
}

// known returns c, or the code "unknown" for a number that gRPC does not define.
func (c RPCCode) known() RPCCode {
	const unknown = 2
	if c >= RPCCode(len(rpcCodes)) {
		return unknown
	}
	return c
}

// String returns the code's name, such as "not_found".
func (c RPCCode) String() string { return rpcCodes[c.known()].name }

// Status returns the HTTP status that stands for the code. It is 400 or more for every
// code but OK.
func (c RPCCode) Status() int { return rpcCodes[c.known()].status }

// RPCCode returns the code with which gRPC and Connect report the refusal. A refusal that
// a retry can mend is unavailable, aborted or resource_exhausted.
func (r *Refusal) RPCCode() RPCCode {
	switch r.Code {
	case CodeDenied:
		return rpcPermissionDenied
	case CodeRulesUnavailable, CodeLimiterUnavailable, CodeStoreUnavailable, CodeHandlerTimeout:
		return rpcUnavailable
	case CodeRateLimited, CodeExceedsLimit, CodeBodyTooLarge:
		return rpcResourceExhausted
	case CodeKeyMissing, CodeKeyInvalid, CodeKeyMismatch, CodeRequestUnreadable:
		return rpcInvalidArgument
	case CodeKeyInFlight, CodeLeaseLost:
		return rpcAborted
	case CodeKeyHeld:
		return rpcFailedPrecondition
	case CodeResponseNotKept:
		return rpcAlreadyExists
	}
	return rpcInternal
}

// ErrorInfo returns the reason and the domain for a google.rpc.ErrorInfo. The reason is the
// refusal's code in capitals, as that type asks.
func (r *Refusal) ErrorInfo() (reason, domain string) {
	return strings.ToUpper(r.Code), "github.com/belay/belay"
}
