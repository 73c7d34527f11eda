package redact

import "github.com/belay/belay/core/internal/scan"

// Detector names one way of finding secrets. A pattern from [WithPattern] is a
// detector with the name that it was given.
type Detector string

// Detectors that are on unless [WithoutDetectors] names them.
const (
	DetectKey          Detector = "key"           // the value of a sensitive key
	DetectScheme       Detector = "scheme"        // what follows Bearer or Basic
	DetectURL          Detector = "url"           // the password of a URL or DSN
	DetectPhone        Detector = "phone"         // a phone number, masked in part
	DetectJWT          Detector = "jwt"           // a JSON Web Token
	DetectPrivateKey   Detector = "private-key"   // the body of a PEM private key
	DetectVendorToken  Detector = "vendor-token"  // a token with a vendor's prefix
	DetectSignedURL    Detector = "signed-url"    // the secret of a webhook or pre-signed URL
	DetectCard         Detector = "card"          // a payment card, but for its last four digits
	DetectCommand      Detector = "command"       // a credential in a command line
	DetectSQL          Detector = "sql"           // a secret in an SQL statement or a database's error
	DetectXML          Detector = "xml"           // the content of a sensitive XML element
	DetectPasswordHash Detector = "password-hash" // a hash from bcrypt, Argon2 and the like
	DetectBase64       Detector = "base64"        // base64 whose decoded text holds a secret
)

// Detectors that are off unless [WithDetectors] names them.
const (
	DetectEmail      Detector = "email"
	DetectIP         Detector = "ip"
	DetectIBAN       Detector = "iban"
	DetectNationalID Detector = "national-id" // US social security and Chinese resident numbers
)

// Detectors that are always on. They appear only in reports.
const (
	DetectValue Detector = "value" // a value from AddSecret or from the request
	DetectTag   Detector = "tag"   // a field with a redact tag
	DetectLimit Detector = "limit" // a value past a limit, or whose marshaller panicked
)

// builtinNames returns the name of each built-in detector, by its number.
func builtinNames() []Detector {
	names := make([]Detector, scan.Patterns)
	for d := range scan.Patterns {
		names[d] = Detector(d.Name())
	}
	return names
}

// Detectors returns the detectors that can be switched on and off.
func Detectors() []Detector {
	var list []Detector
	for _, d := range scan.Switchable() {
		list = append(list, Detector(d.Name()))
	}
	return list
}
