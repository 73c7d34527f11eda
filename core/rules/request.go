package rules

import (
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"time"
)

// Request is what is known of a request. Its account, nickname, IP, location and card
// are its signals. A zero field is one that the request lacks, and by default it matches
// no rule. A Request prints and logs without its card and its path.
type Request struct {
	Tenant, Account, Nickname string
	IP                        netip.Addr
	Location                  string
	BankCard                  string `redact:"mask"`

	// Method and Path are compared with [Rule.Methods] and [Rule.Routes]. Path is
	// percent-encoded, as [net/url.URL.EscapedPath] returns it.
	Method, Path string
	// OriginalPath is the path that the client sent, if it has been rewritten since. A
	// route matches if either path does.
	OriginalPath string

	// Unknown names the signals that the request has but that could not be read, such
	// as an address that a proxy garbled. Their fields are ignored. They match no
	// allowlist, and if a deny rule might have matched them, the request is denied with
	// [ReasonMissingSignal].
	Unknown Signals

	// Time decides which rules have expired. Zero means now.
	Time time.Time
}

// Signals is a set of a request's signals. Combine them with the | operator.
type Signals uint8

// The signals.
const (
	SignalAccount  Signals = 1 << account
	SignalBankCard Signals = 1 << bankCard
	SignalNickname Signals = 1 << nickname
	SignalIP       Signals = 1 << ip
	SignalLocation Signals = 1 << location
)

// LogValue implements [slog.LogValuer].
func (r Request) LogValue() slog.Value {
	var attrs []slog.Attr
	add := func(key, value string, present bool) {
		if present {
			attrs = append(attrs, slog.String(key, value))
		}
	}
	add("tenant", r.Tenant, r.Tenant != "")
	add("account", r.Account, r.Account != "")
	add("nickname", r.Nickname, r.Nickname != "")
	add("ip", r.IP.String(), r.IP.IsValid())
	add("location", r.Location, r.Location != "")
	add("bank_card", hidden, r.BankCard != "")
	return slog.GroupValue(attrs...)
}

// Format implements [fmt.Formatter].
func (r Request) Format(f fmt.State, _ rune) { fmt.Fprint(f, r.LogValue()) }

// emptySignals returns the signals that are empty once normalised.
func (r *Request) emptySignals() (fields fieldSet) {
	for f, empty := range [...]bool{
		account:  strings.TrimSpace(r.Account) == "",
		bankCard: !strings.ContainsAny(r.BankCard, "0123456789"),
		nickname: strings.TrimSpace(r.Nickname) == "",
		ip:       !r.IP.IsValid(),
		location: strings.TrimSpace(r.Location) == "",
	} {
		if empty {
			fields |= field(f).bit()
		}
	}
	return fields
}
