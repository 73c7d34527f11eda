package rpcwire

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/belay/belay/core/request"
)

// Refuse answers r, a request in protocol p, with a refusal that its client understands: a
// status code, a message, a google.rpc.ErrorInfo and, if a retry can succeed, a
// google.rpc.RetryInfo.
func Refuse(w http.ResponseWriter, r *http.Request, p Protocol, refusal *request.Refusal, requestID string) {
	status := statusOf(refusal, requestID)
	header := w.Header()
	// A write fails only if the client has gone.
	switch p {
	case ConnectUnary:
		header.Set("Content-Type", "application/json")
		header.Set("Cache-Control", "no-store")
		w.WriteHeader(refusal.Status)
		_ = json.NewEncoder(w).Encode(status.forConnect())
	case ConnectStream:
		header.Set("Content-Type", r.Header.Get("Content-Type"))
		w.WriteHeader(http.StatusOK)
		end, _ := json.Marshal(map[string]connectError{"error": status.forConnect()}) // It holds only strings.
		_, _ = w.Write(appendFrame(nil, connectLastFlag, end))
	default:
		// gRPC calls this form "trailers-only". It is the one after which a client may retry.
		header.Set("Content-Type", r.Header.Get("Content-Type"))
		header.Set("Grpc-Status", strconv.Itoa(int(status.code)))
		header.Set("Grpc-Message", url.PathEscape(status.message))
		header.Set("Grpc-Status-Details-Bin", base64.RawStdEncoding.EncodeToString(status.marshal()))
		w.WriteHeader(http.StatusOK)
	}
}

// rpcStatus is a google.rpc.Status.
type rpcStatus struct {
	code    request.RPCCode
	message string
	details []detail
}

// detail is a marshalled protobuf message, and the name of its type.
type detail struct {
	typeName string
	value    []byte
}

func statusOf(refusal *request.Refusal, requestID string) rpcStatus {
	status := rpcStatus{code: refusal.RPCCode(), message: cmp.Or(refusal.Detail, refusal.Code)}

	// ErrorInfo has the fields reason = 1, domain = 2, and the map metadata = 3.
	reason, domain := refusal.ErrorInfo()
	info := appendBytesField(nil, 1, reason)
	info = appendBytesField(info, 2, domain)
	if requestID != "" {
		entry := appendBytesField(nil, 1, "request_id")
		entry = appendBytesField(entry, 2, requestID)
		info = appendBytesField(info, 3, entry)
	}
	status.details = append(status.details, detail{"google.rpc.ErrorInfo", info})

	// RetryInfo has the field retry_delay = 1, a Duration with seconds = 1 and nanos = 2.
	if refusal.RetryAfter > 0 {
		delay := appendNumberField(nil, 1, uint64(refusal.RetryAfter/time.Second))
		delay = appendNumberField(delay, 2, uint64(refusal.RetryAfter%time.Second))
		status.details = append(status.details, detail{"google.rpc.RetryInfo", appendBytesField(nil, 1, delay)})
	}
	return status
}

// marshal writes the fields code = 1, message = 2 and details = 3. Each detail is an Any,
// with type_url = 1 and value = 2.
func (s rpcStatus) marshal() []byte {
	wire := appendNumberField(nil, 1, uint64(s.code))
	wire = appendBytesField(wire, 2, s.message)
	for _, d := range s.details {
		packed := appendBytesField(nil, 1, "type.googleapis.com/"+d.typeName)
		packed = appendBytesField(packed, 2, d.value)
		wire = appendBytesField(wire, 3, packed)
	}
	return wire
}

// connectError is a status in Connect's JSON.
type connectError struct {
	Code    string          `json:"code"`
	Message string          `json:"message"`
	Details []connectDetail `json:"details"`
}

type connectDetail struct {
	Type  string `json:"type"`
	Value string `json:"value"`
}

func (s rpcStatus) forConnect() connectError {
	e := connectError{Code: s.code.String(), Message: s.message}
	for _, d := range s.details {
		e.Details = append(e.Details, connectDetail{d.typeName, base64.RawStdEncoding.EncodeToString(d.value)})
	}
	return e
}
