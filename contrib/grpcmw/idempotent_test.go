package grpcmw_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/belay/belay/contrib/grpcmw"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/web"
)

func (s *service) guarded(opts ...web.IdempotentOption) *service {
	return s.serve(s.logger(), authenticate, grpcmw.Idempotent(idempotent.NewMemoryStore(), opts...))
}

func (s *service) failsWith(do func(context.Context) error) *service {
	s.handle = func(ctx context.Context, _ *pb.SimpleRequest) (*pb.SimpleResponse, error) { return nil, do(ctx) }
	return s
}

func TestAReplayHasTheSameMessageHeaderAndTrailer(t *testing.T) {
	s := newService(t)
	s.handle = func(ctx context.Context, _ *pb.SimpleRequest) (*pb.SimpleResponse, error) {
		method, _ := grpc.Method(ctx)
		return &pb.SimpleResponse{Username: method}, errors.Join(
			grpc.SendHeader(ctx, metadata.Pairs("receipt", "r1", "receipt", "r2", "both", "header")),
			grpc.SetTrailer(ctx, metadata.Pairs("proof-bin", "\x00\n\xff", "both", "trailer")),
		)
	}
	s.guarded()
	for _, replayed := range []bool{false, true} {
		a := s.pay("k").is(codes.OK, replayed)
		got := fmt.Sprintf("%s %q %q %q %q", a.reply.GetUsername(), a.header["receipt"], a.header["both"], a.trailer["proof-bin"], a.trailer["both"])
		if want := unaryCall + ` ["r1" "r2"] ["header"] ["\x00\n\xff"] ["trailer"]`; got != want || len(a.header["x-request-id"]) != 1 {
			t.Errorf("got %s in %v, want %s", got, a.header, want)
		}
	}
	s.wantRuns(1)
}

func TestOuterInterceptorsSeeAReplayInItsOwnType(t *testing.T) {
	var types []string
	note := func(ctx context.Context, message any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		reply, err := handler(ctx, message)
		types = append(types, fmt.Sprintf("%T", reply))
		return reply, err
	}
	s := newService(t).serve(note, grpcmw.Idempotent(idempotent.NewMemoryStore()))
	s.pay("k")
	s.pay("k").is(codes.OK, true)
	if types[0] != types[1] {
		t.Errorf("the types are %v", types)
	}
}

func TestAnyCodeButOKFreesTheKey(t *testing.T) {
	for code := codes.Canceled; code <= codes.Unauthenticated+1; code++ {
		s := newService(t).failsWith(func(context.Context) error { return status.Error(code, "no") }).guarded()
		s.pay("k").is(code, false)
		s.pay("k").is(code, false)
		s.wantRuns(2)
	}
}

func TestAPanicFreesTheKey(t *testing.T) {
	s := newService(t).failsWith(func(ctx context.Context) error {
		_ = grpc.SetHeader(ctx, metadata.Pairs("receipt", "r1"))
		panic("boom")
	}).guarded()
	for range 2 {
		if a := s.pay("k").isRefusal(codes.Internal, "INTERNAL_ERROR", false); a.header["receipt"] != nil {
			t.Errorf("the header of the failed call was sent: %v", a.header)
		}
	}
	s.wantRuns(2)
}

func TestAFailureThatIsKeptIsReplayedWithItsDetails(t *testing.T) {
	declined, err := status.New(codes.FailedPrecondition, "declined").WithDetails(&errdetails.ErrorInfo{Reason: "NO_FUNDS"})
	if err != nil {
		t.Fatal(err)
	}
	byTheHandler := newService(t).failsWith(func(ctx context.Context) error {
		web.KeepResponse(ctx)
		return declined.Err()
	}).guarded()
	byItsStatus := newService(t).failsWith(func(context.Context) error { return declined.Err() }).
		guarded(web.WithKeptStatuses(func(status int) bool { return status < 500 }))
	for _, s := range []*service{byTheHandler, byItsStatus} {
		for _, replayed := range []bool{false, true} {
			if a := s.pay("k").is(codes.FailedPrecondition, replayed); !proto.Equal(a.status.Proto(), declined.Proto()) {
				t.Errorf("got %v", a.status.Proto())
			}
		}
		s.wantRuns(1)
	}
}

