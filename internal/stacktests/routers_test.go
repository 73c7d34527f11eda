package stacktests

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"
	"github.com/gorilla/mux"

	"github.com/belay/belay/core/web"
	"github.com/belay/belay/core/web/webtest"
	"github.com/belay/belay/nethttpmw"
)

type middleware = func(http.Handler) http.Handler

// chiRouter is the manual's recipe for chi.
func chiRouter(log *slog.Logger) *chi.Mux {
	router := chi.NewRouter()
	router.Use(nethttpmw.Logger(log, web.WithRoute(func(r *http.Request) string {
		return router.Find(chi.NewRouteContext(), r.Method, r.URL.Path)
	})))
	return router
}

// gorillaHandler is the manual's recipe for gorilla/mux.
func gorillaHandler(log *slog.Logger, router *mux.Router) http.Handler {
	route := web.WithRoute(func(r *http.Request) string {
		var match mux.RouteMatch
		if !router.Match(r, &match) || match.Route == nil {
			return ""
		}
		template, _ := match.Route.GetPathTemplate() // A route with no path has none.
		return template
	})
	handler := nethttpmw.Logger(log, route)(router)
	return handler
}

// copying passes on a copy of the request, as most middleware does, or refuses it.
func copying(next http.Handler) http.Handler {
	type key struct{}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("refuse") {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), key{}, true)))
	})
}

func TestTheRecipesLogTheRouteAndMaskItsSecrets(t *testing.T) {
	ok := func(http.ResponseWriter, *http.Request) {}
	for name, build := range map[string]func(*slog.Logger) http.Handler{
		"chi": func(log *slog.Logger) http.Handler {
			router := chiRouter(log)
			router.Use(copying)
			router.Route("/users/{id:[0-9]+}", func(users chi.Router) { users.Get("/reset/{token}", ok) })
			return router
		},
		"gorilla": func(log *slog.Logger) http.Handler {
			router := mux.NewRouter()
			router.Use(copying)
			router.PathPrefix("/users/{id:[0-9]+}").Subrouter().HandleFunc("/reset/{token}", ok)
			return gorillaHandler(log, router)
		},
	} {
		for _, target := range []string{"/users/7/reset/quince", "/users/7/reset/quince?refuse"} {
			log := new(logText)
			build(log.logger()).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, target, nil))
			if got := log.String(); !strings.Contains(got, "route=/users/{id:[0-9]+}/reset/{token} path=/users/7/reset/[REDACTED] ") {
				t.Errorf("%s logged %s", name, got)
			}
		}
	}
}

func TestATokenIsMaskedOnChiEvenWithoutTheRecipe(t *testing.T) {
	log, router := new(logText), chi.NewRouter()
	router.Use(nethttpmw.Logger(log.logger()), copying)
	router.Get("/reset/{token}", func(http.ResponseWriter, *http.Request) {})
	router.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/reset/quince7204Lw", nil))
	if got := log.String(); !strings.Contains(got, "path=/reset/[REDACTED]") {
		t.Errorf("the log is %s", got)
	}
}

func TestChiConforms(t *testing.T) {
	webtest.Run(t, webtest.Adapter[middleware]{
		Logger:     nethttpmw.Logger,
		RateLimit:  nethttpmw.RateLimit,
		Rules:      nethttpmw.Rules,
		Idempotent: nethttpmw.Idempotent,
		Authenticate: func(identify func(http.Header) (web.Caller, bool)) middleware {
			return func(next http.Handler) http.Handler {
				return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if who, ok := identify(r.Header); ok {
						r = nethttpmw.SetCaller(r, who)
					}
					next.ServeHTTP(w, r)
				})
			}
		},
		Before: func(do func(http.ResponseWriter, *http.Request)) middleware {
			return func(next http.Handler) http.Handler {
				return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					do(w, r)
					next.ServeHTTP(w, r)
				})
			}
		},
		Handler: func(route string, h webtest.Handler, chain []middleware) http.Handler {
			router := chi.NewRouter()
			router.Use(chain...)
			router.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
				if h(r.Context(), w, r) != nil {
					w.WriteHeader(http.StatusInternalServerError)
				}
			})
			return router
		},
		Differences: webtest.Differences{NoHandlerErrors: true},
	})
}
