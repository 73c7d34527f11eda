package stacktests

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// answer is what a client of either library learns from a call.
type answer struct {
	code     codes.Code
	payment  string // the reply, the header and the trailer
	replayed bool
	reason   string // of an ErrorInfo
	retry    bool   // There is a RetryInfo.
}

func (a *answer) addDetail(detail any) {
	switch d := detail.(type) {
	case *errdetails.ErrorInfo:
		a.reason = d.GetReason()
	case *errdetails.RetryInfo:
		a.retry = d.GetRetryDelay().AsDuration() > 0
	}
}

// rpcClient pays with a key. Each call marshals its order anew, as a retry does.
type rpcClient func(key string) answer

// order has enough fields that it is never marshalled the same way twice.
func order() *structpb.Struct {
	fields := map[string]*structpb.Value{}
	for i := range 20 {
		fields[fmt.Sprint("item", i)] = structpb.NewNumberValue(float64(i))
	}
	return &structpb.Struct{Fields: fields}
}

func grpcClient(t *testing.T, addr string) rpcClient {
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return func(key string) answer {
		var header, trailer metadata.MD
		var reply wrapperspb.Int64Value
		ctx := metadata.AppendToOutgoingContext(t.Context(), "idempotency-key", key)
		ended := status.Convert(conn.Invoke(ctx, payMethod, order(), &reply, grpc.Header(&header), grpc.Trailer(&trailer)))
		a := answer{code: ended.Code(), replayed: header["idempotent-replayed"] != nil}
		if a.code == codes.OK {
			a.payment = fmt.Sprint(reply.GetValue(), header["receipt"], trailer["proof"])
		}
		for _, detail := range ended.Details() {
			a.addDetail(detail)
		}
		return a
	}
}

func httpClient(t *testing.T, protocols *http.Protocols) *http.Client {
	transport := &http.Transport{Protocols: protocols}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

func failureOf(err error) answer {
	a := answer{code: codes.Code(connect.CodeOf(err))}
	if failure, ok := errors.AsType[*connect.Error](err); ok {
		for _, detail := range failure.Details() {
			value, _ := detail.Value()
			a.addDetail(value)
		}
	}
	return a
}

func connectClient(protocols *http.Protocols, opts ...connect.ClientOption) func(*testing.T, string) rpcClient {
	return func(t *testing.T, addr string) rpcClient {
		client := connect.NewClient[structpb.Struct, wrapperspb.Int64Value](httpClient(t, protocols), "http://"+addr+payMethod, opts...)
		return func(key string) answer {
			request := connect.NewRequest(order())
			request.Header().Set("Idempotency-Key", key)
			response, err := client.CallUnary(t.Context(), request)
			if err != nil {
				return failureOf(err)
			}
			return answer{
				payment:  fmt.Sprint(response.Msg.GetValue(), response.Header()["Receipt"], response.Trailer()["Proof"]),
				replayed: response.Header().Get("Idempotent-Replayed") != "",
			}
		}
	}
}

// rpcStack is a server and a client that can speak to it.
type rpcStack struct {
	server string
	dial   func(t *testing.T, addr string) rpcClient
}

// start returns a client of a new server.
func (s rpcStack) start(t *testing.T, server rpcServer) rpcClient {
	if server.log == nil {
		server.log = new(logText).logger()
	}
	return s.dial(t, listen(t, func(l net.Listener) func() { return servers[s.server](server, l) }))
}

func eachRPCStack(t *testing.T, test func(*testing.T, rpcStack)) {
	for name, dial := range map[string]func(*testing.T, string) rpcClient{
		"grpcmw, grpc-go":                 grpcClient,
		"grpcmw, connect-go over gRPC":    connectClient(withoutTLS(), connect.WithGRPC()),
		"nethttpmw, grpc-go":              grpcClient,
		"nethttpmw, Connect":              connectClient(nil),
		"nethttpmw, Connect in JSON":      connectClient(withoutTLS(), connect.WithProtoJSON()),
		"nethttpmw, connect-go over gRPC": connectClient(withoutTLS(), connect.WithGRPC(), connect.WithSendGzip()),
		"nethttpmw, gRPC-Web":             connectClient(nil, connect.WithGRPCWeb()),
	} {
		server, _, _ := strings.Cut(name, ",")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, rpcStack{server, dial})
		})
	}
}