func TestAnUnknownOutcomeHoldsTheKey(t *testing.T) {
	s := newService(t).failsWith(func(context.Context) error { return fmt.Errorf("charging: %w", idempotent.ErrOutcomeUnknown) }).guarded()
	s.pay("k").is(codes.Unknown, false)
	s.pay("k").isRefusal(codes.FailedPrecondition, "KEY_HELD", false)
	s.wantRuns(1)
}

func TestADuplicateInFlightIsToldToRetry(t *testing.T) {
	s := newService(t)
	s.failsWith(func(context.Context) error {
		a := s.pay("k").isRefusal(codes.Aborted, "KEY_IN_FLIGHT", true)
		if !slices.Equal(a.trailer["grpc-retry-pushback-ms"], []string{"1000"}) {
			t.Errorf("the trailer is %v", a.trailer)
		}
		return nil
	}).guarded().pay("k")
	s.wantRuns(1)
}

func TestAKeyIsNeededAndBelongsToOneRequestOfOneCaller(t *testing.T) {
	s := newService(t).guarded(web.WithMaxRequestBytes(100))
	s.call(new(pb.SimpleRequest)).isRefusal(codes.InvalidArgument, "KEY_MISSING", false)
	s.pay("k", "account", "ann").is(codes.OK, false)
	s.pay("k", "account", "bob").is(codes.OK, false)
	s.call(&pb.SimpleRequest{ResponseSize: 501}, "idempotency-key", "k", "account", "ann").isRefusal(codes.InvalidArgument, "KEY_MISMATCH", false)

	s.pay("k", "authorization", "Bearer one").is(codes.OK, false)
	s.pay("k", "authorization", "Bearer two").isRefusal(codes.InvalidArgument, "KEY_MISMATCH", false)

	ctx := metadata.AppendToOutgoingContext(t.Context(), "idempotency-key", "e")
	s.call(new(pb.SimpleRequest), "idempotency-key", "e").is(codes.OK, false)
	if _, err := pb.NewTestServiceClient(s.conn).EmptyCall(ctx, new(pb.Empty)); status.Code(err) != codes.InvalidArgument {
		t.Errorf("another method with the same key and the same bytes got %v", err)
	}
	large := &pb.SimpleRequest{Payload: &pb.Payload{Body: make([]byte, 101)}}
	s.call(large, "idempotency-key", "l").isRefusal(codes.ResourceExhausted, "BODY_TOO_LARGE", false)
}

func TestTheOrderOfAMapIsNoDifference(t *testing.T) {
	costs := map[string]float64{}
	for i := range 20 {
		costs[fmt.Sprint(i)] = float64(i)
	}
	s := newService(t).guarded()
	for try := range 10 {
		s.call(&pb.SimpleRequest{OrcaPerQueryReport: &pb.TestOrcaReport{RequestCost: costs}}, "idempotency-key", "k").is(codes.OK, try > 0)
	}
}

func TestAReplyThatIsTooLargeKeepsItsKey(t *testing.T) {
	s := newService(t).guarded(web.WithMaxResponseBytes(2))
	s.pay("k").is(codes.OK, false)
	s.pay("k").isRefusal(codes.AlreadyExists, "RESPONSE_NOT_KEPT", false)
	s.wantRuns(1)
}

// lostCommit is a store whose every commit fails.
type lostCommit struct{}

func (lostCommit) Do(ctx context.Context, _ idempotent.Op, effect func(context.Context) ([]byte, error)) (idempotent.Result, error) {
	_, err := effect(ctx)
	return idempotent.Result{}, errors.Join(err, idempotent.ErrUnavailable)
}

