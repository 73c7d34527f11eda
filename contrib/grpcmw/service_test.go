package grpcmw_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/belay/belay/contrib/grpcmw"
	"github.com/belay/belay/core/web"
)

const unaryCall = "/grpc.testing.TestService/UnaryCall"

// service is a real server and its client. Its handler is the test's.
type service struct {
	pb.UnimplementedTestServiceServer
	t      *testing.T
	conn   *grpc.ClientConn
	handle func(context.Context, *pb.SimpleRequest) (*pb.SimpleResponse, error)
	runs   atomic.Int64
	log    logBuffer
}

// newService returns a service whose handler answers with the number of its run.
func newService(t *testing.T) *service {
	s := &service{t: t}
	s.handle = func(context.Context, *pb.SimpleRequest) (*pb.SimpleResponse, error) {
		return &pb.SimpleResponse{Username: strings.Repeat("i", int(s.runs.Load()))}, nil
	}
	return s
}

func (s *service) UnaryCall(ctx context.Context, r *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	s.runs.Add(1)
	return s.handle(ctx, r)
}

func (s *service) EmptyCall(context.Context, *pb.Empty) (*pb.Empty, error) { return new(pb.Empty), nil }

func (s *service) StreamingOutputCall(_ *pb.StreamingOutputCallRequest, stream pb.TestService_StreamingOutputCallServer) error {
	s.runs.Add(1)
	id := web.RequestID(stream.Context())
	return stream.Send(&pb.StreamingOutputCallResponse{Payload: &pb.Payload{Body: []byte(id)}})
}

func (s *service) serve(chain ...grpc.UnaryServerInterceptor) *service {
	return s.start(grpc.ChainUnaryInterceptor(chain...))
}

func (s *service) start(option grpc.ServerOption, dial ...grpc.DialOption) *service {
	s.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		s.t.Fatal(err)
	}
	server := grpc.NewServer(option)
	pb.RegisterTestServiceServer(server, s)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go server.Serve(listener) //nolint:errcheck // It ends with Stop.
	s.t.Cleanup(server.Stop)
	s.conn, err = grpc.NewClient(listener.Addr().String(), append(dial, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { s.conn.Close() })
	return s
}

func (s *service) logger(opts ...web.LoggerOption) grpc.UnaryServerInterceptor {
	return grpcmw.Logger(s.log.logger(), opts...)
}

// authenticate takes the caller from the metadata "account".
func authenticate(ctx context.Context, message any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	for _, account := range metadata.ValueFromIncomingContext(ctx, "account") {
		ctx = grpcmw.SetCaller(ctx, web.Caller{Tenant: "acme", Account: account})
	}
	return handler(ctx, message)
}

// answer is all that a client learns from a call.
type answer struct {
	t               *testing.T
	reply           *pb.SimpleResponse
	status          *status.Status
	header, trailer metadata.MD
}

func (s *service) call(r *pb.SimpleRequest, pairs ...string) answer {
	a := answer{t: s.t}
	ctx := metadata.AppendToOutgoingContext(s.t.Context(), pairs...)
	reply, err := pb.NewTestServiceClient(s.conn).UnaryCall(ctx, r, grpc.Header(&a.header), grpc.Trailer(&a.trailer))
	a.reply, a.status = reply, status.Convert(err)
	return a
}

// pay makes a call with an idempotency key.
func (s *service) pay(key string, pairs ...string) answer {
	return s.call(&pb.SimpleRequest{ResponseSize: 500}, append(pairs, "idempotency-key", key)...)
}

func (s *service) wantRuns(want int64) {
	s.t.Helper()
	if got := s.runs.Load(); got != want {
		s.t.Errorf("the handler ran %d times, want %d", got, want)
	}
}

func (a answer) is(code codes.Code, replayed bool) answer {
	a.t.Helper()
	if got := len(a.header["idempotent-replayed"]) > 0; a.status.Code() != code || got != replayed {
		a.t.Errorf("got %v (replayed: %t), want %v (replayed: %t)", a.status, got, code, replayed)
	}
	return a
}

// isRefusal checks the code, the ErrorInfo, and whether there is a RetryInfo.
func (a answer) isRefusal(code codes.Code, reason string, retry bool) answer {
	a.t.Helper()
	var gotReason string
	var gotRetry bool
	for _, detail := range a.status.Details() {
		switch d := detail.(type) {
		case *errdetails.ErrorInfo:
			gotReason = d.GetReason()
		case *errdetails.RetryInfo:
			gotRetry = d.GetRetryDelay().AsDuration() > 0
		}
	}
	if a.status.Code() != code || gotReason != reason || gotRetry != retry {
		a.t.Errorf("got %v for %q (retry: %t), want %v for %q (retry: %t)", a.status, gotReason, gotRetry, code, reason, retry)
	}
	return a
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) logger() *slog.Logger { return slog.New(slog.NewJSONHandler(l, nil)) }

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// wantRecord checks fields of the last record, each as fmt prints it.
func (s *service) wantRecord(want map[string]string) {
	s.t.Helper()
	lines := strings.Split(strings.TrimSpace(s.log.String()), "\n")
	var record map[string]any
	if err := json.Unmarshal([]byte(lines[len(lines)-1]), &record); err != nil {
		s.t.Fatal(err)
	}
	for key, value := range want {
		if got := fmt.Sprint(record[key]); got != value {
			s.t.Errorf("the record has %s=%s, want %s", key, got, value)
		}
	}
}
