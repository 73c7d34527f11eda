package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"math"
	"runtime"
	"slices"

	"github.com/rs/zerolog"
	"go.uber.org/zap/zapcore"

	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/internal/bench"
	"github.com/belay/belay/internal/record"
	"github.com/belay/belay/slogredact"
	"github.com/belay/belay/zapredact"
	"github.com/belay/belay/zerologredact"
)

// knowing returns a redactor with ten known values, of 16 to 34 bytes, and the
// context of a request that has two credentials.
func knowing() (*redact.Redactor, context.Context) {
	r := bench.Must(redact.New())
	for i := range uint64(10) {
		value := fmt.Sprintf("k_%016x%016x", (i+1)*0x9e3779b97f4a7c15, (i+1)*0xc2b2ae3d27d4eb4f)
		bench.Check(r.AddSecret(value[:16+2*i]))
	}
	return r, redact.ContextWithSecrets(context.Background(), "tk_4f7a1c9e2b6d8035a1b2c3d4e5f60718", "s3c9Xq2Lm8Zp4Wd7Rt5Yv1Bn")
}

// known marks the name of an entry that runs under knowing.
const known = ", known values"

func mixTables(results *summary) []bench.Table {
	var tables []bench.Table
	add := func(logger string, entries func(record.Entry) []bench.Entry) {
		for _, e := range record.Mix {
			tables = append(tables, bench.Table{
				Title:   fmt.Sprintf("mix, %s: %s", logger, e.Name),
				Rounds:  101,
				Entries: func() []bench.Entry { return entries(e) },
				Result:  func(adapter string, ratio float64) { results.add(adapter, e.Name, ratio) },
			})
		}
	}
	add("slog", slogEntries)
	add("slog's peers", peerEntries)
	add("zap", zapEntries)
	add("zerolog", zerologEntries)
	return tables
}

func slogEntries(e record.Entry) []bench.Entry {
	r, request := knowing()
	bare, plain := slog.NewJSONHandler(record.Discard, nil), context.Background()
	return []bench.Entry{
		{Name: "bare JSON handler", Run: e.Slog(plain, bare)},
		{Name: "NewJSONHandler", Run: e.Slog(plain, slogredact.NewJSONHandler(record.Discard, nil, nil))},
		{Name: "NewJSONHandler" + known, Run: e.Slog(request, slogredact.NewJSONHandler(record.Discard, nil, r))},
		{Name: "NewHandler", Run: e.Slog(plain, slogredact.NewHandler(bare, nil))},
		{Name: "NewHandler" + known, Run: e.Slog(request, slogredact.NewHandler(bare, r))},
	}
}

func peerEntries(e record.Entry) []bench.Entry {
	plain := context.Background()
	return []bench.Entry{
		{Name: "bare JSON handler", Run: e.Slog(plain, slog.NewJSONHandler(record.Discard, nil))},
		{Name: "ReplaceAttr key list", Run: e.Slog(plain, keyListHandler())},
		{Name: "masq v0.2.1, key list", Run: e.Slog(plain, masqHandler())},
	}
}

func zapEntries(e record.Entry) []bench.Entry {
	r, request := knowing()
	bare := record.ZapCore(record.ZapEncoder())
	inRequest := []zapcore.Field{zapredact.Context(request)}
	return []bench.Entry{
		{Name: "bare JSON encoder", Run: e.Zap(bare)},
		{Name: "zap NewEncoder", Run: e.Zap(record.ZapCore(zapredact.NewEncoder(record.ZapEncoder(), nil)))},
		{Name: "zap NewEncoder" + known, Run: e.Zap(record.ZapCore(zapredact.NewEncoder(record.ZapEncoder(), r)).With(inRequest))},
		{Name: "zap NewCore", Run: e.Zap(zapredact.NewCore(bare, nil))},
		{Name: "zap NewCore" + known, Run: e.Zap(zapredact.NewCore(bare, r).With(inRequest))},
	}
}

func zerologEntries(e record.Entry) []bench.Entry {
	runtime.GC() // The adapter's hooks apply the redactors of earlier tables until they are collected.
	r, request := knowing()
	return []bench.Entry{
		{Name: "bare", Run: withoutHooks(e.Zerolog(record.Discard))},
		{Name: "zerolog", Run: e.Zerolog(zerologredact.NewWriter(record.Discard, nil))},
		{Name: "zerolog" + known, Run: e.Zerolog(zerologredact.NewWriter(record.Discard, r.For(request)))},
	}
}

// withoutHooks runs log with the hooks that zerolog has before zerologredact is
// imported. The adapter's hooks would slow the bare logger too, and flatter the ratio.
func withoutHooks(log func()) func() {
	marshalValue, marshalError := zerolog.InterfaceMarshalFunc, zerolog.ErrorMarshalFunc
	return func() {
		zerolog.InterfaceMarshalFunc = plainJSON
		zerolog.ErrorMarshalFunc = func(err error) any { return err }
		log()
		zerolog.InterfaceMarshalFunc, zerolog.ErrorMarshalFunc = marshalValue, marshalError
	}
}

// plainJSON does the work of zerolog's own InterfaceMarshalFunc.
func plainJSON(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

// summary gathers each adapter's ratios over the entries of the mix.
type summary struct{ rows []row }

type row struct {
	adapter, worstEntry string
	entries             int
	logSum, worst       float64
}

// mean returns the geometric mean of the row's ratios.
func (r row) mean() float64 { return math.Exp(r.logSum / float64(r.entries)) }

func (s *summary) add(adapter, entry string, ratio float64) {
	i := slices.IndexFunc(s.rows, func(r row) bool { return r.adapter == adapter })
	if i < 0 {
		i = len(s.rows)
		s.rows = append(s.rows, row{adapter: adapter})
	}
	r := &s.rows[i]
	r.entries++
	r.logSum += math.Log(ratio)
	if ratio > r.worst {
		r.worst, r.worstEntry = ratio, entry
	}
}

func (s *summary) print(w io.Writer) {
	if len(s.rows) > 0 {
		fmt.Fprintln(w, "\nThe mix, against each bare logger: geometric mean, and worst entry")
	}
	for _, r := range s.rows {
		fmt.Fprintf(w, "  %-36s %9.2f× %6.2f×  (%s)\n", r.adapter, r.mean(), r.worst, r.worstEntry)
	}
}
