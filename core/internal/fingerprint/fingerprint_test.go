package fingerprint_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"mime/multipart"
	"net/url"
	"reflect"
	"testing"

	"github.com/belay/belay/core/internal/fingerprint"
)

func request(contentType string) *fingerprint.Request {
	return &fingerprint.Request{Method: "POST", Path: "/pay", Header: map[string][]string{"Content-Type": {contentType}}}
}

func ExampleField() {
	r := request("application/json")
	r.Body = []byte(`{"events":[{"id":"evt_1"}]}`)
	fmt.Println(fingerprint.Field(r, "events.0.id"))
	// Output: evt_1 <nil>
}

var hasher = fingerprint.Hasher{New: sha256.New}

func sum(t *testing.T, r *fingerprint.Request, body string) []byte {
	t.Helper()
	r.Body = []byte(body)
	digest, err := hasher.Sum(nil, r, true)
	if err != nil {
		t.Fatal(err)
	}
	return digest
}

func TestAClientCertificateIsACredential(t *testing.T) {
	with := func(certificate string) []byte {
		r := request("")
		r.Certificate = []byte(certificate)
		return sum(t, r, "")
	}
	if ann := with("ann"); bytes.Equal(ann, with("bob")) || !bytes.Equal(ann, with("ann")) {
		t.Error("the fingerprint does not follow the certificate")
	}
}

func TestPartsThatAreCutShortAreHashedAsTheyAre(t *testing.T) {
	const whole = "--b\r\nContent-Disposition: form-data; name=a\r\n\r\n1\r\n--b"
	r := request("multipart/form-data; boundary=b")
	if bytes.Equal(sum(t, r, whole+"--\r\n"), sum(t, r, whole+"x")) || bytes.Equal(sum(t, r, "one"), sum(t, r, "two")) {
		t.Error("different bodies have one fingerprint")
	}
}

// FuzzQuery holds the reading of pairs to net/url: two queries have one fingerprint
// exactly if they mean the same.
func FuzzQuery(f *testing.F) {
	f.Add("a=1&b=%20", "b=+&&a=1")
	f.Add("a=1&a=2", "a=2&a=1")
	f.Add("a=1%26b=2", "a=1&b=2")
	f.Add("a=%25zz", "a=%zz")
	f.Fuzz(func(t *testing.T, one, other string) {
		a, b := request(""), request("")
		a.Query, b.Query = one, other
		same := bytes.Equal(sum(t, a, ""), sum(t, b, ""))
		aValues, aErr := url.ParseQuery(one)
		bValues, bErr := url.ParseQuery(other)
		if aErr == nil && bErr == nil && same != reflect.DeepEqual(aValues, bValues) {
			t.Errorf("%q and %q: one fingerprint is %v", one, other, same)
		}
	})
}

// FuzzBody checks that any body has a fingerprint, the same each time, and that
// looking for a field in it is safe.
func FuzzBody(f *testing.F) {
	f.Add("application/json", `{"a":[{"b":1}]}`, "a.0.b")
	f.Add("", `null`, "a.-1")
	f.Add("application/x-www-form-urlencoded", "a=1&b=%", "a")
	f.Add("multipart/form-data; boundary=b", "--b\r\nContent-Disposition: form-data; name=a\r\n\r\n1\r\n--b--", "a")
	f.Fuzz(func(t *testing.T, contentType, body, path string) {
		r := request(contentType)
		first := sum(t, r, body)
		if value, err := fingerprint.Field(r, path); value != "" && err != nil {
			t.Errorf("got both %q and %v", value, err)
		}
		if !bytes.Equal(first, sum(t, r, body)) {
			t.Error("the fingerprint changed")
		}
	})
}

// upload is a multipart form with one plain field and one file.
func upload(boundary, fileName, content string) *fingerprint.Request {
	r := request("multipart/form-data; boundary=" + boundary)
	r.Body = fmt.Appendf(nil, "--%[1]s\r\nContent-Disposition: form-data; name=order\r\n\r\n7\r\n"+
		"--%[1]s\r\nContent-Disposition: form-data; name=scan; filename=%s\r\n\r\n%s\r\n--%[1]s--\r\n", boundary, fileName, content)
	return r
}

func TestAnUploadHasOneFingerprintWhetherOrNotItWasParsed(t *testing.T) {
	of := func(r *fingerprint.Request) string { return string(sum(t, r, string(r.Body))) }
	original := upload("b", "a.pdf", "one")
	form, err := multipart.NewReader(bytes.NewReader(original.Body), "b").ReadForm(1 << 20)
	if err != nil {
		t.Fatal(err)
	}
	parsed := request("multipart/form-data; boundary=b")
	parsed.Form, parsed.Files, parsed.Consumed = form.Value, form.File, true

	for name, c := range map[string]struct {
		other *fingerprint.Request
		same  bool
	}{
		"parsed by earlier middleware": {parsed, true},
		"another boundary":             {upload("c", "a.pdf", "one"), true},
		"another file name":            {upload("b", "b.pdf", "one"), false},
		"another content":              {upload("b", "a.pdf", "two"), false},
	} {
		if same := of(c.other) == of(original); same != c.same {
			t.Errorf("%s: the same fingerprint is %v", name, same)
		}
	}
	if _, err := fingerprint.Field(original, "scan"); !errors.Is(err, fingerprint.ErrNotText) {
		t.Errorf("a file was read as text: %v", err)
	}
}

func TestAConsumedBodyHasNoFingerprint(t *testing.T) {
	r := request("application/json")
	r.Consumed = true
	if _, err := hasher.Sum(nil, r, false); !errors.Is(err, fingerprint.ErrConsumed) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyIdentifyingHeadersAreCredentials(t *testing.T) {
	for name, identifies := range map[string]bool{
		"Authorization": true, "X-Api-Key": true, "X-Forwarded-User": true,
		"User-Agent": false, "X-Idempotency-Key": false, "Traceparent": false,
	} {
		r := request("")
		without := sum(t, r, "")
		r.Header[name] = []string{"value"}
		if differs := !bytes.Equal(without, sum(t, r, "")); differs != identifies {
			t.Errorf("%s changes the fingerprint: %v", name, differs)
		}
	}
}

func TestField(t *testing.T) {
	const asJSON, asForm = "application/json", "application/x-www-form-urlencoded"
	for _, c := range []struct {
		contentType, body, path, want string
		err                           error
	}{
		{asJSON, `{"id":1.50}`, "id", "1.50", nil},
		{asJSON, `{"a.b":"whole","a":{"b":"nested"}}`, "a.b", "whole", nil},
		{asJSON, `{"id":null}`, "id", "", nil},
		{asJSON, `{"ids":["a"]}`, "ids.1", "", nil},
		{asJSON, `{"id":"a"}`, "id.deeper", "", nil},
		{asJSON, `{"id":true}`, "id", "", fingerprint.ErrNotText},
		{asForm, "id=7&id=7", "id", "7", nil},
		{asForm, "id=7&id=8", "id", "", fingerprint.ErrNotText},
		{"text/plain", "id=7", "id", "", nil},
	} {
		r := request(c.contentType)
		r.Body = []byte(c.body)
		if got, err := fingerprint.Field(r, c.path); got != c.want || !errors.Is(err, c.err) {
			t.Errorf("%s in %s: got %q, %v", c.path, c.body, got, err)
		}
	}
}
