package redact_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestSQLColumnsAndRows(t *testing.T) {
	checkEverywhere(t, strings.ReplaceAll(`
		INSERT INTO "users" ("name","password") VALUES ('o''hara','«it''s»'),('lin','«b, (c)»') RETURNING "id"
		INSERT INTO ~users~ (~pin~,~name~,~phone~) VALUES («4821»,"ada","139«00001→*****»234")
		insert into t(a, api_key, b) values (f(1, 2), crypt('«k9»', x), 'kept')
		INSERT INTO t (password, a) VALUES ('«ends in \»', 'kept')
		INSERT INTO t (a, password) VALUES ('it\'s', E'«k9»'), (NULL, DEFAULT)
		INSERT INTO [t] ([a],[token]) OUTPUT INSERTED.id VALUES (N'kept', N'«k9»')
		INSERT INTO t (a, token) SELECT 'kept', '«k9»' FROM u WHERE b = 'kept'
		INSERT INTO t (a, password)⏎VALUES⏎  ('kept', '«k9»'),⏎  ('kept', '«Zq»');⏎('x', 'kept')
		INSERT INTO t (⏎  a,⏎  secret,⏎  b⏎) VALUES (⏎  'kept',⏎  '«k9»',⏎  'kept'⏎)
		UPDATE t SET (a, password) = ('kept', '«k9»')
		WHERE (a, token) IN (('kept', '«k9»'), ('kept', '«Zq»'))
		WHERE "t"."token" NOT IN ('«k9»', '«Zq»') AND a IN ('kept')
		WHERE token LIKE '«k9%»' OR password <> '«Zq»' OR lower(secret) = '«2x»'
		WHERE '«k9»' = password AND phone IN (139«00001→*****»234, 7)
		UPDATE t SET password = CASE a WHEN 'kept' THEN '«k9»' ELSE '«Zq»' END, b = 'kept'
		WHERE token IN (SELECT t FROM u WHERE a = 'kept')
		INSERT INTO t (a, tokens, password_changed_at) VALUES ('kept', 812, '2026-03-01')`, "~", "`"))
}

func TestMoreSensitiveColumnsThanAreTracked(t *testing.T) {
	var columns, values []string
	for i := range 40 {
		columns, values = append(columns, fmt.Sprint("token", i)), append(values, "'«k9»'")
	}
	check(t, nil, "INSERT INTO t ("+strings.Join(columns, ",")+") VALUES ("+strings.Join(values, ",")+")")
}

func TestMoreSensitiveArgumentsThanAreTracked(t *testing.T) {
	const count = 40
	rows := strings.Repeat("(?),", count-1) + "(?)"
	arguments := strings.Repeat("«k9» ", count-1) + "«k9»"
	check(t, nil, `sql="INSERT INTO t (token) VALUES `+rows+`" args=[`+arguments+`]`)
}

func TestDatabaseErrors(t *testing.T) {
	checkEverywhere(t, `
		Key (tenant, api_token)=(7, «k9(Zq)») already exists.
		Key (password, name)=(«a, b, ada») already exists.
		Key (lower("apiKey"::text))=(«k9Zq2x») is still referenced from table "t".
		Key (phone)=(139«00001→*****»234) already exists.
		Key (token_id)=(4711) already exists.
		Duplicate entry '«7-k9'Zq»' for key 'users.idx_users_tenant_api_token_unique'
		Duplicate entry '«k9Zq2x»' for key 'token'
		Duplicate entry '4711' for key 'tokens.idx_tokens_user_id'
		Duplicate entry '4711' for key 'api_tokens.PRIMARY'
		Incorrect integer value: '«k9Zq2x»' for column 'pin' at row 1`)
}

func TestPlaceholdersStayAndTheirArgumentsDoNot(t *testing.T) {
	checkEverywhere(t, `
		UPDATE "t" SET "password"=$1,"token"=$12 WHERE secret = ? AND api_key = @p3 AND pin = :code
		ON CONFLICT (id) DO UPDATE SET "password"="excluded"."password", token = VALUES(token)
		{"args":["ada","«k9 Zq»",7],"sql":"SELECT 1 WHERE a = $1 AND token = $2 LIMIT $3"}
		sql="INSERT INTO t (password, a) VALUES (?, ?)" args="[«k9Zq2x» ada]"
		map[args:[«ada lovelace k9Zq2x»] sql:UPDATE t SET a = $1, password = $2]
		{"sql":"SELECT 1 WHERE a = $1","args":["kept"],"token":"«k9»"}
		password=«$123456»
		password=«@home»`)
}

func TestSQLExpressions(t *testing.T) {
	checkEverywhere(t, `
		WHERE token LIKE '%' || '«k9»' || '%' AND a = 'kept'
		WHERE token = '«k9»' || '«Zq»' AND a = 'kept'
		WHERE token LIKE BINARY '«k9»' OR password = BINARY '«Zq»'
		WHERE token REGEXP '«k9»' OR secret ~ '«Zq»' OR password == '«2x»'
		WHERE token IS NOT DISTINCT FROM '«k9»' AND [api_key] IN (N'«Zq»')
		WHERE token LIKE CONCAT('«k9»', b) AND password = md5('«two words»') AND a = 'kept'
		UPDATE t SET password =⏎  '«k9»' WHERE a = 'kept'
		password =⏎[kept]
		sql="UPDATE t SET a = $1, password = crypt($2, salt)" args="[kept «k9Zq2x»]"
		{"sql":"SELECT 1 WHERE token = ANY($1)","args":["«k9Zq2x»"]}
		[SQL] SELECT [a], c[1] FROM t WHERE b = ? AND token = ? [kept «k9Zq2x»] - 1.2ms
		UPDATE t SET password = DEFAULT, token = gen_random_uuid() WHERE secret = ANY($1)
		UPDATE t SET password = %(password)s WHERE token = #{token}
		SELECT 1 FROM a JOIN b ON a.token = b.session_token
		password=«DEFAULT» token=«md5(k9)»
		update failed for password=«%(k9Zq2x)s»`)
}

func TestSQLCommentsAndDollarQuotes(t *testing.T) {
	checkEverywhere(t, `
		INSERT INTO t (a, /* hashed, (salted) */ password) VALUES ('kept', '«k9»')
		INSERT INTO t (a, password /* hashed */) /* rows */ VALUES (/* a, b */ 'kept', '«k9»')
		INSERT INTO t (a, password) OVERRIDING SYSTEM VALUE VALUES ('kept', '«k9»')
		INSERT INTO t (a, password) VALUES ($$kept, too$$, $q$«it's $$ two»$q$)`)
}
