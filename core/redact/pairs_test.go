package redact_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/belay/belay/core/internal/logtest"
	"github.com/belay/belay/core/redact"
)

// checkEverywhere is check for each case as it is, inside a JSON string, quoted
// twice, and with a container's prefix on each line.
func checkEverywhere(t *testing.T, cases string) {
	t.Helper()
	check(t, nil, cases)
	checkAsRecords(t, cases)
	for c := range strings.SplitSeq(strings.TrimSpace(cases), "\n") {
		in, want := expand(strings.TrimLeft(c, "\t"))
		if strings.Count(in, "\n") != strings.Count(want, "\n") {
			continue // Lines that are dropped take their prefixes with them.
		}
		for _, prefix := range []string{"web-1  | ", "2026-03-01T10:15:00.5Z stderr F ", "Mar  1 10:15:00 host app[71]: "} {
			frame := func(s string) string { return prefix + strings.ReplaceAll(s, "\n", "\n"+prefix) + "\n" }
			if got := written(nil, frame(in)); got != frame(want) {
				t.Errorf("with a prefix\n  in %s got %swant %s", frame(in), got, frame(want))
			}
		}
	}
}

// checkAsRecords runs each case through String, as it is and inside strings.
func checkAsRecords(t *testing.T, cases string) {
	t.Helper()
	inJSON := func(s string) string {
		text, _ := json.Marshal(map[string]string{"detail": s})
		return string(text)
	}
	twice := func(s string) string { return "body=" + strconv.Quote(inJSON(s)) }
	for c := range strings.SplitSeq(strings.TrimSpace(cases), "\n") {
		in, want := expand(strings.TrimLeft(c, "\t"))
		for _, wrap := range []func(string) string{strings.Clone, inJSON, twice} {
			if got := redact.Default().String(wrap(in)); got != wrap(want) {
				t.Errorf("String\n  in %s\n got %s\nwant %s", wrap(in), got, wrap(want))
				break
			}
		}
	}
}

func TestNameAndValueObjects(t *testing.T) {
	checkEverywhere(t, `
		[{"name":"DB_PASSWORD","value":"«k9 Zq»"},{"name":"PORT","value":"5432"}]
		[{"value":"5432","name":"PORT"},{"value":"«k9}Zq»","type":"text","name":"API_KEY"}]
		{"ParameterKey":"DbPassword","Tags":{"value":"kept"},"ParameterValue":"«hunter»"}
		{"key":"db.password","value":«{"stringValue":"k9Zq2x"}→"[REDACTED]"»}
		{"name":"pin","value":«4821→"[REDACTED]"»}
		{"op":"replace","path":"/password","value":"«hunter»"}
		{"type":"mobile","value":"139«00001→*****»234"}
		[{Name:DB_PASSWORD Value:«two words»} {Name:PORT Value:5432}]
		[{Value:«k9Zq2x» Name:/prod/db/password} {Value:5432 Name:PORT}]
		[]main.Var{main.Var{Name:"TOKEN", Value:"«k9Zq2x»"}, main.Var{Name:"A", Value:"b"}}
		[map[name:SECRET value:«k9Zq2x»] map[name:A value:b]]
		{'value': '«k9Zq2x»', 'key': 'x-api-key'}
		env:{name:"A" value:"b"} env:{name:"TOKEN"  value:"«k9Zq2x»"}
		value=«k9Zq2x» name=API_KEY
		- name: API_KEY⏎  value: «a»⏎- name: PIN⏎  value: «4821»
		set key=db_password value=«k9Zq2x» user=ada
		<add value="«k9Zq2x»" key="ApiKey"/><add key="Mode" value="fast"/>
		<property><name>fs.secret.key</name><value>«k9Zq2x»</value></property>
		{⏎  "name": "DB_PASSWORD",⏎  "labels": {⏎    "value": "kept"⏎  },⏎  "value": "«k9Zq2x»"⏎},⏎{⏎  "value": "5432"⏎}
		env:⏎- name: TOKEN⏎  value: «secret sauce»⏎- name: PORT⏎  value: "5432"
		- name: "API_KEY"⏎  note: billing⏎  value: '«k9Zq2x»'⏎- value: kept
		env {⏎  name: "TOKEN"⏎  value: "«k9Zq2x»"⏎}⏎env {⏎  value: "kept"⏎}
		[[env]]⏎name = "TOKEN"⏎value = "«k9Zq2x»"⏎[[env]]⏎value = "kept"
		{"card":{"brand":"visa","number":"«1234»"},"number":7}
		{"session":{"user":"ada","id":"«k9»"},"api":{"key":"«k9»"},"cache":{"key":"a"},"card":[{"number":"«1»"},{"number":"«2»"}]}
		[{"name":"token"},{"name":"limit","value":"20"}]
		name=password⏎level=info value=3
		- name: TOKEN⏎  valueFrom:⏎    secretKeyRef:⏎      key: token⏎      name: api`)
}

