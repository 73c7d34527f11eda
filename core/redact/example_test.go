package redact_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"

	"github.com/belay/belay/core/redact"
)

func Example() {
	fmt.Println(redact.Default().String(`dial postgres://app:hunter2@db/main: {"api_key":"k9Zq2x","max_tokens":50}`))
	// Output: dial postgres://app:[REDACTED]@db/main: {"api_key":"[REDACTED]","max_tokens":50}
}

func ExampleNew() {
	r, err := redact.New(redact.WithKeys("pan"), redact.WithPattern("staff", `EMP-\d{6}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.String("cardPAN=A81 span=7 approved by EMP-204817"))
	// Output: cardPAN=[REDACTED] span=7 approved by [REDACTED]
}

func ExampleNewWriter() {
	logger := log.New(redact.NewWriter(os.Stdout, nil), "", 0)
	logger.Printf("config: %+v", struct{ User, Password string }{"ann", "hunter2"})
	// Output: config: {User:ann Password:[REDACTED]}
}

func ExampleRedactor_AddSecret() {
	r, err := redact.New()
	if err != nil {
		log.Fatal(err)
	}
	if err := r.AddSecret("correct horse"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.String("the driver rejected correct%20horse"))
	// Output: the driver rejected [REDACTED]
}

func ExampleSecret() {
	key := redact.NewSecret("hunter2")
	fmt.Println(key, len(key.Reveal()))
	// Output: [REDACTED] 7
}

func ExampleSetDefault() {
	logger := log.New(redact.NewWriter(os.Stdout, nil), "", 0)

	r, err := redact.New(redact.WithKeys("voucher"))
	if err != nil {
		log.Fatal(err)
	}
	redact.SetDefault(r)
	defer redact.SetDefault(nil)

	logger.Print("redeemed voucher=SPRING26")
	// Output: redeemed voucher=[REDACTED]
}

func ExampleRedactor_ContextWithBody() {
	r := redact.Default()
	ctx := r.ContextWithBody(context.Background(), "application/json", []byte(`{"password":"quince7204Lw"}`))

	_, err := strconv.Atoi("quince7204Lw")
	fmt.Println(r.For(ctx).String(err.Error()))
	// Output: strconv.Atoi: parsing "[REDACTED]": invalid syntax
}

func ExampleWithTag() {
	r, err := redact.New(redact.WithTag("masq", "secret"))
	if err != nil {
		log.Fatal(err)
	}
	type patient struct {
		Name    string
		Address string `masq:"secret"`
	}
	// A logger adapter makes this call for each value.
	masked, _ := r.Record().Child("patient").Value(patient{"ada", "12 St James's Square"}, redact.AsText)
	fmt.Printf("%+v\n", masked)
	// Output: {Name:ada Address:[REDACTED]}
}
