//go:build go1.27

package redact_test

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"strings"
	"testing"
)

type (
	writesPassword struct{ secret string }
	writesName     struct{ Name, Notes, Password string }
	writesTagged   struct {
		Address string `redact:"mask"`
	}
	appendsDSN struct{ secret string }
)

func (w writesPassword) MarshalJSONTo(enc *jsontext.Encoder) error {
	return json.MarshalEncode(enc, map[string]string{"password": w.secret})
}

func (w writesName) MarshalJSONTo(enc *jsontext.Encoder) error {
	return json.MarshalEncode(enc, map[string]string{"name": w.Name})
}

func (w *writesTagged) MarshalJSONTo(enc *jsontext.Encoder) error {
	return json.MarshalEncode(enc, []string{w.Address})
}

func (a appendsDSN) AppendText(dst []byte) ([]byte, error) {
	return append(dst, "postgres://app:"+a.secret+"@db/main"...), nil
}

func TestTheMethodsOfJSONv2(t *testing.T) {
	checkHidden(t, nil, writesPassword{planted}, mask)
	checkHidden(t, nil, []writesTagged{{planted}}, mask)
	checkHidden(t, nil, appendsDSN{planted}, "postgres://app:[REDACTED]@db/main")
	checkHidden(t, nil, map[appendsDSN]int{{planted}: 1}, mask)
	checkHidden(t, nil, struct {
		Inner customer          `json:",embed"`
		Rest  map[string]string `json:",embed" redact:"mask"`
	}{customer{Name: "ada", Address: planted}, map[string]string{"a": planted + "2"}}, "ada")
	eachHandler(t, func(t *testing.T, k handlerKind) {
		got := k.output(nil, "v", writesName{"ada", "private notes", planted})
		if k.isJSON && !strings.HasSuffix(got, `"v":{"name":"ada"}}`+"\n") {
			t.Errorf("got %s", got)
		}
	})
}
