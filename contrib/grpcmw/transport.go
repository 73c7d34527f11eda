package grpcmw

import (
	"cmp"
	"context"
	"net/http"
	"strconv"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/web"
)

// native is the middleware, given what it needs to know of gRPC.
var native = web.Native[*call]{Transport: request.Transport[*call]{
	Head:        (*call).head,
	Body:        (*call).canonicalRequest,
	Next:        next,
	Route:       func(c *call) string { return c.FullMethod },
	Status:      (*call).httpStatus,
	AnswerError: func(c *call, err error) { c.err = err },
	Size:        (*call).replySize,
	Response:    (*call).response,
	Respond:     (*call).respond,
	Header:      func(c *call, name string) string { return c.own.get(name) },
	SetHeader:   func(c *call, name, value string) { c.own.set(name, value) },
	Refuse:      (*call).refuse,
	Messages:    (*call).messages,
}}

func originOf(ctx context.Context) request.Origin {
	origin := request.Origin{Header: incomingHeader(ctx)}
	if p, ok := peer.FromContext(ctx); ok && p.Addr != nil {
		origin.Peer = p.Addr.String()
	}
	return origin
}

func (c *call) head() request.Head {
	head := request.Head{Origin: originOf(c.ctx), Method: http.MethodPost, Path: c.FullMethod, HasBody: c.Request != nil}
	if p, ok := peer.FromContext(c.ctx); ok {
		if tls, ok := p.AuthInfo.(credentials.TLSInfo); ok && len(tls.State.PeerCertificates) > 0 {
			head.Certificate = tls.State.PeerCertificates[0].Raw
		}
	}
	return head
}

func next(ctx context.Context, c *call) error {
	c.reply, c.err = c.handler(ctx, c.Request)
	if c.err != nil {
		request.ScopeOf(ctx).Note("rpc_code", request.RPCCode(statusOf(c.err).Code()).String())
	}
	return c.err
}

func (c *call) httpStatus(err error) int {
	err = cmp.Or(err, c.err)
	switch {
	case err != nil:
		// An error whose status says OK is still an error.
		return max(request.RPCCode(statusOf(err).Code()).Status(), http.StatusBadRequest)
	case c.reply != nil:
		return http.StatusOK
	}
	return 0
}

func (c *call) refuse(refusal *request.Refusal, requestID string) {
	info := new(errdetails.ErrorInfo)
	info.Reason, info.Domain = refusal.ErrorInfo()
	if requestID != "" {
		info.Metadata = map[string]string{"request_id": requestID}
	}
	details := []protoadapt.MessageV1{info}
	if refusal.RetryAfter > 0 {
		details = append(details, &errdetails.RetryInfo{RetryDelay: durationpb.New(refusal.RetryAfter)})
		// gRPC's own retries heed this trailer, and not RetryInfo.
		c.own.set("grpc-retry-pushback-ms", strconv.FormatInt(refusal.RetryAfter.Milliseconds(), 10))
	}
	plain := status.New(codes.Code(refusal.RPCCode()), cmp.Or(refusal.Detail, refusal.Code))
	detailed, _ := plain.WithDetails(details...) // These two types always marshal.
	c.reply, c.err = nil, cmp.Or(detailed, plain).Err()
}
