package join

import (
	"bytes"
	"runtime"
)

// goroutineID returns the number of the calling goroutine, from the first line of its stack
// trace: "goroutine 17 [running]:".
//
// Goroutines share an effect's context, and a library's Transaction function does not derive a
// new one. So when an outbox is given that context while a transaction is open, nothing else
// tells whether the message is a part of that transaction. A wrong answer loses nothing: a
// rollback that would undo a write from outside its transaction fails the effect.
func goroutineID() string {
	var trace [32]byte
	line := trace[:runtime.Stack(trace[:], false)]
	id, _, _ := bytes.Cut(bytes.TrimPrefix(line, []byte("goroutine ")), []byte(" "))
	return string(id)
}
