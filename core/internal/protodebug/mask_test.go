package protodebug

import (
	"encoding/json"
	"testing"
)

func nested() *Message {
	m := &Message{fields: map[string]field{"code": {redacted: true}}}
	m.fields["next"] = field{message: m}
	return m
}

func TestText(t *testing.T) {
	const in = `name:"code:\"1" code:7 next:{code: [1, 2] other:code} code {a:{b:"}"}} last:1`
	const want = `name:"code:\"1" code:"*" next:{code: "*" other:code} code "*" last:1`
	if got := nested().Text(in, func(string) string { return "*" }); got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func FuzzMask(f *testing.F) {
	f.Add(`code:7 next:{code:"a"}`)
	f.Add(`{"next":[{"code":{"a":1}}],"Oneof":{"Code":2}}`)
	f.Fuzz(func(t *testing.T, in string) {
		if got := (&Message{}).Text(in, nil); got != in {
			t.Errorf("with nothing to redact, %q became %q", in, got)
		}
		nested().Text(in, func(string) string { return "*" })
		got := nested().AppendJSON(nil, in, func(dst []byte, _ string) []byte { return append(dst, `"*"`...) })
		if json.Valid([]byte(in)) && !json.Valid(got) {
			t.Errorf("%s became %s", in, got)
		}
	})
}