func TestAValueOnALineBeforeItsName(t *testing.T) {
	const cases = `
		[⏎ {⏎  "value": "kept",⏎  "name": "A"⏎ },⏎ {⏎  "value": "«k9Zq2x»",⏎  "name": "TOKEN"⏎ }⏎]
		- value: kept⏎  name: A⏎- value: «k9Zq2x»⏎  note: x⏎  name: TOKEN
		- value: |⏎    «k9Zq2x»⏎  name: TOKEN
		apiVersion: v1⏎data:⏎  url: «azlacTJ4»⏎  tls.crt: «azlacTJ5»⏎kind: Secret⏎metadata:⏎  name: db
		{⏎  "data": {⏎    "url": "«azlacTJ4»"⏎  },⏎  "kind": "Secret"⏎}
		{⏎  "d": "«k9Zq2x»",⏎  "kty": "EC",⏎  "x": "public"⏎}`
	checkAsRecords(t, cases)
	check(t, nil, `{⏎ "d": "«`+logtest.Token("", logtest.Alnum, 43)+`»",⏎ "kty": "EC"⏎}`)
	// The Writer has passed those lines on by then, however the input is cut.
	in := "- value: k9Zq2x\n  name: TOKEN\n"
	if got := written(nil, in); got != in {
		t.Errorf("the Writer gives %q", got)
	}
}

func TestLists(t *testing.T) {
	checkEverywhere(t, `
		["tool","--password","«hunter»","--force"]
		["tool" "--api-key" "«two words»"]
		['tool', '--token', '«abc»', '-v']
		[⏎  "--password",⏎  "«hunter»",⏎  "kept"⏎]
		args:⏎- --token⏎- «hunter»⏎- kept
		["mysql","-uroot","-p«k9Zq2x»","shop"]
		["/usr/bin/curl", "-u", "ada:«k9Zq2x»", "https://example.com"]
		[["user","ada"],["password","«hunter»"]]
		[(b'cookie', b'«a=b»'), (b'accept', b'*/*')]
		["Accept","*/*","Authorization","Bearer «abc»","X-Auth-Token","«k9Zq2xW7»"]
		[[user ada] [password «k9Zq2xW7»]]
		["--password","--force"]
		["password","address_line1","token","X-B3-TraceId"]
		[["username","password"],["password","email"]]
		func login(user, password, realm string)`)
}

func TestEverythingUnderASensitiveKey(t *testing.T) {
	checkEverywhere(t, `
		credentials:⏎  user: «ada»⏎  keys:⏎  - «one»⏎  - "«two»"⏎  on: true⏎port: 80
		db:⏎  secrets:⏎  - «one»⏎  - name: «two»⏎  port: 80
		api_keys:⏎  «k9Zq2xW7»: «ada»⏎port: 80
		secrets:⏎  pem: |⏎    «a: b»⏎    «c»⏎port: 80
		phones:⏎- 139«00001→*****»234⏎port: 80
		  password: «my 2nd! word» # rotate⏎  port: 80
		  password: !!binary «azlacTJ4»
		  password: '«folded»⏎    «text'»⏎  port: 80
		password = «two words»
		[credentials]⏎user = "«ada»"⏎⏎# note⏎pin = «12»⏎[server]⏎port = 80
		[db.secrets]⏎  main = '«k9Zq2x»'⏎[db.pool]⏎  size = 8
		[secrets.config]⏎a = "«k9»"⏎[credentials."my host"]⏎b = "«k9»"⏎[log]⏎c = "kept"
		"credentials":⏎  "user": "«ada»"⏎# note⏎  b: «c»⏎"port": 80
		tokens:⏎  github: «k9Zq2xW7»⏎  input: 812
		args:⏎- --password⏎- |⏎  «k9Zq2x»⏎- kept
		secret = '''⏎«k9Zq2x»⏎'''⏎port = 80
		secret = """«k9 "Zq»""" port = 80
		credentials {⏎  user: "«ada»"⏎  inner {⏎    id: «7»⏎  }⏎}⏎port: 80
		credentials { «user: "ada"» } port: 80
		credentials:<«user:"ada"» > port:80
		kind: Secret⏎metadata:⏎  name: db-secret⏎data:⏎  url: «azlacTJ4»⏎type: Opaque⏎---⏎kind: ConfigMap⏎data:⏎  mode: fast
		{"data":{"url":"«azlacTJ4»"},"kind":"Secret","stringData":{"a":"«b»"},"type":"Opaque"}
		{"keys":[{"d":"«k9Zq»","kty":"RSA","n":"public","p":"«2xW7»"},{"kty":"oct","k":"«a1B2»","kid":"7"}]}
		auth:⏎  enabled: yes⏎  mode: oidc
		secret:⏎  secretName: db⏎  defaultMode: 420
		imagePullSecrets:⏎- name: registry
		token:⏎port: 80`)
	check(t, nil, `
		2026/03/01 10:15:00 config api_keys:⏎    - «k9Zq2x»⏎port: 80
		cannot refresh token:⏎	main.go:12 +0x1d`)
}

