package record

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"

	"github.com/rs/zerolog"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Entry is one record of the mix: a message, two flat fields, and this one.
type Entry struct {
	Name, Key string
	Value     any
}

type (
	address struct {
		City    string `json:"city"`
		Country string `json:"country"`
	}
	item struct {
		SKU      string `json:"sku"`
		Quantity int    `json:"quantity"`
	}
	order struct {
		ID       string  `json:"id"`
		Amount   int64   `json:"amount"`
		Currency string  `json:"currency"`
		ShipTo   address `json:"ship_to"`
		Items    []item  `json:"items"`
	}
	login struct {
		User     string `json:"user"`
		Password string `json:"password"`
		Remember bool   `json:"remember"`
	}
)

const stack = `goroutine 42 [running]:
runtime/debug.Stack()
	/usr/local/go/src/runtime/debug/stack.go:26 +0x5e
example.com/shop/orders.(*Service).Place(0xc0001a2000, {0x9b3e28, 0xc000204180}, 0xc00021c0e0)
	/src/shop/orders/service.go:118 +0x1a5
example.com/shop/api.(*Server).placeOrder(0xc0000b4120, {0x9b2f10, 0xc000230000}, 0xc000222140)
	/src/shop/api/orders.go:57 +0x2c4
net/http.HandlerFunc.ServeHTTP(0xc00009e3c0, {0x9b2f10, 0xc000230000}, 0xc000222140)
	/usr/local/go/src/net/http/server.go:2294 +0x29
`

// Mix has one entry for each ordinary kind of field. Only the last holds a secret.
var Mix = []Entry{
	{"short text", "region", "eu-west-1"},
	{"nested struct", "order", order{"ord_8412", 12950, "EUR", address{"Lisbon", "PT"}, []item{{"BK-1044", 2}, {"PN-0007", 1}}}},
	{"map", "labels", map[string]any{"plan": "team", "seats": 12, "trial": false, "region": "eu-west-1", "source": "web"}},
	{"wrapped error", "error", fmt.Errorf("loading prices: %w", &url.Error{
		Op: "Get", URL: "https://prices.example.com/v2/quotes?sku=BK-1044&note=two%20items", Err: errors.New("connection reset by peer"),
	})},
	{"JSON body", "body", `{"customer":{"id":"cus_2291","name":"Ada Byron"},"items":[{"sku":"BK-1044","quantity":2}],"currency":"EUR","note":"leave at the door"}`},
	{"SQL query", "query", `SELECT o."id", o."amount" FROM "orders" o WHERE o."customer_id" = $1 AND o."note" LIKE '%gift%' ORDER BY o."created_at" DESC LIMIT 20`},
	{"stack trace", "stack", stack},
	{"Chinese text", "note", "订单已提交，仓库将在两个工作日内发货。如需修改收货地址，请联系客服。"},
	{"struct with a secret", "login", login{"ada", "quince7204Lw", true}},
}

const mixMessage = "order placed"

// Slog returns a function that logs the entry through h, with ctx.
func (e Entry) Slog(ctx context.Context, h slog.Handler) func() {
	log := slog.New(h)
	return func() {
		log.LogAttrs(ctx, slog.LevelInfo, mixMessage, slog.String("user", User), slog.Int("status", Status), slog.Any(e.Key, e.Value))
	}
}

// Zap returns a function that logs the entry through core.
func (e Entry) Zap(core zapcore.Core) func() {
	log := zap.New(core)
	return func() {
		log.Info(mixMessage, zap.String("user", User), zap.Int("status", Status), zap.Any(e.Key, e.Value))
	}
}

// Zerolog returns a function that logs the entry to w.
func (e Entry) Zerolog(w io.Writer) func() {
	log := zerolog.New(w).With().Timestamp().Logger()
	return func() {
		event := log.Info().Str("user", User).Int("status", Status)
		switch value := e.Value.(type) {
		case string:
			event.Str(e.Key, value)
		case error:
			event.AnErr(e.Key, value)
		default:
			event.Interface(e.Key, value)
		}
		event.Msg(mixMessage)
	}
}
