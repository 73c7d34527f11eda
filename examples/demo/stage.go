package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay/examples/payments/service"
)

const perMinute = 40

// stage is the running service, and what outlives a restart of it.
type stage struct {
	out       io.Writer
	dir       string
	processor service.Sandbox
	log       lines

	service *service.Service
	url     string
	stop    func() error
}

func (s *stage) say(format string, args ...any) { fmt.Fprintf(s.out, format+"\n", args...) }

func (s *stage) ruleFile() string { return filepath.Join(s.dir, "rules.yaml") }

func (s *stage) writeRules(denied string) error {
	const text = "version: 1\ntenants:\n  acme:\n    deny:\n      - id: chargebacks\n        accounts: [%s]\n# end\n"
	return os.WriteFile(s.ruleFile(), fmt.Appendf(nil, text, denied), 0o600)
}

func (s *stage) start(ctx context.Context) error {
	payments, err := service.Open(ctx, service.Config{
		Database: filepath.Join(s.dir, "payments.db"), RuleFile: s.ruleFile(), Callers: service.SampleCallers(),
		Processor: &s.processor, Log: brief(&s.log), PerMinute: perMinute, Redeliveries: 2,
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	server, done := httptest.NewServer(payments), make(chan error, 1)
	go func() { done <- payments.Run(ctx) }()
	s.service, s.url = payments, server.URL
	s.stop = sync.OnceValue(func() error {
		server.Close()
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			return errors.Join(err, payments.Close())
		}
		return payments.Close()
	})
	return nil
}

type request struct{ method, path, query, apiKey, idempotencyKey, form string }

type response struct {
	status int
	header http.Header
	body   string
}

func (s *stage) send(ctx context.Context, r request) (response, error) {
	req, err := http.NewRequestWithContext(ctx, r.method, s.url+r.path+"?"+r.query, strings.NewReader(r.form))
	if err != nil {
		return response{}, err
	}
	req.Header.Set("Authorization", "Bearer "+r.apiKey)
	if r.method == http.MethodPost {
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		req.Header.Set("Idempotency-Key", r.idempotencyKey)
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return response{}, err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	return response{res.StatusCode, res.Header, strings.TrimSpace(string(body))}, err
}

// sendUntil repeats r, as a client would, until it is answered with status.
func (s *stage) sendUntil(ctx context.Context, r request, status int, pause time.Duration) (response, error) {
	for {
		if res, err := s.send(ctx, r); err != nil || res.status == status {
			return res, err
		}
		time.Sleep(pause)
	}
}

// brief writes text, without the fields that would fill the screen.
func brief(w io.Writer) slog.Handler {
	hidden := []string{"time", "level", "route", "bytes", "duration", "client_ip", "request_id", "trace_id", "span_id",
		"tenant", "account", "response_body", "idempotency", "idempotency_key", "idempotency_record", "event"}
	return slog.NewTextHandler(w, &slog.HandlerOptions{ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
		if len(groups) == 0 && slices.Contains(hidden, a.Key) {
			return slog.Attr{}
		}
		return a
	}})
}

// lines keeps a log.
type lines struct {
	mu  sync.Mutex
	all []string
}

func (l *lines) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all = append(l.all, strings.TrimSpace(string(p)))
	return len(p), nil
}

// take waits for a line that has all the parts, and removes it.
func (l *lines) take(ctx context.Context, parts ...string) (string, error) {
	for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		if line, found := l.remove(parts); found {
			return line, nil
		}
	}
	return "", fmt.Errorf("waiting for a log line with %q: %w", parts, ctx.Err())
}

func (l *lines) remove(parts []string) (line string, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, line := range l.all {
		isMissing := func(part string) bool { return !strings.Contains(line, part) }
		if !slices.ContainsFunc(parts, isMissing) {
			l.all = slices.Delete(l.all, i, i+1)
			return line, true
		}
	}
	return "", false
}
