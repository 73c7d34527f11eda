package runner_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/runner"
)

// start runs r, and returns a function that stops it and returns Run's error.
func start(t *testing.T, r *runner.Runner) (stop func() error) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- r.Run(ctx) }()
	return func() error {
		cancel()
		return <-done
	}
}

func probe(r *runner.Runner) (status int, body string) {
	w := httptest.NewRecorder()
	r.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/ready", nil))
	return w.Code, w.Body.String()
}

func TestAFailedTaskIsRestartedWithBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		var starts []time.Duration
		began := time.Now()
		r := runner.New(nil,
			runner.WithLogger(slog.New(slog.NewTextHandler(&log, nil))),
			runner.WithBackoff(idempotent.Backoff{Base: time.Second}),
			runner.WithConsumer("ledger", func(ctx context.Context) error {
				starts = append(starts, time.Since(began))
				switch len(starts) {
				case 1:
					return errors.New("dialing postgres://app:quince7204Lw@db/shop")
				case 2:
					panic("a bug")
				case 3:
					return nil
				}
				<-ctx.Done()
				return ctx.Err()
			}))
		if r.Ready() == nil {
			t.Error("it is ready before it runs")
		}
		stop := start(t, r)

		time.Sleep(8 * time.Second)
		if status, body := probe(r); status != http.StatusServiceUnavailable || !strings.Contains(body, `"ledger"`) {
			t.Errorf("a second after the last restart, the probe got %d %q", status, body)
		}
		time.Sleep(2 * time.Second)
		if status, _ := probe(r); status != http.StatusOK {
			t.Errorf("once the consumer works, the probe got %d", status)
		}
		if err := stop(); err != nil || r.Ready() == nil {
			t.Errorf("Run returned %v, and Ready %v", err, r.Ready())
		}
		if want := []time.Duration{0, time.Second, 3 * time.Second, 7 * time.Second}; !slices.Equal(starts, want) {
			t.Errorf("it started at %v, want %v", starts, want)
		}
		if text := log.String(); strings.Count(text, "background work failed") != 3 || strings.Contains(text, "quince") {
			t.Errorf("the log has:\n%s", text)
		}
	})
}

func TestATaskThatDoesNotStopIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		stop := start(t, runner.New(nil, runner.WithConsumer("deaf", func(context.Context) error {
			<-release
			return nil
		})))
		synctest.Wait()
		began := time.Now()
		if err := stop(); err == nil || !strings.Contains(err.Error(), `"deaf"`) || time.Since(began) != 25*time.Second {
			t.Errorf("after %v, Run returned %v", time.Since(began), err)
		}
	})
}

func listener(t *testing.T) net.Listener {
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func TestRequestsFinishBeforeConsumersStop(t *testing.T) {
	events := make(chan string, 2)
	inHandler, shuttingDown := make(chan struct{}), make(chan struct{})
	var r *runner.Runner
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		close(inHandler)
		<-shuttingDown
		time.Sleep(50 * time.Millisecond) // A consumer that was stopped too early gets in first.
		if r.Ready() == nil {
			t.Error("it is ready while it drains")
		}
		events <- "request"
	})}
	server.RegisterOnShutdown(func() { close(shuttingDown) })
	l := listener(t)
	r = runner.New(nil, runner.WithServer(server, l), runner.WithConsumer("ledger", func(ctx context.Context) error {
		<-ctx.Done()
		events <- "consumer"
		return ctx.Err()
	}))
	stop := start(t, r)

	answered := make(chan error, 1)
	go func() {
		response, err := http.Get("http://" + l.Addr().String())
		if err == nil {
			err = response.Body.Close()
		}
		answered <- err
	}()
	<-inHandler
	if err := errors.Join(stop(), <-answered); err != nil {
		t.Fatal(err)
	}
	if first := <-events; first != "request" {
		t.Errorf("the %s ended first", first)
	}
}

func TestAServerThatCannotListenEndsTheRun(t *testing.T) {
	taken := &http.Server{Addr: listener(t).Addr().String(), ReadHeaderTimeout: time.Minute}
	r := runner.New(nil, runner.WithServer(taken, nil))
	if err := r.Run(t.Context()); err == nil {
		t.Error("Run returned nil")
	}
	if err := r.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "twice") {
		t.Errorf("a second Run returned %v", err)
	}
}

func TestFailuresAreRedactedByTheServicesRedactor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		redactor, err := redact.New(redact.WithKeys("voucher"))
		if err != nil {
			t.Fatal(err)
		}
		var plain bytes.Buffer
		log := slog.New(slog.NewMultiHandler(redactor.Handler(slog.NewTextHandler(io.Discard, nil)), slog.NewTextHandler(&plain, nil)))
		stop := start(t, runner.New(nil, runner.WithLogger(log), runner.WithConsumer("ledger", func(context.Context) error {
			return errors.New("redeeming voucher=quince7204Lw")
		})))
		synctest.Wait()
		if err := stop(); err != nil {
			t.Fatal(err)
		}
		if text := plain.String(); !strings.Contains(text, "redeeming") || strings.Contains(text, "quince") {
			t.Errorf("the log has:\n%s", text)
		}
	})
}
