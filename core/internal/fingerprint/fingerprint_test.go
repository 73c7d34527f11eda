package fingerprint_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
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
