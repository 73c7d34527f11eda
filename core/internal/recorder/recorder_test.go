package recorder_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay/core/internal/recorder"
)

// statusLog notes every status that is written, informational ones too.
type statusLog struct {
	*httptest.ResponseRecorder
	statuses []int
}

func (w *statusLog) WriteHeader(status int) { w.statuses = append(w.statuses, status) }

func TestEarlyHintsAreNotTheStatus(t *testing.T) {
	client := &statusLog{ResponseRecorder: httptest.NewRecorder()}
	observer := &recorder.Observer{ResponseWriter: client}
	observer.WriteHeader(http.StatusEarlyHints)
	var buffer recorder.Buffer
	buffer.Begin(observer, 100)
	buffer.WriteHeader(http.StatusEarlyHints)
	buffer.WriteHeader(http.StatusCreated)
	buffer.Send()
	if observer.Status != 201 || buffer.Status() != 201 || !slices.Equal(client.statuses, []int{103, 201}) {
		t.Errorf("the observer has %d, the buffer %d, and the client %v", observer.Status, buffer.Status(), client.statuses)
	}
}

func TestAnObserverCountsWhatIsCopied(t *testing.T) {
	client := httptest.NewRecorder()
	observer := &recorder.Observer{ResponseWriter: client}
	_, err := observer.ReadFrom(strings.NewReader("file"))
	if err != nil || observer.Status != 200 || observer.Bytes != 4 || client.Body.String() != "file" {
		t.Errorf("got %+v, %v", observer, err)
	}
}

func TestAReleasedBufferTakesNoMore(t *testing.T) {
	client := httptest.NewRecorder()
	var buffer recorder.Buffer
	buffer.Begin(client, 100)
	buffer.Release()
	buffer.WriteHeader(http.StatusCreated)
	buffer.Flush()
	if _, err := io.WriteString(&buffer, "late"); err == nil || client.Flushed || client.Body.Len() > 0 {
		t.Errorf("a late write gave %v, and the client has %q", err, client.Body)
	}
}
