package request

import "testing"

func TestEveryRPCCodeButOKIsAFailure(t *testing.T) {
	for code := range RPCCode(100) {
		if isFailure := code.Status() >= 400; isFailure != (code != 0) {
			t.Errorf("the code %d, %s, has the status %d", code, code, code.Status())
		}
	}
}

func TestARefusalsRPCCodeSaysWhetherToRetry(t *testing.T) {
	for code, want := range map[string]string{
		CodeDenied:           "permission_denied",
		CodeStoreUnavailable: "unavailable",
		CodeRateLimited:      "resource_exhausted",
		CodeKeyMismatch:      "invalid_argument",
		CodeKeyInFlight:      "aborted",
		CodeKeyHeld:          "failed_precondition",
		CodeResponseNotKept:  "already_exists",
		CodeBodyConsumed:     "internal",
	} {
		if got := (&Refusal{Code: code}).RPCCode().String(); got != want {
			t.Errorf("%s is reported as %s, want %s", code, got, want)
		}
	}
}
