package stacktests

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/belay/belay/contrib/grpcmw"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/nethttpmw"
)

// The service has one unary method. Its request is a Struct, which is a map on the wire, and its
// reply is the ID of a payment.
const (
	serviceName = "shop.Payments"
	payMethod   = "/" + serviceName + "/Pay"
)

// rpcServer is the service on either library.
type rpcServer struct {
	store idempotent.Store
	log   *slog.Logger
	// pay is the handler. An error becomes the code Unavailable.
	pay func(context.Context) (int64, error)
	// afterGuard, unless it is nil, is called when Idempotent has returned, before the reply is sent.
	afterGuard func()
}

var servers = map[string]func(rpcServer, net.Listener) (stop func()){
	"grpcmw":    rpcServer.serveGRPC,
	"nethttpmw": rpcServer.serveConnect,
}

func (s rpcServer) serveGRPC(l net.Listener) (stop func()) {
	pay := func(ctx context.Context, _ any) (any, error) {
		id, err := s.pay(ctx)
		if err != nil {
			return nil, status.Error(codes.Unavailable, err.Error())
		}
		return wrapperspb.Int64(id), errors.Join(
			grpc.SetHeader(ctx, metadata.Pairs("receipt", fmt.Sprint(id))),
			grpc.SetTrailer(ctx, metadata.Pairs("proof", fmt.Sprint(id))),
		)
	}
	after := func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if s.afterGuard != nil {
			defer s.afterGuard()
		}
		return next(ctx, request)
	}
	server := grpc.NewServer(grpc.ChainUnaryInterceptor(grpcmw.Logger(s.log), after, grpcmw.Idempotent(s.store)))
	server.RegisterService(&grpc.ServiceDesc{ServiceName: serviceName, Methods: []grpc.MethodDesc{{
		MethodName: "Pay",
		Handler: func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
			request := new(structpb.Struct)
			if err := decode(request); err != nil {
				return nil, err
			}
			return intercept(ctx, request, &grpc.UnaryServerInfo{FullMethod: payMethod}, pay)
		},
	}}}, nil)
	go server.Serve(l) //nolint:errcheck // It ends with Stop.
	return server.Stop
}

func (s rpcServer) serveConnect(l net.Listener) (stop func()) {
	pay := connect.NewUnaryHandler(payMethod, func(ctx context.Context, _ *connect.Request[structpb.Struct]) (*connect.Response[wrapperspb.Int64Value], error) {
		id, err := s.pay(ctx)
		if err != nil {
			return nil, connect.NewError(connect.CodeUnavailable, err)
		}
		response := connect.NewResponse(wrapperspb.Int64(id))
		response.Header().Set("Receipt", fmt.Sprint(id))
		response.Trailer().Set("Proof", fmt.Sprint(id))
		return response, nil
	})
	guarded := nethttpmw.Idempotent(s.store)(pay)
	return serveHTTP(l, nethttpmw.Logger(s.log)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.afterGuard != nil {
			w = httptest.NewRecorder() // The reply gets no further.
			defer s.afterGuard()
		}
		guarded.ServeHTTP(w, r)
	})))
}

func withoutTLS() *http.Protocols {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	return protocols
}

func serveHTTP(l net.Listener, handler http.Handler) (stop func()) {
	server := &http.Server{Handler: handler, Protocols: withoutTLS(), ReadHeaderTimeout: time.Minute}
	server.Protocols.SetHTTP1(true)
	go server.Serve(l) //nolint:errcheck // It ends with Close.
	return func() { server.Close() }
}

// listen starts a server on a spare port until the test ends, and returns its address.
func listen(t *testing.T, serve func(net.Listener) (stop func())) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(serve(l))
	return l.Addr().String()
}

// doomedServer names the server that the test program is to be, and its database.
const doomedServer = "BELAY_TEST_DOOMED_SERVER"

// startDoomed starts a server in another process, which kills itself between its first commit and
// the reply. It returns the address, and a function that waits for the process to die.
func startDoomed(t *testing.T, server, dsn string) (addr string, wait func() error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0]) //nolint:gosec // It is this test program.
	cmd.Env = append(os.Environ(), doomedServer+"="+server+" "+dsn)
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		_, err = fmt.Fscanln(out, &addr)
	}
	if err != nil {
		t.Fatal(err)
	}
	return addr, cmd.Wait
}

func TestMain(m *testing.M) {
	server, dsn, isDoomed := strings.Cut(os.Getenv(doomedServer), " ")
	if !isDoomed {
		m.Run()
		return
	}
	db, openErr := sql.Open("pgx", dsn)
	l, listenErr := net.Listen("tcp", "127.0.0.1:0")
	self, findErr := os.FindProcess(os.Getpid())
	if err := errors.Join(openErr, listenErr, findErr); err != nil {
		log.Fatal(err)
	}
	die := func() {
		_ = self.Kill()
		select {}
	}
	servers[server](rpcServer{store: sqlstore.New(db, sqlstore.Postgres), pay: book, afterGuard: die}, l)
	fmt.Println(l.Addr())
	time.Sleep(time.Hour)
}
