package request_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/belay/belay/core/request"
)

var viaProxy = request.Origin{Peer: "10.0.0.1:1", Header: map[string][]string{"X-Forwarded-For": {"192.0.2.7"}}}

func TestInnerMiddlewareInherits(t *testing.T) {
	outer := &request.Settings{Proxies: &request.Proxies{Ranges: ten}, Renderer: "outer"}
	ctx, outerScope, isNew := outer.Enter(t.Context(), viaProxy)
	if !isNew || request.ScopeOf(ctx) != outerScope {
		t.Fatal("the outermost middleware made no scope")
	}
	rewritten := request.Origin{Peer: "198.51.100.1"}
	for name, c := range map[string]struct {
		settings *request.Settings
		from     request.Origin
		want     string
	}{
		"no options":       {&request.Settings{}, viaProxy, "192.0.2.7 outer false"},
		"the same proxies": {&request.Settings{Proxies: &request.Proxies{Ranges: ten}}, viaProxy, "192.0.2.7 outer false"},
		"own proxies":      {&request.Settings{Proxies: &request.Proxies{}}, viaProxy, "10.0.0.1 outer true"},
		"own renderer":     {&request.Settings{Renderer: "inner"}, viaProxy, "192.0.2.7 inner true"},
		"a rewritten peer": {&request.Settings{}, rewritten, "198.51.100.1 outer true"},
	} {
		inner, scope, isNew := c.settings.Enter(ctx, c.from)
		if got := fmt.Sprintf("%v %v %v", scope.Client(), scope.Renderer(), isNew); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
		request.WithCaller(inner, c.from, request.Caller{Account: name})
		if who, _ := outerScope.Caller(); who.Account != name || outerScope.Client().String() != "192.0.2.7" {
			t.Errorf("%s: the outer scope has %v and %v", name, who, outerScope.Client())
		}
	}
}

func TestARecordTakesNotesUntilItIsClosed(t *testing.T) {
	before, _ := request.WithCaller(t.Context(), viaProxy, request.Caller{Account: "ann"})
	record := &request.Record{ID: "req-1"}
	_, scope := new(request.Settings).Begin(before, viaProxy, record)
	scope.Note("rules", "first")
	scope.Note("rules", "second")
	taken := scope.Alert("store", "down")
	notes, alerted := record.Close()
	if fmt.Sprint(notes) != "[rules=second store=down]" || !taken || !alerted || scope.Alert("late", "lost") {
		t.Errorf("the notes are %v; alerted: %v", notes, alerted)
	}
	if who, _ := scope.Caller(); who.Account != "ann" || scope.ID() != "req-1" {
		t.Errorf("the scope has %v and the ID %q", who, scope.ID())
	}
}

func TestANilScopeKnowsNothing(t *testing.T) {
	scope := request.ScopeOf(t.Context())
	scope.Note("key", "value")
	_, known := scope.Caller()
	if known || scope.Alert("key", "value") || scope.ID() != "" || scope.ClientFrom(viaProxy).IP.IsValid() ||
		scope.Renderer() != nil || scope.Redactor() != nil || scope.Logger(t.Context()) == nil {
		t.Error("a request that no middleware has seen has facts")
	}
}

func TestOneWarningForAllTheMiddlewareOnAUnixSocket(t *testing.T) {
	var out bytes.Buffer
	var outer, inner request.Settings
	for _, header := range []string{"Accept", "X-Real-Ip", "Forwarded"} {
		from := request.Origin{Peer: "@", Header: map[string][]string{header: {"192.0.2.7"}}}
		ctx, _ := outer.Begin(t.Context(), from, &request.Record{ID: header, Handler: slog.NewTextHandler(&out, nil)})
		inner.Enter(ctx, from)
	}
	if text := out.String(); strings.Count(text, "WithTrustedUnixSocket") != 1 || !strings.Contains(text, "request_id=X-Real-Ip") {
		t.Errorf("the log is %s", text)
	}
}
