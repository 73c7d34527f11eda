package redact

import (
	"testing"

	"github.com/belay/belay/core/internal/learn"
)

// FuzzHarmlessJSON checks that the shortcut passes over no body from which the parser
// would learn something.
func FuzzHarmlessJSON(f *testing.F) {
	for _, body := range []string{
		`{"amount":12500,"note":"password","list":["token"]}`,
		`{"password" : "quince7204Lw"}`,
		`{"card":{"number":"1234567890"}}`,
		`{"pass\u0077ord":"quince7204Lw"}`,
		`{"a":"b","pin" 12345678`,
		`{"password",`,
	} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		record, ctx := Default().Record(), t.Context()
		if record.isHarmlessJSON(body) && learn.Whole(ctx, record, "", []byte(body)) != ctx {
			t.Errorf("%s has a secret", body)
		}
	})
}
