package redact_test

import (
	"fmt"
	"log"

	"github.com/belay/belay/core/redact"
)

func ExampleRedactor_String_sql() {
	statement := `INSERT INTO users (name, password) VALUES ('ada', 'hunter2')`
	fmt.Println(redact.Default().String(statement))
	// Output: INSERT INTO users (name, password) VALUES ('ada', '[REDACTED]')
}

func ExampleWithPhoneDigits() {
	r, err := redact.New(redact.WithPhoneKeys("recipient"), redact.WithPhoneDigits(3, 4))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.String(`{"recipient":"13900001234"}`))
	// Output: {"recipient":"139****1234"}
}
