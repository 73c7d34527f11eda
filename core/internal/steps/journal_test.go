package steps

import (
	"reflect"
	"testing"
)

const golden = `{"version":1,"fingerprint":"AQI=","steps":[` +
	`{"name":"reserve","key":"step:1","state":"undoing","attempts":1,"undo_attempts":2,"result":"IjE0QSI="},` +
	`{"name":"charge","key":"step:2","state":"started","attempts":3,"generation":1}]}`

func TestTheFormatDoesNotChange(t *testing.T) {
	want := Journal{Version: 1, Fingerprint: []byte{1, 2}, Entries: []Entry{
		{Name: "reserve", Key: "step:1", State: Undoing, Attempts: 1, UndoAttempts: 2, Result: []byte(`"14A"`)},
		{Name: "charge", Key: "step:2", State: Started, Attempts: 3, Generation: 1},
	}}
	got, err := Decode([]byte(golden))
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if encoded := string(want.Encode()); encoded != golden {
		t.Errorf("wrote %s", encoded)
	}
}

func TestAJournalThatIsNotUnderstoodIsRefused(t *testing.T) {
	for _, data := range []string{`{"version":2}`, `{`, `null`, `{"version":1,"steps":[{"name":"a","state":"paused"}]}`} {
		if _, err := Decode([]byte(data)); err == nil {
			t.Errorf("%s was accepted", data)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(golden))
	f.Fuzz(func(t *testing.T, data []byte) {
		journal, err := Decode(data)
		if err != nil {
			return
		}
		again, err := Decode(journal.Encode())
		if err != nil || again.Binding() != journal.Binding() || len(again.Entries) != len(journal.Entries) {
			t.Errorf("%+v came back as %+v, %v", journal, again, err)
		}
	})
}
