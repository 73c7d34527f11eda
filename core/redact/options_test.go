package redact_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay/core/internal/logtest"
	"github.com/belay/belay/core/redact"
)

func TestWithKeys(t *testing.T) {
	check(t, must(redact.WithKeys("pan", "mother's maiden name", "Tax-ID", "пароль")), `
		pan=«1» cardPAN=«2» card.pan=«3» span=4 panel=5
		{"taxId":"«1»","TAX_ID":"«2»","id":"3"}
		ПАРОЛЬ=«1» password=«2»`)
}

func TestWithExemptKeys(t *testing.T) {
	check(t, must(redact.WithExemptKeys("token", "Session-ID")), `
		token=USDC asset.token=ETH sessionId=17 access_token=«k9Zq2x»
		token=«`+logtest.JWT+`»`)
}

func TestWithPattern(t *testing.T) {
	check(t, must(redact.WithPattern("staff", `EMP-\d{6}`), redact.WithPattern("room", `(?i)room (\d+)`), redact.WithPattern("plain", `\b\d{3}[xyz]\b`)), `
		«EMP-123456» and EMP-12 in ROOM «42», «123x»
		{"note":"see\n«EMP-123456»"}`)
}

func TestWithMask(t *testing.T) {
	check(t, must(redact.WithMask("<gone>")), `token=«k9Zq2x→<gone>» {"cvv":«737→"<gone>"»}`)
}

// Stored logs are correlated by pseudonyms, so these values must never change.
func TestPseudonymsAreStable(t *testing.T) {
	check(t, must(redact.WithPseudonyms([]byte("sixteen byte key"))), strings.ReplaceAll(`
		token=«k9Zq2x→SAME» {"password":"«k9Zq2x→SAME»"} redis://:«k9Zq2x→SAME»@cache
		token=«x7Wv4m→[REDACTED-b43fcd735a641e58]»`, "SAME", "[REDACTED-1d68791a48717dcc]"))
}

var examples = map[redact.Detector]string{
	redact.DetectKey:          "token=k9Zq2x",
	redact.DetectScheme:       "sent Bearer k9Zq2xW7a1B2c3D4",
	redact.DetectURL:          "redis://:k9Zq2x@cache",
	redact.DetectPhone:        "+65 9123 4567",
	redact.DetectJWT:          logtest.JWT,
	redact.DetectPrivateKey:   logtest.PEM("BEGIN") + logtest.Token("\n", logtest.Alnum, 64),
	redact.DetectVendorToken:  logtest.Token("ghp_", logtest.Alnum, 36),
	redact.DetectSignedURL:    logtest.Token("/a?X-Amz-Signature=", logtest.Hex, 64),
	redact.DetectCard:         "paid 4242424242424242",
	redact.DetectCommand:      "curl -u ada:k9Zq2x",
	redact.DetectSQL:          "IDENTIFIED BY 'k9Zq2x'",
	redact.DetectXML:          "<token>k9Zq2x</token>",
	redact.DetectPasswordHash: logtest.Token("$2b$12$", logtest.Alnum, 53),
	redact.DetectBase64:       "dXNlcj1hZGEgdG9rZW49azlacTJ4",
	redact.DetectEmail:        "ada@example.com",
	redact.DetectIP:           "192.0.2.7",
	redact.DetectIBAN:         "GB82WEST12345698765432",
	redact.DetectNationalID:   "123-45-6789",
}

func TestEachDetectorReportsItselfAndCanBeSwitchedOff(t *testing.T) {
	var fired []redact.Detector
	all := must(redact.WithDetectors(redact.Detectors()...), redact.WithHook(func(d redact.Detector) { fired = append(fired, d) }))
	for _, d := range redact.Detectors() {
		fired = nil
		in := examples[d]
		all.String(in)
		if !slices.Equal(fired, []redact.Detector{d}) {
			t.Errorf("%s: the hook was given %v", d, fired)
		}
		if got := must(redact.WithDetectors(redact.Detectors()...), redact.WithoutDetectors(d)).String(in); got != in {
			t.Errorf("without %s, %s still became %s", d, in, got)
		}
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for want, opt := range map[string]redact.Option{
		"more than 1000 keys": redact.WithKeys(slices.Repeat([]string{"a"}, 1001)...),
		`"--"`:                redact.WithKeys("--"),
		"missing closing )":   redact.WithPattern("p", "("),
		"built-in":            redact.WithPattern(redact.DetectKey, "a"),
		"the choices are":     redact.WithoutDetectors("nope"),
		"no quote":            redact.WithMask(`"`),
		"at least 16":         redact.WithPseudonyms([]byte("short")),
		"is nil":              redact.WithHook(nil),
	} {
		if r, err := redact.New(opt); r != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}
