package retryhttp

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net"
	"net/http"
	"strings"

	"github.com/belay/belay/core/request"
)

// isRetryableError reports whether err is an error that another attempt at r might not meet.
func isRetryableError(r *http.Request, err error) bool {
	if err == nil {
		return false
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	_, badAddress := errors.AsType[*net.AddrError](err)
	if untrusted || notTLS || badAddress {
		return false
	}
	// net/http refuses a malformed request with an error that has no type. Another
	// transport can accept the same request, as one with a scheme of its own does, so the
	// request counts as the cause only if the network was not at fault.
	_, fromNetwork := errors.AsType[net.Error](err)
	fromNetwork = fromNetwork || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	return fromNetwork || isWellFormed(r)
}

// isWellFormed reports whether net/http would send r.
func isWellFormed(r *http.Request) bool {
	if r.URL == nil || r.URL.Host == "" || r.URL.Scheme != "http" && r.URL.Scheme != "https" {
		return false
	}
	notInName := func(c rune) bool { return c <= ' ' || c > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, c) }
	notInValue := func(c rune) bool { return c < ' ' && c != '\t' || c == 0x7f }
	for name, values := range r.Header {
		if name == "" || strings.ContainsFunc(name, notInName) || strings.ContainsFunc(strings.Join(values, ""), notInValue) {
			return false
		}
	}
	return !strings.ContainsFunc(r.Method, notInName)
}

// mayHaveArrived reports whether the server may be working on an attempt whose reply was lost.
func mayHaveArrived(response *http.Response, err error) bool {
	if err != nil {
		failed, ok := errors.AsType[*net.OpError](err)
		return !ok || failed.Op != "dial"
	}
	return response.StatusCode == http.StatusBadGateway || response.StatusCode == http.StatusGatewayTimeout
}

// isRetryableResponse reports whether another attempt might get a better response. start is the
// beginning of its body.
func isRetryableResponse(response *http.Response, start []byte, lostReply bool) bool {
	if response.StatusCode < http.StatusBadRequest || response.Header.Get("Idempotent-Replayed") == "true" {
		return false
	}
	// The code is looked for in any JSON, since a service can render problems in its own way.
	var problem struct {
		Code string `json:"code"`
	}
	_ = json.Unmarshal(start, &problem) // Anything else has no code.
	switch problem.Code {
	case request.CodeKeyInFlight, request.CodeLeaseLost:
		return true
	case request.CodeKeyHeld, request.CodeExceedsLimit:
		return false
	}

	switch response.StatusCode {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	case http.StatusConflict:
		// It is the application's own conflict, unless the server asks for a retry, or it
		// does not say what the conflict is and an earlier attempt may still be running.
		media, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
		explained := problem.Code != "" && media == "application/problem+json"
		return response.Header.Get("Retry-After") != "" || lostReply && !explained
	}
	return false
}
