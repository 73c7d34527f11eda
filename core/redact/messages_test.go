package redact_test

import (
	"flag"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"

	"github.com/belay/belay/core/redact"
)

func TestAValueThatAnErrorQuotes(t *testing.T) {
	checkEverywhere(t, `
		invalid value "«k9Zq2x»" for flag -password: parse error
		invalid argument "«48a1»" for "-p, --pin" flag: strconv.ParseInt: parsing "«48a1»": invalid syntax
		net/http: invalid header field value "«k9Zq2x\n»" for key Authorization
		invalid value '«k9Zq2x»' for api_key
		envconfig.Process: assigning APP_PIN to Pin: converting '«48a1»' to type int. details: strconv.ParseInt: parsing "«48a1»": invalid syntax
		env: parse error on field "Password" of type "int": strconv.ParseInt: parsing "«plain words»": invalid syntax
		'password' expected type 'int', got unconvertible type 'string', value: '«k9Zq2x»'
		sql: Scan error on column index 2, name "api_token": converting driver.Value type []uint8 ("«k9Zq2x»") to a int64: invalid syntax
		[spec.password: Invalid value: "«k9, Zq»": too short, spec.port: Invalid value: "80a": not a number]
		read pin: strconv.Atoi: parsing "«48a1»": invalid syntax
		token mismatch: got "«k9Zq2x»", want "«m4Wt7c»"
		bad password: doesn't match, got '«o'brien»'
		invalid value "k9Zq2x" for flag -port: parse error
		invalid value "k9Zq2x" for flag -token-ttl: parse error
		invalid value "k9Zq2x" for the user who has no token
		get token: strconv.Atoi: parsing "soon": invalid syntax
		token lifetime: strconv.Atoi: parsing "k9Zq2x": invalid syntax
		password: expected "string", got "null"
		max_tokens: Invalid value: "k9Zq2x"
		{"password": true, "note": "got ", "id": "k9Zq2x"}`)
}

func TestTheErrorsOfFlagAndStrconv(t *testing.T) {
	const pin = `48"a1`
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Int("pin", 0, "")
	_, err := strconv.Atoi(pin)
	for _, err := range []error{flags.Parse([]string{"-pin", pin}), fmt.Errorf("read pin: %w", err)} {
		if got := redact.Default().String(err.Error()); strings.Contains(got, "48") || strings.Contains(got, "a1") {
			t.Errorf("got %s", got)
		}
	}
}

func TestBothSidesOfAChange(t *testing.T) {
	checkEverywhere(t, `
		plan: ~ password = "«old»" -> "«new»"
		plan: password: "«old»" => "«new»" (forces new resource)
		diff: Token: «k9Zq2x» != «m4Wt7c»
		password changed from "«old»" to "«new»"
		api_key was rotated from «k9Zq2x» to «m4Wt7c».
		plan: - password = "«old»" -> null
		{"field":"password","old":"«old»","new":"«new»","by":"ada"}
		{"before":"«old»","after":"«new»","column":"api_key","created_before":"2026"}
		GET /?token=«k9Zq2x» -> 200
		password changed from 192.0.2.7
		password reset from web to mobile`)
}

func TestHeredocs(t *testing.T) {
	checkEverywhere(t, `
		password = «<<EOT»⏎«k9 Zq⏎2x»⏎EOT⏎user = "ada"
		+ private_key = «<<-EOT»⏎      «k9Zq2x»⏎  EOT⏎+ user = "ada"
		password=«<<EOT»⏎time=2026-01-02T03:04:05Z msg=next`)
}

func TestAnElementThatAnAttributeNames(t *testing.T) {
	checkEverywhere(t, `
		<entry key="db.password">«k9 Zq»</entry><entry key="db.user">ada</entry>
		<string name="auth_token">«k9Zq2x»</string>
		<property name="password"><value>«k9Zq2x»</value></property>
		<property name="password">⏎  <value>«k9Zq2x»</value>⏎</property>
		<param id="a" name="password" type="string">«k9Zq2x»</param>
		<param name="password" value="«k9Zq2x»"></param>
		<saml:Attribute Name="password"><saml:AttributeValue>«k9Zq2x»</saml:AttributeValue></saml:Attribute>
		<key>APIKey</key>⏎<string>«k9Zq2x»</string>
		<param name="password"/><value>ada</value>
		<input type="password"> Keep me signed in</label>
		<label id="password">Password</label>`)
}

func TestARowOfATextTable(t *testing.T) {
	checkEverywhere(t, `
		| password | «k9Zq2x» |
		│ API_KEY         │ «k9Zq2x» │
		| password | created_at | address_line1 |`)
}

func TestANoteBetweenANameAndItsValue(t *testing.T) {
	checkEverywhere(t, `
		API key (production): «k9Zq2x»
		password (plain text): «k9Zq2x»
		password (optional): not set`)
}

func TestEscapesOutsideAString(t *testing.T) {
	check(t, nil, `
		value: «k9Zq2x»\nname: password
		password=«a"b\nsecret:» «k9Zq2x»`)
}

func TestANameThatEndsALineAfterAPrivateKeysFirstLine(t *testing.T) {
	check(t, nil, `{"a":"-----BEGIN PRIVATE KEY-----","password"⏎:"«k9Zq2x»"}`)
}
