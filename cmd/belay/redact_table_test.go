package main

import (
	"bufio"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/belay/belay/core/redact"
)

// In these cases «a» is text that becomes the mask. All else must stay as it is.
var tables = map[string]string{
	"plain":                     "name,password,city\nada,«hunter»,London\nlin,,Xi'an\n",
	"tabs":                      "name\tAPI Key\n ada \t«a,b»\n",
	"semicolons":                "sep=;\r\nName;Passwort;Betrag\r\nada;«a,b»;1,50\r\n",
	"bars and CR":               "name|token\rada|«a»\rlin|«b»",
	"a mark and quotes":         "\ufeff\"password\",\"note\"\r\n\"«a\"\",\r\nb»\",\"one\r\ntwo, three\"\r\n\"«c»\",kept\r\n",
	"blanks":                    "name, password , city\nada,  \"«a,b»\" , London\n",
	"a title":                   "User passwords,,\nExported by,ada,\n\n,,\nid,Password (required),\n1,«a»,\n,,\n2,«b»,\n",
	"a bare title":              "User passwords\nExported by,ada\nid,password\n1,«a»\n",
	"a header again":            "user,secret\nada,«secret»\nuser,secret\n\nlin,«password»\n",
	"a second table":            "user,pin\nada,«4821»\n\nid,owner,token\n1,kept,«a»\n",
	"a second table, as wide":   "user,pin,city\nada,«4821»,Rome\n\nid,«owner»,token\n1,«lin»,«a»\n",
	"a title as wide":           "Accounts,2026-03-01,Internal\nid,name,password\n1,ada,«a»\n",
	"a first cell of two lines": "note,password\n\"one\ntwo\",«a»\n",
	"long and odd names":        "id,2FA enabled,When did you last log in?,E-mail (a@b.io),password\n1,yes,today,-,«a»\n",
	"a cell too many":           "a,password,b,c\n1,«x»,«y»,2,3\n1,«x»\n",
	"a stray quote":             "user\tpassword\nada\t«\"abc»\nlin\t«d\"e»\n",
	"Chinese":                   "用户名,密码,备注\n张三,«芝麻开门»,正常\n",
	"names and values":          "name,value\nDB_PASSWORD,«hunter»\nPORT,5432\n",
	"other detectors":           "tokens,order_id,url,secret\n812,4242424242424242,redis://:«k9Zq2x»@cache,«a»\n",
	"no sensitive name":         "id,kind,owner\n1,token,ada\n2,card,lin\n",
	"a log from Compose":        "web-1  | invalid password\nweb-1  | retrying\n",
	"a log with times":          "2026-01-02 10:00:00,123 bad token\n2026-01-02 10:00:01,456 retrying\n",
	"a log in prose":            "login failed, bad token\nretrying\nconnected, at last\n",
	"a log, and no rows":        "name,password\nstarted\nlogin token=«k9Zq2x», done\n",
}

var maskedPart = regexp.MustCompile(`(?s)«(.*?)»`)

func TestTables(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range tables {
		t.Run(name, func(t *testing.T) {
			in, want := maskedPart.ReplaceAllString(text, "$1"), maskedPart.ReplaceAllString(text, "[REDACTED]")
			if err := os.WriteFile("export.CSV", []byte(in), 0o600); err != nil {
				t.Fatal(err)
			}
			sources := []string{"-", "export.CSV"}
			if strings.HasPrefix(name, "a log") {
				sources = sources[:1]
			}
			for _, source := range sources {
				var stdout strings.Builder
				stderr, status := invoke(t, strings.NewReader(in), &stdout, "redact", source)
				if stdout.String() != want || status != 0 || stderr != "" {
					t.Errorf("%s gives status %d, stderr %q and\n%q, want\n%q", source, status, stderr, &stdout, want)
				}
			}
		})
	}
}

func TestTableOptionsAndErrors(t *testing.T) {
	for _, c := range []struct {
		name, args, stdin string
		stdout, stderr    string
		status            int
	}{
		{name: "one column", args: "--format csv", stdin: "password\nhunter\n", stdout: "password\n[REDACTED]\n"},
		{name: "a wrapped name", args: "--format csv", stdin: "id,\"API\nkey\"\n1,a\n", stdout: "id,\"API\nkey\"\n1,[REDACTED]\n"},
		{name: "an odd name", args: "--format csv", stdin: "id,Q1: why?,pin\n1,a,2\n", stdout: "id,Q1: why?,pin\n1,a,[REDACTED]\n"},
		{name: "as text", args: "--format text", stdin: "id,pin\n1,2\n", stdout: "id,pin\n1,2\n"},
		{name: "UTF-16", stdin: littleEndian("id\tpin\r\n1\t2\r\n"), stdout: "id\tpin\r\n1\t[REDACTED]\r\n"},
		{name: "a mask with the delimiter", args: "--mask a,b", stdin: "id,pin\n1,2\n", stdout: "id,pin\n1,\"a,b\"\n"},
		{name: "phones", args: "--phone-key to --phone-digits 3,4", stdin: "id,to\n1,13900001234\n", stdout: "id,to\n1,139****1234\n"},
		{name: "check", args: "--check", stdin: "title\nnote,pin,phone\n\"a\nb\",1,\nc,,13900001234\n", stdout: "-:3: key\n-:5: phone\n", status: 1},
		{name: "another encoding", args: "--format csv", stdin: "id,\xc3\xdc\xc2\xeb\n1,2\n", stdout: "id,\xc3\xdc\xc2\xeb\n1,2\n", stderr: "not UTF-8"},
		{name: "a long row", stdin: "id,pin\n1,2\n" + strings.Repeat("a", maxRowLen+1), stdout: "id,pin\n1,[REDACTED]\n", stderr: "line 3: it is longer", status: 2},
		{name: "an unknown format", args: "--format xlsx", stderr: "the choices are", status: 2},
		{name: "one number of digits", args: "--phone-digits 3", stderr: "first,last", status: 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			var stdout strings.Builder
			stderr, status := invoke(t, strings.NewReader(c.stdin), &stdout, strings.Fields("redact "+c.args)...)
			if stdout.String() != c.stdout || status != c.status || !strings.Contains(stderr, c.stderr) || c.stderr == "" && stderr != "" {
				t.Errorf("got status %d, stdout %.200q, stderr %q", status, &stdout, stderr)
			}
		})
	}
}

// With every detector off, a table comes out byte for byte, however it is broken.
func FuzzTablesKeepTheirBytes(f *testing.F) {
	for _, text := range tables {
		f.Add(text)
	}
	redactor, err := redact.New(redact.WithoutDetectors(redact.Detectors()...))
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, in string) {
		if strings.Count(in, `\`)+strings.Count(in, "%") > 8 {
			t.Skip("text that is encoded too many times is masked")
		}
		in = "name,value\n" + in
		lines := &lineReader{in: bufio.NewReader(strings.NewReader(in))}
		above := &preamble{redactor: redactor, lines: lines, isTable: true}
		out, err := io.ReadAll(above)
		if err != nil || above.header == nil {
			t.Fatalf("no header: %v", err)
		}
		rows := table{redactor: redactor, lines: lines, header: *above.header, confirmed: true}
		err = rows.redact(func(text string, _ int) error {
			out = append(out, text...)
			return nil
		})
		if err != nil || string(out) != in {
			t.Errorf("%q became %q, with error %v", in, out, err)
		}
	})
}
