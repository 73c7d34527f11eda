package recipetests

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/sirupsen/logrus"
	"go.opentelemetry.io/contrib/bridges/otelslog"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/internal/testenv"
	"github.com/belay/belay/slogredact"
)

const password = "quince7204Lw"

// wantMasked checks that the log lacks the password, and has that many masks and the rest of its text.
func wantMasked(t *testing.T, out *strings.Builder, masks int, kept string) {
	t.Helper()
	if got := out.String(); strings.Contains(got, password) || strings.Count(got, "[REDACTED]") < masks || !strings.Contains(got, kept) {
		t.Errorf("the log is:\n%s", got)
	}
}

func TestGORM(t *testing.T) {
	out := new(strings.Builder)
	dialector := postgres.New(postgres.Config{Conn: testenv.Postgres(t).Open(t)})
	gormLog := logger.New(log.New(redact.NewWriter(out, nil), "", log.LstdFlags), logger.Config{LogLevel: logger.Warn})
	db, err := gorm.Open(dialector, &gorm.Config{Logger: gormLog})
	if err != nil {
		t.Fatal(err)
	}
	type user struct{ Name, Password string }
	db.Create(&user{"ada", password}) // It fails, since there is no table.
	wantMasked(t, out, 1, "'ada'")
}

func TestGin(t *testing.T) {
	out := new(strings.Builder)
	gin.DefaultWriter = redact.NewWriter(out, nil)
	gin.DefaultErrorWriter = redact.NewWriter(out, nil)
	router := gin.Default()
	router.GET("/", func(*gin.Context) { panic("dial postgres://app:" + password + "@db/main") })
	router.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/?page=2&token="+password, nil))
	wantMasked(t, out, 2, "page=2")
}

func TestLogrus(t *testing.T) {
	out := new(strings.Builder)
	entries := logrus.New()
	entries.SetOutput(redact.NewWriter(out, nil))
	for _, formatter := range []logrus.Formatter{new(logrus.TextFormatter), new(logrus.JSONFormatter)} {
		entries.SetFormatter(formatter)
		entries.WithFields(logrus.Fields{"user": "ada", "password": password}).Info("signing in")
	}
	wantMasked(t, out, 2, "ada")
}

// textExporter prints the body and the attributes of each record.
type textExporter struct {
	sdklog.Exporter
	out *strings.Builder
}

func (e textExporter) Export(_ context.Context, records []sdklog.Record) error {
	for _, r := range records {
		fmt.Fprintln(e.out, r.Body().AsString())
		for attr := range r.WalkAttributes {
			fmt.Fprintln(e.out, attr.Key, attr.Value.AsString())
		}
	}
	return nil
}

func TestTheOpenTelemetryBridge(t *testing.T) {
	out := new(strings.Builder)
	provider := sdklog.NewLoggerProvider(sdklog.WithProcessor(sdklog.NewSimpleProcessor(textExporter{out: out})))
	bridge := otelslog.NewHandler("shop", otelslog.WithLoggerProvider(provider))
	logs := slog.New(slogredact.NewHandler(bridge, nil))
	logs.Info("dial postgres://app:"+password+"@db/main", "user", "ada", "password", password)
	wantMasked(t, out, 2, "user ada")
}

func TestMovingFromMasq(t *testing.T) {
	out := new(strings.Builder)
	defer redact.SetDefault(redact.Default())
	redactor, err := redact.New(
		redact.WithKeys("voucher", "tax_id"),     // from masq.WithFieldName, or your ReplaceAttr's list
		redact.WithTag("masq", "secret"),         // from masq.WithTag("secret")
		redact.WithPattern("staff", `EMP-\d{6}`), // from masq.WithRegex
	)
	if err != nil {
		log.Panic(err)
	}
	redact.SetDefault(redactor)
	logs := slog.New(slogredact.NewJSONHandler(out, &slog.HandlerOptions{Level: slog.LevelDebug}, nil))
	type member struct {
		Name string
		Hint string `masq:"secret"`
	}
	logs.Debug("EMP-123456 joins", "member", member{"ada", password}, "voucher", password)
	wantMasked(t, out, 3, `"Name":"ada"`)
}
