// This program needs ginmw and nothing else of Belay's. It logs one request.
package main

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/gin-gonic/gin"

	"github.com/belay/belay/ginmw"
)

func main() {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.Use(ginmw.Logger(slog.New(slog.NewJSONHandler(os.Stdout, nil))))
	router.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/?token=k9Zq2x", nil))
}
