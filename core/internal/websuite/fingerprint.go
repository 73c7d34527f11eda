package websuite

import (
	"crypto/sha512"
	"io"
	"mime/multipart"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/web"
)

var fingerprintCases = cases{
	testWhatMakesTwoRequestsTheSame,
}

// multipartBody takes names and values. A name that has ".txt" in it is a file's.
func multipartBody(boundary string, fields ...string) (body, contentType string) {
	var text strings.Builder
	w := multipart.NewWriter(&text)
	_ = w.SetBoundary(boundary)
	for pair := range slices.Chunk(fields, 2) {
		if strings.Contains(pair[0], ".txt") {
			file, _ := w.CreateFormFile("file", pair[0])
			_, _ = io.WriteString(file, pair[1])
		} else {
			_ = w.WriteField(pair[0], pair[1])
		}
	}
	_ = w.Close()
	return text.String(), w.FormDataContentType()
}

func testWhatMakesTwoRequestsTheSame(t *testing.T, f *Framework) {
	type sent struct{ line, body, contentType string }
	line := func(text string) sent { return sent{line: text} }
	json := func(body string) sent { return sent{"POST /pay", body, "application/json; charset=utf-8"} }
	form := func(body string) sent { return sent{"POST /pay", body, formType} }
	text := func(body string) sent { return sent{"POST /pay", body, "text/plain"} }
	parts := func(boundary string, fields ...string) sent {
		body, contentType := multipartBody(boundary, fields...)
		return sent{"POST /pay", body, contentType}
	}
	ignoring := options{web.WithIgnoredFields("sent", "items.at")}
	cases := map[string]struct {
		first, second sent
		same          bool
		options       options
	}{
		"method":                 {first: line("POST /pay"), second: line("PATCH /pay")},
		"path":                   {first: line("POST /pay"), second: line("POST /refund")},
		"query":                  {first: line("POST /pay?a=1"), second: line("POST /pay?a=2")},
		"query, malformed":       {first: line("POST /pay?a=%zz;1"), second: line("POST /pay?a=%zz;2")},
		"query, order of a list": {first: line("POST /pay?a=1&a=2"), second: line("POST /pay?a=2&a=1")},
		"query, order":           {first: line("POST /pay?a=1&b=x+y"), second: line("POST /pay?b=x%20y&a=1"), same: true},
		"query or body":          {first: sent{"POST /pay?a=1", "", form("").contentType}, second: form("a=1")},
		"JSON, layout":           {first: json(`{"a":[1,{"x":"é","y":2}],"b":null}`), second: json("{ \"b\": null,\n\"a\": [1, {\"y\":2, \"x\":\"\\u00e9\"}] }"), same: true},
		"JSON, big numbers":      {first: json(`{"a":9007199254740993}`), second: json(`{"a":9007199254740992}`)},
		"JSON, order of a list":  {first: json(`[1,2]`), second: json(`[2,1]`)},
		"JSON, malformed":        {first: json(`{"a":1} 1`), second: json(`{"a":1} 2`)},
		"text, layout":           {first: text(`{"a":1}`), second: text(`{"a": 1}`)},
		"form, order":            {first: form("a=1&b=2"), second: form("b=2&a=1"), same: true},
		"form, value":            {first: form("a=1"), second: form("a=2")},
		"multipart, boundary":    {first: parts("one", "a", "1", "f.txt", "x"), second: parts("two", "f.txt", "x", "a", "1"), same: true},
		"multipart, content":     {first: parts("one", "f.txt", "x"), second: parts("one", "f.txt", "y")},
		"multipart, file name":   {first: parts("one", "f.txt", "x"), second: parts("one", "g.txt", "x")},
		"ignored, JSON":          {first: json(`{"sent":1,"items":[{"at":1,"n":1}]}`), second: json(`{"items":[{"n":1,"at":2}]}`), same: true, options: ignoring},
		"ignored, form":          {first: form("a=1&sent=1"), second: form("a=1&sent=2"), same: true, options: ignoring},
		"ignored, query":         {first: line("POST /pay?sent=1"), second: line("POST /pay?sent=2"), same: true, options: ignoring},
		"ignored, not elsewhere": {first: json(`{"items":[{"sent":1}]}`), second: json(`{"items":[{"sent":2}]}`), options: ignoring},
		"ignored body":           {first: json(`1`), second: text("2"), same: true, options: options{web.WithIgnoredBody()}},
		"ignored body, path":     {first: line("POST /a"), second: line("POST /b"), options: options{web.WithIgnoredBody()}},
		"another hash, equal":    {first: json(`1`), second: json(` 1`), same: true, options: options{web.WithFingerprintHash(sha512.New)}},
		"another hash":           {first: json(`1`), second: json(`2`), options: options{web.WithFingerprintHash(sha512.New)}},
	}
	parseForm := f.Before(func(_ http.ResponseWriter, r *http.Request) { r.PostFormValue("csrf") })
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			for _, outer := range [][]Middleware{nil, {parseForm}} {
				s := setup{options: c.options, outer: outer}.start(t, f)
				send := func(r sent, trace string) reply {
					return s.send(newRequest(r.line, r.body, keyHeader, "k", "Content-Type", r.contentType, "Traceparent", trace, "Date", trace))
				}
				if first := send(c.first, "1").isFresh(201); c.same {
					send(c.second, "2").isReplayOf(first)
				} else {
					send(c.second, "2").isProblem(422, request.CodeKeyMismatch)
					send(c.first, "3").isReplayOf(first)
				}
				s.ran(1)
			}
		})
	}
}
