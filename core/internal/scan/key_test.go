package scan

import "testing"

// The reader of a phrase walks back word by word. In these texts, an earlier match has
// hidden all up to the end of the phrase, so only the start of the line stops the walk.
func TestAPhraseIsNotReadPastTheStartOfTheLine(t *testing.T) {
	sc := scanners()[0][1]
	for text, want := range map[string]string{
		"Cookie：Bearer card":         "Cookie：Bearer [REDACTED]",
		"Authorization：Bearer token": "Authorization：Bearer [REDACTED]",
	} {
		sc.Scan("", text, Hit{})
		if got := string(sc.Append(nil, "", text)); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}
