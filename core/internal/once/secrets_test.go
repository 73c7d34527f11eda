package once

import "testing"

func TestABusyRouteIsSampledAndANewOneIsNot(t *testing.T) {
	var watch secretWatch
	searched := 0
	for range alwaysScanned + 10*sampleEvery {
		if watch.isDue("POST /busy") {
			searched++
		}
	}
	// One of two other routes can share the busy one's counter, but hardly both.
	if searched != alwaysScanned+10 || !watch.isDue("POST /new") && !watch.isDue("POST /newer") {
		t.Errorf("%d responses were searched", searched)
	}
}
