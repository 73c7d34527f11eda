package redact_test

import (
	"encoding/base64"
	"net/url"
	"strings"
	"testing"

	"github.com/belay/belay/core/internal/logtest"
	"github.com/belay/belay/core/redact"
)

func TestURLsThatFailToParse(t *testing.T) {
	for _, sign := range []string{"/", "?", "#", " ", `"`, "%", "%z", "[", "^", `\`, ":/", "@/", "/#", "|"} {
		for _, form := range []string{"postgres://app:PASSWORD@db:5432/main?x=1", "redis://:PASSWORD@cache.example", "https://ada.l:PASSWORD@example.com/"} {
			address := strings.ReplaceAll(form, "PASSWORD", "k9Zq2x"+sign+"W7a1B2")
			texts := []string{"dial " + address + " failed"}
			if _, err := url.Parse(address); err != nil {
				texts = append(texts, err.Error())
			}
			for _, in := range texts {
				if got := redact.Default().String(in); strings.Contains(got, "k9Z") || strings.Contains(got, "W7") {
					t.Errorf("%s gives %s", in, got)
				}
			}
		}
	}
	checkEverywhere(t, `
		cannot parse 'postgres://app:«xxxxxx»@db/main': failed to parse as URL (invalid port ":«hunter»" after host)
		parse "postgres://app:«hunter»@db:54x2/main": invalid port ":54x2" after host
		parse "http://localhost:port/x": invalid port ":port" after host
		postgres://app:«1234/x»@db/main
		see http://example.com:8080 or write to ada@example.com`)
}

func TestTokensAsUsers(t *testing.T) {
	check(t, nil, strings.ReplaceAll(`
		https://«RANDOM»@git.example/a
		https://«RANDOM»:x-oauth-basic@git.example/a
		https://«RANDOM»:«x»@api.example/a
		nats://«hunter»@bus:4222
		postgres://billing_service_reader_2@db/main`, "RANDOM", logtest.Token("", logtest.Hex, 32)))
}

func TestPasswordHashes(t *testing.T) {
	checkEverywhere(t, strings.NewReplacer("SALT", logtest.Token("", logtest.Alnum, 16), "SUM", logtest.Token("./", logtest.Alnum, 41)).Replace(`
		row (7, «$2b$12$SALTSUM», null)
		got «$argon2id$v=19$m=65536,t=3,p=4$SALT$SUM», want none
		root:«$6$rounds=5000$SALT$SUM»:19000:0
		«pbkdf2_sha256$600000$SALT$SUM=» «SCRAM-SHA-256$4096:SALT==$SUM=:SUM=» «{SSHA}SUM»
		it costs $5$ or $2a$10$`))
}

func TestSecretsInsideBase64(t *testing.T) {
	token := logtest.Token("gh"+"p_", logtest.Alnum, 36)
	key := logtest.PEM("BEGIN") + "\n" + strings.Repeat(logtest.Token("", logtest.Alnum, 64)+"\n", 3) + logtest.PEM("END")
	for _, text := range []string{token, "a:" + token, "ab:" + token + "\n", key, logtest.JWT, "{\n  \"password\": \"k9?Zq>2x~\"}", "redis://:k9Zq2x@cache"} {
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawURLEncoding} {
			checkEverywhere(t, "blob=«"+encoding.EncodeToString([]byte(text))+"» n=1")
		}
	}
	check(t, nil, base64.StdEncoding.EncodeToString([]byte(`{"page":2,"sort":"created_at"}`)))

	encoded := base64.StdEncoding.EncodeToString([]byte(key))
	if got := written(nil, encoded[:76]+"\n"+encoded[76:152]+"\n"); strings.Contains(got, encoded[80:100]) {
		t.Errorf("wrapped base64 gives %q", got)
	}
}

func TestQualifiersAndNewNames(t *testing.T) {
	for name := range strings.FieldsSeq(`API_KEY_BILLING DB_PASSWORD_REPLICA passwordOldDb secret_key_base TOKEN_GITHUB_CI TOKEN_CACHE
		JWT_SECRET_REFRESH API_KEY_INTERNAL DB_PASSWORD_READER
		signature X-Hub-Signature-256 sig STRIPE_KEY openaiKey sendgrid.key dbpass sms_code id_card_no passport_no`) {
		check(t, nil, strings.ReplaceAll(`
			KEY=«k9Zq2xW7» n=1
			KEY: «k9Zq2xW7»
			{"KEY":"«k9Zq2xW7»","n":1}`, "KEY", name))
	}
	check(t, nil, `
		DB_PASSWORD_REPLICA=«hunter» PASSWORD_REUSE=5 TOKEN_CACHE=redis
		Stripe-Signature: «t=1700000000,v1=5257a869e7ec»
		password_ttl=k9Zq2x token_expires_at=k9Zq2x secretRef=k9Zq2x passwordChanged=k9Zq2x s3_key=k9Zq2x
		{"signature":"func(int32) error","sign":"-","tokens_used":812}
		signature: verification failed
		getTokenOnce: nothing there`)
}

func TestFalseAlarms(t *testing.T) {
	checkEverywhere(t, `
		md5=rL0Y20zC+Fzt72VPzMSkPw== n=1
		Sun Mar 01 10:15:00 +0530 2026
		token=/var/run/secrets/kubernetes.io/serviceaccount/token
		{"private_key":"./certs/tls.key","password":"${DB_PASSWORD}","secret":"projects/a/secrets/b/versions/1"}
		password: ${{ secrets.DB }}
		arn:aws:secretsmanager:eu-west-1:123456789012:secret:prod/db-AbC123
		secret=arn:aws:ssm:eu-west-1:123456789012:parameter/db
		dial tcp token:8443: connection refused
		scopes: secrets:write token:read
		bad token: %q
		private_key=certs/tls.key token=server.pem
		credentials: rawConn cannot be nil
		unexpected token: else
		csrf: sec-fetch-site header invalid
		token: «kqzxwvbnmtrd» is invalid
		password=«/x/y9» pin:«8200» password:«read» token=«/etc/k9Zq2xW7»
		password=«$ecret» secret=«${A:-k9Zq2x}»
		call +«1100→11**» «2026→**26» now
		declined for customer «424242424242→************»4242
		{"message":"«424242424242→************»4242 declined"}
		流水号：4242424242424242`)
}
