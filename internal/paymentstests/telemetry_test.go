package paymentstests

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/belay/belay/examples/payments/service"
	"github.com/belay/belay/internal/testenv"
)

var (
	seriesLine = regexp.MustCompile(`(?m)^(belay_\w+)(?:\{(.*)\})? `)
	selector   = regexp.MustCompile(`(belay_\w+)(?:\{([^}]*)\})?`)
	labelName  = regexp.MustCompile(`(\w+)(?:=|!=|=~)"`)
	grouping   = regexp.MustCompile(`by \(([^)]*)\)`)
)

// servedLabels runs a little of everything, and returns the labels of each metric.
func servedLabels(t *testing.T) map[string][]string {
	t.Helper()
	ann := Start(t, service.Config{Processor: new(service.Sandbox)}).as(t, service.AnnKey)
	ann.post("/v1/charges", "k", order, http.StatusOK)
	var text string
	testenv.Eventually(t, "the relay's metrics", func() error {
		text = ann.metrics()
		if !strings.Contains(text, "belay_outbox_publish_lag") {
			return fmt.Errorf("they are\n%s", text)
		}
		return nil
	})
	served := make(map[string][]string)
	for _, series := range seriesLine.FindAllStringSubmatch(text, -1) {
		served[series[1]] = append(served[series[1]], "job") // Prometheus adds it.
		for _, label := range labelName.FindAllStringSubmatch(series[2], -1) {
			served[series[1]] = append(served[series[1]], label[1])
		}
	}
	return served
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("../../" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestDashboardAlertsAndManualMatchTheMetrics(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(read(t, "examples/payments/monitoring/dashboard.json")), &dashboard); err != nil {
		t.Fatal(err)
	}
	queries := strings.Split(read(t, "examples/payments/monitoring/alerts.yaml"), "- alert:")[1:]
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}

	served := servedLabels(t)
	for _, query := range queries {
		selectors := selector.FindAllStringSubmatch(query, -1)
		if len(selectors) == 0 {
			t.Errorf("no metric is read by %s", query)
		}
		for _, s := range selectors {
			used := []string{"job"}
			for _, label := range labelName.FindAllStringSubmatch(s[2], -1) {
				used = append(used, label[1])
			}
			for _, by := range grouping.FindAllStringSubmatch(query, -1) {
				used = append(used, strings.Split(by[1], ", ")...)
			}
			for _, label := range used {
				if !slices.Contains(served[s[1]], label) {
					t.Errorf("%s is not served with the label %s, for %s", s[1], label, query)
				}
			}
		}
	}

	manual := read(t, "docs/telemetry.md")
	for name := range served {
		name = regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(name, "")
		if !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("the manual lacks %s", name)
		}
	}
}

func TestTheTraceFollowsAnEventThroughTheOutbox(t *testing.T) {
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
	spans := tracetest.NewInMemoryExporter()
	Start(t, service.Config{Processor: new(service.Sandbox), Spans: spans}).as(t, service.AnnKey).post("/v1/charges", "k", order, http.StatusOK)
	named := make(map[string]tracetest.SpanStub)
	testenv.Eventually(t, "the spans", func() error {
		for _, span := range spans.GetSpans() {
			named[span.Name] = span
		}
		if named["idempotent sql"].Name == "" || named["idempotent messages"].Name == "" {
			return fmt.Errorf("they are %+v", named)
		}
		return nil
	})
	if got, want := named["idempotent messages"].Parent.WithRemote(false), named["idempotent sql"].SpanContext; !got.Equal(want) {
		t.Errorf("the consumer's parent is %v, want %v", got, want)
	}
}
