package grpcmw_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/belay/belay/contrib/grpcmw"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
)

func TestTheAccessRecord(t *testing.T) {
	s := newService(t)
	s.serve(s.logger(grpcmw.WithAttrs(func(_ context.Context, c grpcmw.Call) []slog.Attr {
		return []slog.Attr{slog.String("called", c.FullMethod)}
	})), authenticate)
	a := s.pay("k", "account", "ann", "x-request-id", "id-1")
	s.wantRecord(map[string]string{
		"level": "INFO", "route": unaryCall, "path": unaryCall, "status": "200", "bytes": "3",
		"client_ip": "127.0.0.1", "account": "ann", "request_id": "id-1", "called": unaryCall,
	})
	if got := a.header["x-request-id"]; len(got) != 1 || got[0] != "id-1" {
		t.Errorf("the header is %v", a.header)
	}

	s.failsWith(func(context.Context) error { return status.Error(codes.NotFound, "no such order") })
	a = s.pay("k").is(codes.NotFound, false)
	s.wantRecord(map[string]string{"level": "WARN", "status": "404", "rpc_code": "not_found"})
	if len(a.trailer["x-request-id"]) != 1 {
		t.Errorf("the trailer is %v", a.trailer)
	}
}

func TestASkippedCallIsNotLogged(t *testing.T) {
	s := newService(t)
	s.serve(s.logger(grpcmw.WithSkip(func(_ context.Context, c grpcmw.Call) bool { return c.FullMethod == unaryCall }))).pay("k")
	if got := s.log.String(); got != "" {
		t.Errorf("the log is:\n%s", got)
	}
}

func TestTheCallsCredentialsAreMaskedUnderAnyKey(t *testing.T) {
	const bearer, apiKey = "quince7204Lw", "medlar9911Zp"
	s := newService(t).failsWith(func(ctx context.Context) error {
		web.Log(ctx).Info("checking "+bearer, "note", apiKey)
		return status.Error(codes.Unauthenticated, bearer+" is not known")
	})
	s.serve(s.logger(web.WithRequestHeaders(), web.WithBodies(1000)))
	s.call(&pb.SimpleRequest{ResponseStatus: &pb.EchoStatus{Message: apiKey}}, "authorization", "Bearer "+bearer, "x-api-key", apiKey)
	if log := s.log.String(); strings.Contains(log, bearer) || strings.Contains(log, apiKey) || !strings.Contains(log, "response_status") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestRules(t *testing.T) {
	engine := rules.NewEngine(rules.Static{"acme": {Deny: []rules.Rule{
		{ID: "fraud", Accounts: []string{"eve"}},
		{ID: "botnet", IPs: []string{"203.0.113.0/24"}},
		{ID: "sanctions", Locations: []string{"KP"}},
		{ID: "stolen", BankCards: []string{"4000000000000001"}},
	}}})
	fromMetadata := func(ctx context.Context, key string) (string, error) {
		return strings.Join(metadata.ValueFromIncomingContext(ctx, key), ""), nil
	}
	s := newService(t)
	s.serve(s.logger(web.WithTrustedProxies(netip.MustParsePrefix("127.0.0.0/8"))), authenticate, grpcmw.Rules(engine,
		grpcmw.WithLocation(func(ctx context.Context, _ grpcmw.Call, _ netip.Addr) (string, error) {
			return fromMetadata(ctx, "country")
		}),
		grpcmw.WithBankCard(func(ctx context.Context, _ grpcmw.Call) (string, error) { return fromMetadata(ctx, "card") }),
	))
	s.pay("k", "account", "ann").is(codes.OK, false)
	s.pay("k").isRefusal(codes.PermissionDenied, "DENIED", false)
	for rule, pairs := range map[string][]string{
		"fraud":     {"account", "eve"},
		"botnet":    {"account", "ann", "x-forwarded-for", "203.0.113.9"},
		"sanctions": {"account", "ann", "country", "KP"},
		"stolen":    {"account", "ann", "card", "4000000000000001"},
	} {
		s.pay("k", pairs...).isRefusal(codes.PermissionDenied, "DENIED", false)
		s.wantRecord(map[string]string{"status": "403", "rule_id": rule})
	}
	s.wantRuns(1)
}

func newLimiter(t *testing.T, name string, perHour int64) *ratelimit.Limiter {
	t.Helper()
	limiter, err := ratelimit.New(name, ratelimit.Window(perHour, time.Hour))
	if err != nil {
		t.Fatal(err)
	}
	return limiter
}

func TestARetryGetsItsReplayPastTheLimit(t *testing.T) {
	s := newService(t)
	s.serve(s.logger(), authenticate,
		grpcmw.RateLimit(newLimiter(t, "calls", 1000), grpcmw.WithLimitPerKey(func(_ context.Context, c grpcmw.Call) (string, error) { return c.FullMethod, nil })),
		grpcmw.RateLimit(newLimiter(t, "money", 100), grpcmw.WithCost(func(context.Context, grpcmw.Call) (int64, error) { return 60, nil })),
		grpcmw.Idempotent(idempotent.NewMemoryStore()))
	if a := s.pay("one", "account", "ann").is(codes.OK, false); strings.Join(a.header["ratelimit-remaining"], ",") != "40" {
		t.Errorf("the header is %v", a.header)
	}
	s.pay("one", "account", "ann").is(codes.OK, true)
	s.pay("two", "account", "ann").isRefusal(codes.ResourceExhausted, "RATE_LIMITED", true)
	s.call(new(pb.SimpleRequest), "account", "ann").isRefusal(codes.ResourceExhausted, "RATE_LIMITED", true)
	s.wantRuns(1)
}

func TestStreamsAreLoggedCheckedAndCounted(t *testing.T) {
	engine := rules.NewEngine(rules.Static{"acme": {Deny: []rules.Rule{{IPs: []string{"203.0.113.9"}}}}})
	s := newService(t)
	s.start(grpc.ChainStreamInterceptor(
		grpcmw.StreamLogger(s.log.logger(), web.WithProxyHops(1)),
		grpcmw.StreamRateLimit(newLimiter(t, "streams", 1)),
		grpcmw.StreamRules(engine, web.WithDefaultTenant("acme")),
	))
	open := func(client string) (id string, code codes.Code) {
		ctx := metadata.AppendToOutgoingContext(t.Context(), "x-forwarded-for", client)
		stream, err := pb.NewTestServiceClient(s.conn).StreamingOutputCall(ctx, new(pb.StreamingOutputCallRequest))
		for err == nil {
			var message *pb.StreamingOutputCallResponse
			message, err = stream.Recv()
			id += string(message.GetPayload().GetBody())
		}
		if errors.Is(err, io.EOF) {
			return id, codes.OK
		}
		return id, status.Code(err)
	}

	id, code := open("198.51.100.1")
	s.wantRecord(map[string]string{"status": "200", "request_id": id, "client_ip": "198.51.100.1"})
	_, limited := open("198.51.100.1")
	_, denied := open("203.0.113.9")
	if code != codes.OK || limited != codes.ResourceExhausted || denied != codes.PermissionDenied {
		t.Errorf("the streams ended with %v, %v and %v", code, limited, denied)
	}
	s.wantRuns(1)
}
