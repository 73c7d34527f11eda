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

// Such lines are most of an SSH server's log, so they must not reach the matchers.
func TestCommonLinesAreTurnedAwayEarly(t *testing.T) {
	e := scanners()[0][1].Engine
	for _, text := range []string{
		"sshd[24200]: Failed password for root from host port ssh",
		"sshd[24200]: pam_unix(sshd:auth): authentication failure",
	} {
		if p, tags := e.next(text, 0); tags != 0 {
			t.Errorf("%q has a trigger at %q", text, text[p:])
		}
	}
}
