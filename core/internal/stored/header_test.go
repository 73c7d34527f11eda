package stored_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"maps"
	"reflect"
	"testing"

	"github.com/belay/belay/core/internal/stored"
)

type header = map[string][]string

func TestEditsCarryAHandlersChangesToAnotherRequest(t *testing.T) {
	h := header{"Request-Id": {"1"}, "Link": {"outer"}, "Frame": {"deny"}, "Cache": {"none"}, "Content-Encoding": {"br"}, "Trailer:Outer": {"1"}}
	given := maps.Clone(h)
	var outer, final stored.Snapshot
	outer.Take(h)

	delete(h, "Frame")
	maps.Copy(h, header{"Link": {"outer", "own"}, "Cache": {"private"}, "Date": nil, "Vary": {"Origin"}, "Content-Encoding": {"gzip"}, "Trailer": {"digest, set-cookie"}})
	final.Take(h)
	maps.Copy(h, header{"Digest": {"7"}, "Set-Cookie": {"session"}, "Trailer:took": {"2"}, "Late": {"dropped"}})
	response := stored.Response{Status: 200, Edits: stored.AppendTrailers(stored.AppendEdits(nil, outer, final), outer, h)}

	decoded, err := stored.Decode(response.Append(nil))
	retry := header{"Request-Id": {"2"}, "Link": {"other"}, "Frame": {"deny"}, "Vary": {"Cookie"}}
	stored.Apply(retry, decoded.Edits)
	want := header{
		"Request-Id": {"2"}, "Link": {"other", "own"}, "Frame": nil, "Cache": {"private"}, "Date": nil, "Vary": {"Cookie", "Origin"},
		"Content-Encoding": {"gzip"}, "Trailer": {"Digest", "Took"}, "Trailer:Digest": {"7"}, "Trailer:Took": {"2"},
	}
	if err != nil || !reflect.DeepEqual(retry, want) {
		t.Errorf("the retry has %v, %v", retry, err)
	}

	if outer.Matches(h) {
		t.Error("a changed header matches its snapshot")
	}
	outer.Restore(h)
	if !outer.Matches(h) || !reflect.DeepEqual(h, given) {
		t.Errorf("the restored header is %v", h)
	}
}

func TestEncodings(t *testing.T) {
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(zipper, "plain")
	zipper.Close()
	for accepted, narrower := range map[string]string{"gzip": "", "br, GZIP;q=0.1": "gzip", "gzip; q=0": "identity", "br": "identity"} {
		if got := stored.NarrowEncodings([]string{accepted}); got != narrower {
			t.Errorf("%q is narrowed to %q, want %q", accepted, got, narrower)
		}
		response := stored.Response{Body: zipped.Bytes(), Edits: []stored.Edit{{Op: stored.Set, Name: stored.ContentEncoding, Value: "gzip"}}}
		var body []byte
		if plain := response.Unzip([]string{accepted}); plain != nil {
			body, _ = io.ReadAll(plain)
		}
		if unzipped := string(body) == "plain" && len(response.Edits) == 0; unzipped != (narrower == "identity") {
			t.Errorf("for %q, unzipped is %v", accepted, unzipped)
		}
	}
}
