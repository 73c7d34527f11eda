package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/nethttpmw"
)

const (
	jsonType      = "application/json"
	multipartBody = "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.txt\"\r\n\r\ntext\r\n--b--\r\n"
)

// sendRequests sends one request for each way of making a key, a fingerprint or a stored
// response. The handler's answer names the instance that ran it, so a replay shows.
func sendRequests(storeName string, store idempotent.Store) {
	encrypted := web.WithEncryption(web.EncryptionKey{ID: "2026", Secret: redact.NewSecret(strings.Repeat("s3", 20))})
	for _, c := range []struct {
		name        string
		contentType string
		body        string
		caller      *web.Caller
		options     []web.IdempotentOption
	}{
		{name: "json", contentType: jsonType, body: `{"b":1.50,"a":["é",null]}`},
		{name: "form", contentType: "application/x-www-form-urlencoded", body: "b=2&a=1+1"},
		{name: "multipart", contentType: "multipart/form-data; boundary=b", body: multipartBody},
		{name: "binary", contentType: "application/octet-stream", body: "\x00\xff"},
		{name: "caller", caller: &web.Caller{Tenant: "acme", Account: "ann"}},
		{name: "service", options: []web.IdempotentOption{web.WithService("billing")}},
		{name: "encrypted", contentType: jsonType, body: `{"a":1}`, options: []web.IdempotentOption{encrypted}},
		{name: "ignored-field", contentType: jsonType, body: `{"a":1,"by":"` + *role + `"}`, options: []web.IdempotentOption{web.WithIgnoredFields("by")}},
		{name: "key-from-field", contentType: jsonType, body: `{"id":"evt_1"}`, options: []web.IdempotentOption{web.WithKeyFromField("id")}},
		{name: "key-from-fingerprint", body: "text", options: []web.IdempotentOption{web.WithKeyFromFingerprint(time.Hour), encrypted}},
		{name: "changed", body: *role},
		{name: "failed"},
		{name: "held"},
	} {
		r := httptest.NewRequest(http.MethodPost, "/"+c.name+"?z=1&a=2", strings.NewReader(c.body))
		r.Header.Set("Idempotency-Key", "key-"+c.name)
		r.Header.Set("Content-Type", c.contentType)
		r.Header.Set("Authorization", "Bearer abcdef0123456789")
		if c.caller != nil {
			r = nethttpmw.SetCaller(r, *c.caller)
		}
		w := httptest.NewRecorder()
		nethttpmw.Idempotent(store, c.options...)(http.HandlerFunc(answer)).ServeHTTP(w, r)
		if w.Code == http.StatusCreated {
			report(storeName+" "+c.name, "%d %q %q", w.Code, w.Header().Values("Link"), w.Body)
		} else {
			report(storeName+" "+c.name, "%d", w.Code)
		}
	}
}

func answer(w http.ResponseWriter, r *http.Request) {
	switch {
	case isWriter() && r.URL.Path == "/failed":
		w.WriteHeader(http.StatusInternalServerError)
	case isWriter() && r.URL.Path == "/held":
		web.HoldKey(r.Context())
		w.WriteHeader(http.StatusGatewayTimeout)
	default:
		w.Header()["Link"] = []string{"</a>", "</b>"}
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, "by the %s\xff", *role)
	}
}