func TestTypedDumps(t *testing.T) {
	checkEverywhere(t, `
		 Password: (string) (len=9) "«two words»",⏎ Port: (int) 80
		 Token: (*string)(0xc000014070)((len=6) "«k9Zq2x»"),
		 PIN: (int) «4821»,
		 Token: (*string)(<nil>),
		 Password: (string) "",
		 (string) (len=6) "secret": (interface {}) (string) (len=6) "«k9Zq2x»"
		 APIKeys: ([]string) (len=1 cap=1) {⏎  (string) (len=6) "«k9Zq2x»"⏎ },⏎ Port: (int) 80
		 Secret: ([]uint8) (len=2 cap=2) {⏎  «00000000  7d 22  |}"|»⏎ },⏎ Port: (int) 80
		 Name: (string) (len=5) "TOKEN",⏎ Value: (string) (len=6) "«k9Zq2x»"⏎}
		(main.C){User:(string)ada Password:(string)«k9Zq2x» Port:(int)80}
		["token"]=>⏎string(6) "«k9Zq2x»"`)
}

func TestMultipartBodies(t *testing.T) {
	const part = "--b\r⏎Content-Disposition: form-data; name="
	checkEverywhere(t, part+`"user"`+"\r⏎\r⏎ada\r⏎"+part+`"password"`+"\r⏎Content-Type: text/plain\r⏎\r⏎«two words»\r⏎--b--\n"+
		part+"token\r⏎\r⏎«k9Zq2x»\r⏎--b--\n"+
		part+`"secret"; filename="a.txt"`+"\r⏎\r⏎«one»\r⏎«two\r⏎→»--b--")
}

func TestRedisCommands(t *testing.T) {
	checkEverywhere(t, `
		auth «hunter»: OK
		auth app «hunter»: WRONGPASS invalid username-password pair
		AUTH default «k9Zq2xW7»
		[hello 3 auth default «hunter» setname worker]
		hello 3 auth app «k9Zq2x»: map[proto:3]
		1700000000.1 [0 127.0.0.1:5] "AUTH" "«k9Zq2xW7»"
		["config","set","requirepass","«hunter»"]
		config set masterauth «hunter»: OK
		acl setuser app on >«hunter» ~* +@all
		migrate db 6379 k 0 50 auth «hunter» keys a
		auth succeeded user42x
		auth token expired
		requirepass is not set
		az login -u ada -p «hunter»
		docker run -p 80:80 login`)
	checkAsRecords(t, "*3\r⏎$4\r⏎AUTH\r⏎$3\r⏎app\r⏎$6\r⏎«hunter»\r⏎")
}

func TestSecretsInSentences(t *testing.T) {
	checkEverywhere(t, `
		password «hunter2»
		using token «k9Zq2xW7» for ada
		your API key is «k9Zq2xW7».
		password for ada: «p@ssword»
		secret changed to '«k9Zq2xW7»'
		the verification code is «482913»
		«482913» is your verification code
		token[«k9Zq2xW7»] user[ada]
		password hashed with argon2id
		password argon2id is slow
		token v1.2.3 expired 1h30m ago
		token ada@example.com revoked
		secret kube-system/db-creds-2 created
		session 8f3a9c21 opened
		credentials /etc/app/v2.json loaded
		invalid password for user42`)
}

