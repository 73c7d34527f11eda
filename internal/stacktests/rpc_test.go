package stacktests

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/nethttpmw"
)

func want(t *testing.T, got, want answer) {
	t.Helper()
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestTwentyDuplicatesAtOnceHaveOneEffect(t *testing.T) {
	eachRPCStack(t, func(t *testing.T, stack rpcStack) {
		l := newLedger(t)
		othersAnswered := make(chan struct{})
		pay := stack.start(t, rpcServer{store: l.store, pay: func(ctx context.Context) (int64, error) {
			<-othersAnswered
			return book(ctx)
		}})
		answers := make(chan answer)
		for range 20 {
			go func() { answers <- pay("k") }()
		}
		for range 19 {
			want(t, <-answers, answer{code: codes.Aborted, reason: "KEY_IN_FLIGHT", retry: true})
		}
		close(othersAnswered)
		want(t, <-answers, answer{payment: "1 [1] [1]"})
		want(t, pay("k"), answer{payment: "1 [1] [1]", replayed: true})
		want(t, pay(""), answer{code: codes.InvalidArgument, reason: "KEY_MISSING"})
		l.wantRows(1)
	})
}

func TestAFailedCallRollsBackAndRunsAgain(t *testing.T) {
	eachRPCStack(t, func(t *testing.T, stack rpcStack) {
		l, log := newLedger(t), new(logText)
		pay := stack.start(t, rpcServer{store: l.store, log: log.logger(), pay: func(ctx context.Context) (int64, error) {
			id, err := book(ctx)
			if id == 1 {
				return 0, errors.New("the processor is down")
			}
			return id, err
		}})
		want(t, pay("k"), answer{code: codes.Unavailable})
		l.wantRows(0)
		log.waitFor(t, "status=503")
		want(t, pay("k"), answer{payment: "2 [2] [2]"})
		l.wantRows(1)
	})
}

func TestAKillBetweenCommitAndReplyEndsInAReplay(t *testing.T) {
	eachRPCStack(t, func(t *testing.T, stack rpcStack) {
		l := newLedger(t)
		addr, wait := startDoomed(t, stack.server, l.dsn)
		if got := stack.dial(t, addr)("k"); got.code == codes.OK {
			t.Fatalf("the server lived to answer %+v", got)
		}
		if err := wait(); err == nil {
			t.Fatal("the server was not killed")
		}
		l.wantRows(1)
		want(t, stack.start(t, rpcServer{store: l.store, pay: book})("k"), answer{payment: "1 [1] [1]", replayed: true})
		l.wantRows(1)
	})
}

// failAtCommit writes a row that the database refuses only at the commit.
func failAtCommit(ctx context.Context) error {
	tx, err := sqlstore.Tx(ctx)
	if err == nil {
		_, err = tx.ExecContext(ctx, "CREATE TABLE twice (n int UNIQUE DEFERRABLE INITIALLY DEFERRED); INSERT INTO twice VALUES (1), (1)")
	}
	return err
}

func TestAClientSeesNoSuccessBeforeItsCommit(t *testing.T) {
	eachRPCStack(t, func(t *testing.T, stack rpcStack) {
		l := newLedger(t)
		pay := stack.start(t, rpcServer{store: l.store, pay: func(ctx context.Context) (int64, error) {
			id, err := book(ctx)
			return id, errors.Join(err, failAtCommit(ctx))
		}})
		want(t, pay("k"), answer{code: codes.Internal, reason: "INTERNAL_ERROR"})
		l.wantRows(0)
	})
}

func TestAHeldKeyAndAPanicAreRefusalsToo(t *testing.T) {
	eachRPCStack(t, func(t *testing.T, stack rpcStack) {
		pay := stack.start(t, rpcServer{store: idempotent.NewMemoryStore(), pay: func(ctx context.Context) (int64, error) {
			web.HoldKey(ctx)
			panic("boom")
		}})
		want(t, pay("k"), answer{code: codes.Internal, reason: "INTERNAL_ERROR"})
		want(t, pay("k"), answer{code: codes.FailedPrecondition, reason: "KEY_HELD"})
	})
}

type number = wrapperspb.Int64Value

var connectProtocols = map[string][]connect.ClientOption{"Connect": nil, "gRPC": {connect.WithGRPC()}, "gRPC-Web": {connect.WithGRPCWeb()}}

// streamer starts a method that books a payment, sends two messages, and returns what end does.
// The function that it returns makes a call, and counts the messages.
func streamer(t *testing.T, middleware func(http.Handler) http.Handler, end func(context.Context) error, opts []connect.ClientOption) func(key string) (int, answer) {
	handler := connect.NewServerStreamHandler(payMethod, func(ctx context.Context, _ *connect.Request[number], stream *connect.ServerStream[number]) error {
		return errors.Join(stream.Send(wrapperspb.Int64(1)), stream.Send(wrapperspb.Int64(2)), end(ctx))
	})
	addr := listen(t, func(l net.Listener) func() { return serveHTTP(l, middleware(handler)) })
	client := connect.NewClient[number, number](httpClient(t, withoutTLS()), "http://"+addr+payMethod, opts...)
	return func(key string) (messages int, a answer) {
		request := connect.NewRequest(new(number))
		request.Header().Set("Idempotency-Key", key)
		stream, err := client.CallServerStream(t.Context(), request)
		if err != nil {
			return 0, failureOf(err)
		}
		defer stream.Close()
		for stream.Receive() {
			messages++
		}
		if stream.Err() != nil {
			return messages, failureOf(stream.Err())
		}
		return messages, answer{replayed: stream.ResponseHeader().Get("Idempotent-Replayed") != ""}
	}
}

func TestAConnectStreamEndsOnlyAfterItsCommit(t *testing.T) {
	for name, opts := range connectProtocols {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLedger(t)
			call := streamer(t, nethttpmw.Idempotent(l.store), func(ctx context.Context) error {
				_, err := book(ctx)
				switch web.IdempotencyKey(ctx) {
				case "fails":
					return connect.NewError(connect.CodeUnavailable, errors.New("down"))
				case "fails-at-commit":
					return failAtCommit(ctx)
				}
				return err
			}, opts)
			for _, c := range []struct {
				key      string
				messages int
				want     answer
			}{
				{"succeeds", 2, answer{}},
				{"succeeds", 2, answer{replayed: true}},
				{"fails", 2, answer{code: codes.Unavailable}},
				{"fails", 0, answer{code: codes.FailedPrecondition, reason: "KEY_HELD"}}, // Its client has seen a part of it.
			} {
				if messages, got := call(c.key); messages != c.messages || got != c.want {
					t.Errorf("%s: got %d messages and %+v", c.key, messages, got)
				}
			}
			if _, got := call("fails-at-commit"); got.code == codes.OK {
				t.Error("a stream whose commit failed ended well")
			}
			l.wantRows(1)
		})
	}
}

func TestALimitSeesAConnectCallsFailure(t *testing.T) {
	for name, opts := range connectProtocols {
		limiter, err := ratelimit.New("calls", ratelimit.Window(1, time.Hour))
		if err != nil {
			t.Fatal(err)
		}
		var runs atomic.Int64
		call := streamer(t, nethttpmw.RateLimit(limiter, web.WithRefundOnFailure()), func(context.Context) error {
			if runs.Add(1) == 1 {
				return connect.NewError(connect.CodeUnavailable, errors.New("down"))
			}
			return nil
		}, opts)
		var got []answer
		for range 3 {
			_, a := call("")
			got = append(got, a)
		}
		want := []answer{{code: codes.Unavailable}, {}, {code: codes.ResourceExhausted, reason: "RATE_LIMITED", retry: true}}
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
