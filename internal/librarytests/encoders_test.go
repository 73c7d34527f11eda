package librarytests

import (
	"bytes"
	"encoding/json"
	"fmt"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"strings"
	"testing"

	"github.com/davecgh/go-spew/spew"
	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/structpb"
)

type (
	variable struct{ Name, Value string }
	reversed struct{ Value, Name string }
	login    struct{ User, Phrase string }

	config struct {
		Owner        string
		Password     string
		ClientSecret *string
		APIKeys      []string
		Credentials  login
		Secrets      map[string]string
		Env          []variable
		Header       http.Header
		Args         []string
		Extra        map[string]any
		Region       string
	}
)

func newConfig(secret string) config {
	return config{
		Owner:        harmless,
		Password:     secret,
		ClientSecret: &secret,
		APIKeys:      []string{secret, secret},
		Credentials:  login{"ada", secret},
		Secrets:      map[string]string{"billing": secret},
		Env:          []variable{{"OWNER", harmless}, {"STRIPE_KEY", secret}, {"EDITOR", harmless}},
		Header:       http.Header{"Authorization": {"Token " + secret}, "From": {harmless}},
		Args:         []string{"--password", secret, "--owner", harmless},
		Extra:        map[string]any{"token": secret},
		Region:       harmless,
	}
}

// encoders print a value with its names, and with quotes where a value needs them.
var encoders = map[string]func(any) string{
	"JSON":          func(v any) string { return string(must(json.Marshal(v))) },
	"indented JSON": func(v any) string { return string(must(json.MarshalIndent(v, "", "\t"))) },
	"YAML":          func(v any) string { return string(must(yaml.Marshal(v))) },
	"compact YAML": func(v any) string {
		var b strings.Builder
		encoder := yaml.NewEncoder(&b)
		encoder.SetIndent(2)
		encoder.CompactSeqIndent()
		if err := encoder.Encode(v); err != nil {
			panic(err)
		}
		return b.String()
	},
	"TOML":      func(v any) string { return string(must(toml.Marshal(v))) },
	"go-spew":   func(v any) string { return spew.Sdump(v) },
	"Go syntax": func(v any) string { return fmt.Sprintf("%#v", v) },
}

func TestEncoders(t *testing.T) {
	for name, encode := range encoders {
		t.Run(name, func(t *testing.T) {
			for _, secret := range append(slices.Clone(secrets), head+"\n"+tail+"\n") {
				masks(t, encode(newConfig(secret)))
				// A value before its name is masked only in a whole record.
				masksAsRecord(t, encode(map[string][]reversed{"env": {{harmless, "OWNER"}, {secret, "DB_PASSWORD"}, {harmless, "EDITOR"}}}))
			}
		})
	}
}

func TestFormatsWithNoQuotes(t *testing.T) {
	for _, secret := range []string{head + tail, head + " and " + tail, head + "'" + tail, head + "/?#" + tail} {
		c := newConfig(secret)
		c.Args[1] = head + tail // Nothing shows where an argument with blanks ends.
		masks(t, fmt.Sprintf("%+v", c))
		masks(t, spew.Sprintf("%+v", c))
		masks(t, spew.Sprintf("%#v", c))
	}
}

func TestSpewOfBytes(t *testing.T) {
	masks(t, spew.Sdump(struct {
		PrivateKey []byte
		Owner      string
	}{[]byte(head + `}"` + tail), harmless}))
}

func TestKubernetesSecret(t *testing.T) {
	for name, encode := range encoders {
		if name == "TOML" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			masksAsRecord(t, encode(map[string]any{
				"apiVersion": "v1", "kind": "Secret", "metadata": map[string]string{"name": harmless},
				"data": map[string]string{"url": head + tail}, "stringData": map[string]string{"dsn": head + " " + tail},
			}))
		})
	}
}

const schema = `name: "config.proto" syntax: "proto3"
	message_type { name: "Var"
		field { name: "name" number: 1 type: TYPE_STRING }
		field { name: "value" number: 2 type: TYPE_STRING } }
	message_type { name: "Config"
		field { name: "password" number: 1 type: TYPE_STRING }
		field { name: "api_keys" number: 2 type: TYPE_STRING label: LABEL_REPEATED }
		field { name: "credentials" number: 3 type: TYPE_MESSAGE type_name: ".Var" }
		field { name: "env" number: 4 type: TYPE_MESSAGE type_name: ".Var" label: LABEL_REPEATED }
		field { name: "owner" number: 5 type: TYPE_STRING } }`

func TestProtobuf(t *testing.T) {
	var file descriptorpb.FileDescriptorProto
	if err := prototext.Unmarshal([]byte(schema), &file); err != nil {
		t.Fatal(err)
	}
	descriptor := must(protodesc.NewFile(&file, nil)).Messages().ByName("Config")
	for _, secret := range secrets {
		typed := dynamicpb.NewMessage(descriptor)
		text := fmt.Sprintf(`password: %[1]q api_keys: [%[1]q, %[1]q] credentials { value: %[1]q } owner: %[2]q
			env { name: "DB_PASSWORD" value: %[1]q } env { name: "OWNER" value: %[2]q }`, secret, harmless)
		if err := prototext.Unmarshal([]byte(text), typed); err != nil {
			t.Fatal(err)
		}
		untyped := must(structpb.NewStruct(map[string]any{"password": secret, "region": harmless}))
		for _, m := range []proto.Message{typed, untyped} {
			masks(t, fmt.Sprint(m))
			masks(t, prototext.Format(m))
			masks(t, protojson.Format(m))
		}
	}
}

func TestDumpOfAMultipartRequest(t *testing.T) {
	for _, secret := range secrets {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		for _, field := range []variable{{"user", harmless}, {"user[password]", secret}, {"note", harmless}} {
			if err := form.WriteField(field.Name, field.Value); err != nil {
				t.Fatal(err)
			}
		}
		if err := form.Close(); err != nil {
			t.Fatal(err)
		}
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/login", &body)
		request.Header.Set("Content-Type", form.FormDataContentType())
		masks(t, string(must(httputil.DumpRequest(request, true))))
	}
}
