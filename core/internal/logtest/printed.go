package logtest

import (
	"encoding/base64"
	"math/rand/v2"
	"strconv"
	"strings"
)

// printed has a text for each syntax in which a name and its value stand apart.
var printed = []string{
	`invalid value "k9Zq2x" for flag -token: pin: strconv.Atoi: parsing '48a1', got ("k9"), port: value: "8"`,
	`password = "a" -> "k9Zq2x" token: k9Zq2x != m4Wt7c, secret was changed from k9Zq2x to 'b' | pin | 482913 |`,
	"secret = <<-EOT\n  k9Zq2x\n  b\nEOT\nuser = ada",
	"<entry key=\"token\">k9Zq2x</entry><p name='pin'>\n<value>4821</value></p>",
	`INSERT INTO "t" ("a","password","phone") VALUES ('it''s','k9Zq2x',13900001234),($1,f(2,'x'),?)`,
	"insert into t (\n a,\n token\n) values (\n 'a\nb',\n 'k9Zq2x'\n);",
	`WHERE token NOT IN ('a','b') AND lower(secret) LIKE 'k9%' OR pin = :pin`,
	`sql="SELECT 1 WHERE token = $2" args="[a k9Zq2x]"`,
	"UPDATE t SET password =\n  'k9Zq2x', pin = md5('a') WHERE token LIKE '%' || 'k9' || $1",
	`INSERT INTO t (a, /* b */ password) VALUES ($$a$$, /* c */ $q$k9Zq2x$q$)`,
	`[SQL] SELECT [a], b[1] WHERE token = ? [k9Zq2x] - 1ms`,
	`{"stripe":{"a":{"b":1},"key":"k9Zq2x"}}`,
	`{"args":["a",7,{"b":1}],"sql":"SET password = $2, token = $3"}`,
	`Key (a, token)=(7, k9Zq2x) already exists. Duplicate entry 'k9' for key 't.idx_phone'`,
	`[{Value:k9Zq2x Name:TOKEN} {Name:/a/password Type:x Value:two words}]`,
	"- value: |\n    k9Zq2x\n  name: TOKEN\n- name: PIN\n  value: 4821\n",
	"data:\n  a: azlacTJ4\nkind: Secret\nstringData:\n  b: 'c'\n",
	"{\n \"d\": \"k9\",\n \"kty\": \"EC\",\n \"k\": [\n  1\n ]\n}",
	"credentials:\n  a: b\n  c:\n  - d\n  e: |\n    f: g\nphones:\n- 13900001234\n",
	"[db.secrets]\na = \"b\"\nc = '''\nd\n'''\n[e]\nsecret = \"\"\"f\"\"\"",
	"secret {\n  a: \"b\"\n}\ntoken:<a:\"b\" > credentials { c: 1 }",
	`[(b'cookie', b'a=b'), ["--token","x"], ["curl","-u","a:b"], ["pin",4821]]`,
	"args:\n- --password\n- x\n[\n \"token\",\n \"k9Zq2xW7\"\n]",
	" Token: (*string)(0xc0)((len=2) \"k9\"),\n Secret: ([]uint8) (len=1) {\n  00 7d |}|\n },\n[\"pin\"]=>\nstring(1) \"1\"",
	"--b\r\nContent-Disposition: form-data; name=\"token\"\r\n\r\nk9Zq2x\r\n--b--\r\n",
	"hello 3 auth app k9Zq2x: OK; \"AUTH\" \"k9Zq2xW7\"; acl setuser a >b\n*2\r\n$4\r\nAUTH\r\n$2\r\nk9\r\n",
	`the password for ada is 'k9Zq2xW7', token[k9Zq2xW7] API key provided: k9Zq2xW7.`,
	`parse "postgres://app:k9 Zq/x@db": invalid port ":k9 Zq" after host; invalid URL escape "%zz"`,
	"web | " + PEM("BEGIN") + "\nweb | " + Token("", Alnum, 64) + "\nweb | c2hvcnQ=\nweb | " + PEM("END"),
	"用户13900001234的验证码是482913，密码：“k9 Zq”，token：已过期；密钥＝k9Zq2x ＋8613900001234",
	"$2b$12$" + Token("", Alnum, 53) + " " + base64.StdEncoding.EncodeToString([]byte("user=ada password=k9Zq2x")),
	`<name>token</name><value>k9</value><add value="k9" key="Secret"/> {"card":{"number":"1234"}}`,
	`token=/run/secrets/a arn:aws:s:r:1:secret:b tcp secrets:8200 API_KEY_BILLING: ${A} sig=k9Zq2xW7`,
}

// Printed returns what a library might print, damaged in a few places, and
// perhaps with a prefix on each line or inside a string.
func Printed(r *rand.Rand) string {
	text := pick(r, printed)
	for range r.IntN(4) {
		from := r.IntN(len(text) + 1)
		to := min(len(text), from+r.IntN(8))
		other := pick(r, printed)
		text = text[:from] + pick(r, []string{"", pick(r, syntax), pick(r, names), other[r.IntN(len(other)):]}) + text[to:]
	}
	switch r.IntN(6) {
	case 0:
		return `{"msg":` + quote(text) + "}"
	case 1:
		return "msg=" + strconv.Quote(text)
	case 2:
		return "app | " + strings.ReplaceAll(text, "\n", "\napp | ")
	}
	return text
}

// markers turns the names that JSON uses into those that make other members sensitive.
var markers = strings.NewReplacer(`"user"`, `"kty"`, `"id"`, `"d"`, `"msg"`, `"kind"`, `"abc"`, `"Secret"`, `"order_id"`, `"data"`,
	`"max_tokens"`, `"args"`, `"7"`, `"token"`, `"k9Zq2x"`, `"--token"`, `"true"`, `"phone"`, `"null"`, `"token = $1"`,
	`"auth"`, `"name"`, `"PWD"`, `"value"`, `"session"`, `"name"`, `"tokens"`, `"value"`, `"Cookie"`, `"card"`, `"cvv"`, `"number"`,
	`"Bearer "`, `"Secret"`, `"Basic "`, `"pin"`, `"curl "`, `"curl"`, `"-u "`, `"-u"`, `"map["`, `"AUTH"`)

// PrintedJSON returns valid JSON with names and values apart, or with a printed
// text in one of its strings.
func PrintedJSON(r *rand.Rand) string {
	if r.IntN(4) == 0 {
		return "[" + quote(Printed(r)) + pick(r, []string{",", ",\n"}) + JSON(r) + "]"
	}
	member := pick(r, []string{`"name":"token"`, `"kind": "Secret"`, `"kty":"EC"`, `"type":"phone"`, `"sql":"token = $1"`})
	gap := pick(r, []string{"", "\n", "\n  "})
	label := func() string { return pick(r, []string{`"value":`, `"data": `, `"d":`, `"args":`, `"a":`}) }
	spaced := gap != ""
	return markers.Replace("{" + gap + label() + value(r, 2, spaced) + "," + gap + member + "," + gap + label() + value(r, 2, spaced) + gap + "}")
}