func TestPrivateKeysWithAPrefixOnEachLine(t *testing.T) {
	lines := []string{logtest.PEM("BEGIN"), "«" + logtest.Token("", logtest.Alnum+"+/", 64) + "»", "«c2hvcnQ=»", logtest.PEM("END"), "done"}
	for _, form := range []string{
		"db_1 | LINE", "\x1b[36mweb-1  |\x1b[0m LINE", "Mar  1 10:15:00 host app[71]: LINE", "I0301 10:15:00.123 7 main.go:12] LINE",
		`{"log":"LINE\n","stream":"stdout"}`, `time=10:15 msg="LINE" pid=7`, "web | LINE⏎db  | checkpoint complete",
	} {
		var text []string
		for _, line := range lines {
			text = append(text, strings.ReplaceAll(form, "LINE", line))
		}
		check(t, nil, strings.Join(text, "⏎"))
	}
	check(t, nil, `["`+strings.Join(lines[:4], `" "`)+`"]`)
}

func TestAnOpenObjectEndsWithItsRecord(t *testing.T) {
	const next = `{"level":"info","value":"kept"}` + "\nplain text\n"
	for _, cut := range []string{
		`{"name":"password",`, "credentials:", `secret = """`, "[credentials]", "INSERT INTO t (password) VALUES (", `"--password",`,
	} {
		if got := written(nil, cut+"\n"+next); !strings.HasSuffix(got, next) {
			t.Errorf("after %s the next records become %q", cut, got)
		}
	}
}

func TestATextThatMakesTheReadersGoInCirclesIsMaskedWhole(t *testing.T) {
	// Each of these objects holds all the later ones.
	in := strings.Repeat("{name:token a:", 2000) + "{name:token value:k9Zq2x}"
	if got := redact.Default().String(in); got != "[REDACTED]" {
		t.Errorf("got %.80s", got)
	}
	// A long list is no such text.
	check(t, nil, "["+strings.Repeat(`{"value":"«k9»","name":"token"},`, 2000)+"1]")
}

func TestTheKeyOfANamedObject(t *testing.T) {
	checkEverywhere(t, `
		{"stripe":{"env":"kept","limits":{"a":1},"key":"«k9»"}}
		{"cache":{"env":"kept","key":"kept"},"stripe":{"env":"kept"},"key":"kept"}`)
}

func TestMoreFormsOfNestedValues(t *testing.T) {
	checkEverywhere(t, `
		fields {⏎  key: "password"⏎  value {⏎    string_value: "«k9»"⏎  }⏎}⏎fields {⏎  key: "a"⏎  value {⏎    string_value: "kept"⏎  }⏎}
		[secrets] # production⏎a = "«k9»"⏎[server]⏎a = "kept"
		tokens:⏎  gitlab: «mangopapaya»⏎  input: 812⏎  lifetime: 1h30m`)
}

func TestRedisMonitorAndErrors(t *testing.T) {
	checkEverywhere(t, `
		1772360100.1 [0 10.0.0.7:51234] "auth" "«hunter»"
		1772360100.1 [0 10.0.0.7:51234] "AUTH" "kept" "«hunter»"`+
		"\nERR unknown command `hello`, with args beginning with: `3`, `auth`, `default`, `«k9Zq2x71»`, ")
}

func TestMoreNamesAndSentences(t *testing.T) {
	checkEverywhere(t, `
		STRIPE_KEY_EU=«k9» SSH_KEY_DEPLOY=«Zq» github_pat=«2x» STRIPE_KEY_ID=kept SSH_KEY_PATH=kept
		password «Grüße2026!»
		password «*k9Zq2x71»
		unexpected token *ast.Ident2
		新密码为「«芝麻开门»」
		密码（明文）：«k9Zq2x»
		应用凭证（AppSecret）：«k9Zq2x»
		刷新token: 上下文已取消
		password: env:DB_PASSWORD
		password: «env:k9Zq2x»
		secret: https://shop.vault.azure.net/secrets/db
		secret: «https://shop.example.com/secrets/k9Zq2x»`)
}

func TestAPartWithNoBoundaryDoesNotSwallowTheLog(t *testing.T) {
	in := "Content-Disposition: form-data; name=\"password\"\n\nk9Zq2x\n" + strings.Repeat("more\n", 250) + "kept\n"
	if got := written(nil, in); strings.Contains(got, "k9Zq2x") || !strings.HasSuffix(got, "more\nkept\n") {
		t.Errorf("got %q", got)
	}
}
