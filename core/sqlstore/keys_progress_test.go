package sqlstore

import (
	"reflect"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
)

// Rows with such values are in users' databases, so this must never change.
const goldenProgress = "belay-progress/1\n" + `{"source":"POST /orders","request_id":"r1","cause":"declined","released_by":7,"reconciler":8,` +
	`"steps":{"version":1,"steps":[{"name":"charge","key":"step:1","state":"done","attempts":1,"result":"MQ=="}]}}`

func pendingRow(value string) row {
	now := time.Unix(1000, 0)
	return row{Record: Record{State: Pending, Value: []byte(value), LeaseUntil: now.Add(time.Minute)}, holder: 7, now: now}
}

func TestTheFormatOfProgressDoesNotChange(t *testing.T) {
	r := pendingRow(goldenProgress)
	if err := r.readProgress(boundFormat); err != nil {
		t.Fatal(err)
	}
	want := Record{
		State: Pending, LeaseUntil: r.LeaseUntil, Stuck: true, Source: "POST /orders", RequestID: "r1", Cause: "declined",
		Steps: []idempotent.StepInfo{{Name: "charge", Key: "step:1", Finished: true}},
	}
	if !reflect.DeepEqual(r.Record, want) || !r.bound || r.leased() {
		t.Errorf("got %+v", r)
	}
	if encoded := string(r.progress.encode()); encoded != goldenProgress {
		t.Errorf("wrote %s", encoded)
	}
}

func TestAResultThatLooksLikeProgressIsAResult(t *testing.T) {
	r := pendingRow(goldenProgress)
	r.State = Success
	if err := r.readProgress(rowFormat); err != nil || string(r.Value) != goldenProgress || r.Stuck {
		t.Errorf("got %+v, %v", r.Record, err)
	}
}

func TestARecordFromALaterReleaseIsRefused(t *testing.T) {
	for value, format := range map[string]int64{goldenProgress: 3, "belay-progress/2\n{}": boundFormat, progressHeader + "{": rowFormat} {
		r := pendingRow(value)
		if r.readProgress(format) == nil {
			t.Errorf("%q in format %d was accepted", value, format)
		}
	}
}
