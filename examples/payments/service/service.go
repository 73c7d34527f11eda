// Package service is the payments example: an API in the style of Stripe's, whose
// events reach a ledger through the outbox. This file puts Belay's parts together.
package service

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	belayotel "github.com/belay/belay/contrib/otel"
	"github.com/belay/belay/contrib/redisstore"
	"github.com/belay/belay/contrib/rulefile"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/runner"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/nethttpmw"
	"github.com/belay/belay/slogredact"
)

// Config is what the service needs.
type Config struct {
	// Database is a SQLite file, or a postgres:// URL.
	Database string
	RuleFile string
	// Callers holds who each API key belongs to.
	Callers   map[string]web.Caller
	Processor Processor
	// Log receives records once they are redacted.
	Log slog.Handler

	// Addr, unless it is empty, is where [Service.Run] serves the API.
	Addr string
	// Redis, unless it is nil, shares the counters and answers replays.
	Redis       redis.UniversalClient
	RedisPrefix string
	// Spans, unless it is nil, receives spans once they are redacted.
	Spans sdktrace.SpanExporter
	// PerMinute is how many requests an account can make. Zero means 600.
	PerMinute int64
	// ProcessorTimeout limits each call of the processor. Zero means 10 seconds.
	ProcessorTimeout time.Duration
	// Redeliveries is how many more times the ledger is given each event, as a
	// broker might do.
	Redeliveries int
}

// Service serves the API, /metrics and /ready. Its background work needs [Service.Run].
type Service struct {
	http.Handler
	config   Config
	log      *slog.Logger
	db       *sql.DB // joined: inside an effect, its statements commit with the key
	runner   *runner.Runner
	store    *sqlstore.Store
	outbox   *sqlstore.Outbox
	letters  *sqlstore.DeadLetters
	consumer *idempotent.Consumer
	closers  []func() error
}

// name scopes the service's idempotency keys.
const name = "payments"

// Open creates the tables and reads the rules.
func Open(ctx context.Context, config Config) (*Service, error) {
	s := &Service{config: config}
	if err := s.open(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Service) open(ctx context.Context) error {
	db, dialect, err := openDatabase(s.config.Database)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, db.Close)
	if err := migrate(ctx, db, dialect); err != nil {
		return err
	}
	sdk, err := newSDK()
	if err != nil {
		return err
	}
	s.closers = append(s.closers, sdk.close)

	tel, err := belayotel.New(belayotel.WithMeterProvider(sdk.meters), belayotel.WithTracerProvider(sdk.tracers))
	if err != nil {
		return err
	}
	redactor, err := redact.New(tel.Redact())
	if err != nil {
		return err
	}
	s.log = slog.New(slogredact.NewHandler(s.config.Log, redactor))
	if s.config.Spans != nil {
		sdk.tracers.RegisterSpanProcessor(sdktrace.NewBatchSpanProcessor(belayotel.NewSpanExporter(s.config.Spans, redactor)))
	}

	ruleFile, err := rulefile.Watch(s.config.RuleFile, rulefile.WithLogger(s.log))
	if err != nil {
		return err
	}
	s.closers = append(s.closers, ruleFile.Close)
	engine := rules.NewEngine(ruleFile, rules.WithLogger(s.log), tel.Rules())

	// A held key is reconciled after its lease, by when a late charge should have arrived.
	s.store = sqlstore.New(db, dialect, sqlstore.WithLease(3*s.processorTimeout()))
	s.db = sqlstore.Join(s.store)
	s.closers = append(s.closers, s.db.Close)
	tiers := []idempotent.TieredOption{idempotent.WithLocalCache(4 << 20)}
	counters := []ratelimit.Option{ratelimit.WithLogger(s.log), tel.RateLimit()}
	if client := s.config.Redis; client != nil {
		prefix := redisstore.WithPrefix(cmp.Or(s.config.RedisPrefix, name+":"))
		tiers = append(tiers, idempotent.WithFront(tel.Store("redis", redisstore.New(client, prefix))))
		counters = append(counters, ratelimit.WithStore(redisstore.NewCounters(client, prefix), ratelimit.FailLocal))
	}
	keys := tel.Store("requests", idempotent.NewTiered(tel.Store("sql", s.store), tiers...))
	limiter, err := ratelimit.New("api", ratelimit.Window(cmp.Or(s.config.PerMinute, 600), time.Minute), counters...)
	if err != nil {
		return err
	}

	s.outbox = sqlstore.NewOutbox(s.store, sqlstore.WithRelayLogger(s.log), tel.Outbox())
	s.letters = sqlstore.NewDeadLetters(s.store, redactor)
	s.consumer = idempotent.NewConsumer(tel.Store("messages", s.store), idempotent.MessageID, s.post,
		idempotent.WithName("ledger"), idempotent.WithDeadLetter(s.letters.Add),
		idempotent.WithLogger(s.log), idempotent.WithMessageHook(s.logStep), tel.Consumer())

	s.runner = s.newRunner()

	guards := []func(http.Handler) http.Handler{
		s.authenticate,
		nethttpmw.RateLimit(limiter),
		nethttpmw.Rules(engine, web.WithBankCard(cardOf)),
		nethttpmw.Idempotent(keys, web.WithService(name)),
	}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/charges", chain(s.charge, guards))
	mux.Handle("GET /v1/charges/{id}", chain(s.show, guards))
	mux.Handle("POST /v1/charges/{id}/capture", chain(s.moveTo(Captured), guards))
	mux.Handle("POST /v1/charges/{id}/refund", chain(s.moveTo(Refunded), guards))
	mux.Handle("GET /metrics", sdk.metrics)
	mux.Handle("GET /ready", s.runner)
	logged := nethttpmw.Logger(s.log, belayotel.WithTraceID(), web.WithRequestHeaders("Authorization"), web.WithBodies(1024),
		web.WithSkip(func(r *http.Request) bool { return r.URL.Path == "/metrics" || r.URL.Path == "/ready" }))(mux)
	s.Handler = otelhttp.NewHandler(logged, name, otelhttp.WithTracerProvider(sdk.tracers), otelhttp.WithPropagators(propagation.TraceContext{}))
	return nil
}

// chain puts h behind the middleware, of which the first is the outermost.
func chain(h http.HandlerFunc, middleware []func(http.Handler) http.Handler) http.Handler {
	var handler http.Handler = h
	for _, m := range slices.Backward(middleware) {
		handler = m(handler)
	}
	return handler
}

// Close releases all that Open took. Call it after Run has returned.
func (s *Service) Close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
