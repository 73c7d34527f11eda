package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"os"
)

//go:embed chart.svg.tmpl
var chartSource string

var chartTemplate = template.Must(template.New("chart").Parse(chartSource))

// charted is the rows of the summary that the chart shows. masq is left out, because its bar
// would be so long that the others could not be told apart.
var charted = []struct {
	adapter, label string
	isPeer         bool
}{
	{"NewJSONHandler", "slog, Belay's JSON handler", false},
	{"NewHandler", "slog, any handler wrapped", false},
	{"zap NewEncoder", "zap", false},
	{"zerolog", "zerolog", false},
	{"ReplaceAttr key list", "slog, a ReplaceAttr list of keys", true},
}

// The layout of the chart, in pixels.
const (
	barsLeft   = 220
	barsTop    = 44
	longestBar = 340
	rowHeight  = 28
)

type chart struct {
	Bars []bar
	// Left is where the bars begin, and Bare is where a ratio of 1 ends.
	Left, Bare int
	// Top and Bottom are the edges of the rows of bars.
	Top, Bottom int
}

type bar struct {
	Label, Ratio string
	Top, Width   int
	IsPeer       bool
}

// writeChart draws the mean cost of each logger as a bar, in an SVG file.
func (s *summary) writeChart(name string) error {
	means := make(map[string]float64)
	for _, r := range s.rows {
		means[r.adapter] = r.mean()
	}
	largest := 1.0
	for _, c := range charted {
		if means[c.adapter] == 0 {
			return fmt.Errorf("the chart needs the mix's figures for %q, which -run left out", c.adapter)
		}
		largest = max(largest, means[c.adapter])
	}

	scale := longestBar / largest
	drawn := chart{Left: barsLeft, Bare: barsLeft + int(scale), Top: barsTop, Bottom: barsTop + len(charted)*rowHeight}
	for i, c := range charted {
		drawn.Bars = append(drawn.Bars, bar{
			Label:  c.label,
			Ratio:  fmt.Sprintf("%.2f×", means[c.adapter]),
			Top:    barsTop + i*rowHeight,
			Width:  int(means[c.adapter] * scale),
			IsPeer: c.isPeer,
		})
	}
	var svg bytes.Buffer
	if err := chartTemplate.Execute(&svg, drawn); err != nil {
		return err
	}
	return os.WriteFile(name, svg.Bytes(), 0o600)
}