func TestNothingOfASuccessIsSentIfItsCommitFails(t *testing.T) {
	s := newService(t)
	s.handle = func(ctx context.Context, _ *pb.SimpleRequest) (*pb.SimpleResponse, error) {
		return new(pb.SimpleResponse), grpc.SendHeader(ctx, metadata.Pairs("receipt", "r1"))
	}
	a := s.serve(s.logger(), grpcmw.Idempotent(lostCommit{})).pay("k").isRefusal(codes.Unavailable, "STORE_UNAVAILABLE", true)
	if a.header["receipt"] != nil || a.trailer["receipt"] != nil {
		t.Errorf("the client got %v and %v", a.header, a.trailer)
	}
}

func TestAHandlerOutlastsItsClientButNotItsTimeLimit(t *testing.T) {
	s := newService(t).failsWith(func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	}).guarded(web.WithHandlerTimeout(10 * time.Millisecond))
	s.pay("k").is(codes.DeadlineExceeded, false)
	if !strings.Contains(s.log.String(), "time limit") {
		t.Errorf("the log is:\n%s", &s.log)
	}
}

func TestWhichMethodsNeedAKey(t *testing.T) {
	s := newService(t).guarded()
	if _, err := grpc_health_v1.NewHealthClient(s.conn).Check(t.Context(), new(grpc_health_v1.HealthCheckRequest)); err != nil {
		t.Errorf("a health check got %v", err)
	}
	s = newService(t).guarded(web.WithIdempotentMethods(unaryCall))
	s.call(new(pb.SimpleRequest)).isRefusal(codes.InvalidArgument, "KEY_MISSING", false)
	if _, err := pb.NewTestServiceClient(s.conn).EmptyCall(t.Context(), new(pb.Empty)); err != nil {
		t.Errorf("a method that is not listed got %v", err)
	}
}

func TestTheKeyAndItsScopeCanComeFromTheCall(t *testing.T) {
	s := newService(t).guarded(
		grpcmw.WithKeyFromFunc(func(_ context.Context, c grpcmw.Call) (string, error) {
			return fmt.Sprint(c.Request.(*pb.SimpleRequest).GetResponseSize()), nil
		}),
		grpcmw.WithKeyScope(func(context.Context, grpcmw.Call) string { return "everyone" }),
	)
	s.pay("one", "account", "ann").is(codes.OK, false)
	s.pay("two", "account", "bob").is(codes.OK, true)
}

func TestAnOptionThatCannotApplyIsRefused(t *testing.T) {
	for name, option := range map[string]web.IdempotentOption{
		"WithKeyScope":        web.WithKeyScope(func(*http.Request) string { return "" }),
		"WithKeyFromField":    web.WithKeyFromField("id"),
		"WithIgnoredFields":   web.WithIgnoredFields("time"),
		"WithProblemRenderer": web.WithProblemRenderer(func(http.ResponseWriter, *http.Request, web.Problem) {}),
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, name) {
					t.Errorf("got %s", got)
				}
			}()
			grpcmw.Idempotent(idempotent.NewMemoryStore(), option)
		})
	}
}

func TestTheClientsKeyLastsAcrossGRPCsOwnRetries(t *testing.T) {
	// The first reply is lost after its commit. Belay's own metadata must not stop the retry.
	var tries atomic.Int64
	loseFirstReply := func(ctx context.Context, message any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		reply, err := handler(ctx, message)
		if tries.Add(1) == 1 {
			return nil, status.Error(codes.Unavailable, "lost")
		}
		return reply, err
	}
	const retries = `{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 3, "initialBackoff": "0.001s",
		"maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE", "ABORTED"]}}]}`
	s := newService(t)
	s.start(grpc.ChainUnaryInterceptor(s.logger(), loseFirstReply, grpcmw.Idempotent(idempotent.NewMemoryStore())),
		grpc.WithDefaultServiceConfig(retries), grpc.WithUnaryInterceptor(grpcmw.ClientKey()))

	s.call(new(pb.SimpleRequest)).is(codes.OK, true)
	s.wantRuns(1)
	s.call(new(pb.SimpleRequest)).is(codes.OK, false)
	s.pay("own").is(codes.OK, false)
	s.pay("own").is(codes.OK, true)
}
