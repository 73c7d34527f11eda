package web

import (
	"fmt"
	"hash"
	"hash/crc32"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/redact"
)

func TestBadIdempotentOptionsPanicAtOnce(t *testing.T) {
	for name, opts := range map[string][]IdempotentOption{
		"WithService":            {WithService(strings.Repeat("s", 65))},
		"WithIdempotentMethods":  {WithIdempotentMethods()},
		"WithKeyFromHeader":      {WithKeyFromHeader("")},
		"WithKeyFromField":       {WithKeyFromField("")},
		"WithKeyFromFingerprint": {WithIgnoredBody(), WithKeyFromFingerprint(time.Second)},
		"WithKeyFromFunc":        {WithKeyFromFunc(nil)},
		"WithKeyScope":           {WithKeyScope(nil)},
		"WithIgnoredFields":      {WithIgnoredFields("a", "")},
		"WithFingerprintHash":    {WithFingerprintHash(func() hash.Hash { return crc32.NewIEEE() })},
		"WithKeyTTL":             {WithKeyTTL(1 << 62)},
		"WithInFlightWait":       {WithInFlightWait(-1)},
		"WithKeptStatuses":       {WithKeptStatuses(nil)},
		"WithHandlerTimeout":     {WithHandlerTimeout(0)},
		"WithMaxRequestBytes":    {WithMaxRequestBytes(0)},
		"WithMaxResponseBytes":   {WithMaxResponseBytes(3<<20 + 1)},
		"WithEncryption":         {WithEncryption(EncryptionKey{ID: "1", Secret: redact.NewSecret("short")})},
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.HasPrefix(got, "web: "+name+": ") {
					t.Errorf("want a panic that names %s, got %s", name, got)
				}
			}()
			NewIdempotency(idempotent.NewMemoryStore(), opts...)
		}()
	}
}
