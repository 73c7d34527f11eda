package doctests

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/belay/belay/contrib/rulefile"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/nethttpmw"
)

func Example_ruleFile() {
	file, err := rulefile.Watch("rules.yaml")
	if err != nil {
		log.Panic(err)
	}
	defer file.Close()
	checked := nethttpmw.Rules(rules.NewEngine(file))

	hello := checked(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") }))
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		who := web.Caller{Tenant: "acme", Account: "mallory"} // Your authentication finds this out.
		hello.ServeHTTP(w, nethttpmw.SetCaller(r, who))
	})

	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
}
