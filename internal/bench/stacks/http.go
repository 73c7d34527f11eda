package main

import (
	"bytes"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/go-chi/chi/v5"
	"github.com/gofiber/fiber/v3"
	"github.com/labstack/echo/v5"
	"github.com/valyala/fasthttp"

	"github.com/belay/belay/contrib/echo5mw"
	"github.com/belay/belay/contrib/fibermw"
	"github.com/belay/belay/internal/bench"
	"github.com/belay/belay/nethttpmw"
)

const target = "/orders/58213/pay?expand=customer"

func checkStatus(status int) {
	if status != http.StatusCreated {
		log.Panicf("the status is %d", status)
	}
}

func sender(server http.Handler) func(key string) {
	w, body := &bench.Sink{Headers: make(http.Header)}, bytes.NewReader(nil)
	template := httptest.NewRequest(http.MethodPost, target, body)
	template.ContentLength = int64(len(payment))
	for name, value := range headers {
		template.Header.Set(name, value)
	}
	keys := []string{""}
	template.Header["Idempotency-Key"] = keys
	return func(key string) {
		keys[0] = key
		clear(w.Headers)
		body.Reset(payment)
		r := *template
		server.ServeHTTP(w, &r)
		checkStatus(w.Status)
	}
}

var onEcho = stack[echo.MiddlewareFunc]{
	logger:     echo5mw.Logger,
	rateLimit:  echo5mw.RateLimit,
	rules:      echo5mw.Rules,
	idempotent: echo5mw.Idempotent,
	authenticate: func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) error {
			echo5mw.SetCaller(c, caller)
			return next(c)
		}
	},
	serve: func(chain ...echo.MiddlewareFunc) func(string) {
		e := echo.New()
		e.POST("/orders/:id/pay", func(c *echo.Context) error { return c.JSONBlob(http.StatusCreated, receipt) }, chain...)
		return sender(e)
	},
}

var onChi = stack[func(http.Handler) http.Handler]{
	logger:     nethttpmw.Logger,
	rateLimit:  nethttpmw.RateLimit,
	rules:      nethttpmw.Rules,
	idempotent: nethttpmw.Idempotent,
	authenticate: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(w, nethttpmw.SetCaller(r, caller)) })
	},
	serve: func(chain ...func(http.Handler) http.Handler) func(string) {
		router := chi.NewRouter()
		router.With(chain...).Post("/orders/{id}/pay", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusCreated)
			bench.Must(w.Write(receipt))
		})
		return sender(router)
	},
}

var onFiber = stack[fiber.Handler]{
	logger:     fibermw.Logger,
	rateLimit:  fibermw.RateLimit,
	rules:      fibermw.Rules,
	idempotent: fibermw.Idempotent,
	authenticate: func(c fiber.Ctx) error {
		fibermw.SetCaller(c, caller)
		return c.Next()
	},
	serve: func(chain ...fiber.Handler) func(string) {
		app := fiber.New()
		for _, middleware := range chain {
			app.Use(middleware)
		}
		app.Post("/orders/:id/pay", func(c fiber.Ctx) error {
			c.Set("Content-Type", "application/json")
			return c.Status(http.StatusCreated).Send(receipt)
		})
		var call fasthttp.RequestCtx
		call.Request.Header.SetMethod(http.MethodPost)
		call.Request.SetRequestURI(target)
		call.Request.SetBody(payment)
		for name, value := range headers {
			call.Request.Header.Set(name, value)
		}
		handle := app.Handler()
		return func(key string) {
			call.Request.Header.Set("Idempotency-Key", key)
			call.Response.Reset()
			call.ResetUserValues()
			handle(&call)
			checkStatus(call.Response.StatusCode())
		}
	},
}
