package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/core/rules"
)

// accessRecord is the fields of an access record that bear on rules.
type accessRecord struct {
	Time     recordTime      `json:"time"`
	ZapTime  recordTime      `json:"ts"`
	ID       string          `json:"request_id"`
	Method   string          `json:"method"`
	Path     string          `json:"path"`
	Status   json.RawMessage `json:"status"` // Only its presence matters.
	ClientIP string          `json:"client_ip"`
	Tenant   string          `json:"tenant"`
	Account  string          `json:"account"`
	Nickname string          `json:"nickname"`

	// The Rules middleware adds these. The oldest release writes only the first three.
	Reason      string `json:"rules"`
	RuleID      string `json:"rule_id"`
	DryRun      string `json:"rules_dry_run"`
	Signals     string `json:"rules_signals"`
	RulesTenant string `json:"rules_tenant"`
	RulesIP     string `json:"inner_client_ip"`
	Location    string `json:"rules_location"`
}

// parseAccessRecord reads a line of JSON, or of slog's text. It reports whether the line is
// an access record. Whatever a container runtime or a console encoder has put before the
// record is passed over.
func parseAccessRecord(line []byte) (r accessRecord, ok bool) {
	if !bytes.Contains(line, []byte("request_id")) {
		return r, false
	}
	brace := bytes.IndexByte(line, '{')
	if brace < 0 || json.Unmarshal(line[brace:], &r) != nil {
		r = accessRecord{}
		r.readText(string(line))
	}
	return r, r.ID != "" && r.Method != "" && r.Status != nil
}

// looksDamaged reports whether a line that is no access record has the fields of one.
func looksDamaged(line []byte) bool {
	return bytes.Contains(line, []byte("client_ip")) && bytes.Contains(line, []byte("method"))
}

// readText reads pairs of the form key=value and key="quoted value".
func (r *accessRecord) readText(line string) {
	fields := map[string]*string{
		"request_id": &r.ID, "method": &r.Method, "path": &r.Path, "client_ip": &r.ClientIP,
		"tenant": &r.Tenant, "account": &r.Account, "nickname": &r.Nickname, "rules_location": &r.Location,
		"rules": &r.Reason, "rule_id": &r.RuleID, "rules_dry_run": &r.DryRun, "rules_signals": &r.Signals,
		"rules_tenant": &r.RulesTenant, "inner_client_ip": &r.RulesIP,
	}
	for {
		before, after, found := strings.Cut(line, "=")
		if !found {
			return
		}
		key := before[strings.LastIndexAny(before, " \t")+1:]
		value, rest, _ := strings.Cut(after, " ")
		if strings.HasPrefix(after, `"`) {
			quoted, err := strconv.QuotedPrefix(after)
			if err != nil {
				r.ID = "" // The line was cut short.
				return
			}
			value, _ = strconv.Unquote(quoted) // QuotedPrefix has checked it.
			rest = after[len(quoted):]
		}
		line = rest
		switch {
		case key == "time":
			r.Time.read(value)
		case key == "status":
			r.Status = json.RawMessage(value)
		case fields[key] != nil:
			*fields[key] = value
		}
	}
}

// recordTime is a record's time as slog, zap or zerolog writes it. It is zero if it is in
// another form.
type recordTime struct{ at time.Time }

func (t *recordTime) UnmarshalJSON(data []byte) error {
	t.read(strings.Trim(string(data), `"`))
	return nil
}

func (t *recordTime) read(text string) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} {
		if at, err := time.Parse(layout, text); err == nil {
			t.at = at
			return
		}
	}
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds < 1e20 {
		for seconds > 1e11 { // It counts milliseconds, microseconds or nanoseconds.
			seconds /= 1000
		}
		t.at = time.UnixMicro(int64(seconds * 1e6))
	}
}

// signalNames are the names of the signals in rules_signals, and in a report.
var signalNames = []struct {
	signal rules.Signals
	name   string
}{
	{rules.SignalAccount, "account"},
	{rules.SignalNickname, "nickname"},
	{rules.SignalIP, "ip"},
	{rules.SignalLocation, "location"},
	{rules.SignalBankCard, "bank_card"},
}

// isAltered reports whether the log has masked a value or cut it short.
func isAltered(value string) bool {
	return strings.Contains(value, "[REDACTED") || strings.Contains(value, "***") || strings.HasSuffix(value, "…")
}

// request returns the request that the rules saw, as far as the record tells. The signals
// in lacked are those that the request had, or may have had, and the record does not show.
func (r *accessRecord) request() (request rules.Request, lacked rules.Signals) {
	ip := cmp.Or(r.RulesIP, r.ClientIP)
	values := map[rules.Signals]string{
		rules.SignalAccount: r.Account, rules.SignalNickname: r.Nickname, rules.SignalIP: ip, rules.SignalLocation: r.Location,
	}
	listed := strings.Split(r.Signals, ",")
	for _, s := range signalNames {
		had := values[s.signal] != "" || s.signal == rules.SignalLocation || s.signal == rules.SignalBankCard
		if r.Signals != "" {
			had = slices.Contains(listed, s.name)
		}
		if slices.Contains(listed, s.name+"?") {
			request.Unknown |= s.signal
		}
		value := values[s.signal]
		if !had {
			delete(values, s.signal)
		} else if value == "" || isAltered(value) {
			lacked |= s.signal
		}
	}

	request.Tenant = cmp.Or(r.RulesTenant, r.Tenant)
	request.Account = values[rules.SignalAccount]
	request.Nickname = values[rules.SignalNickname]
	request.Location = values[rules.SignalLocation]
	request.Method = r.Method
	request.Path = r.Path
	request.Time = cmp.Or(r.Time.at, r.ZapTime.at)
	if text := values[rules.SignalIP]; text != "" {
		var err error
		request.IP, err = netip.ParseAddr(text)
		if err != nil {
			lacked |= rules.SignalIP
		}
	}
	return request, lacked
}

// verdict returns what the rules did with the request. It is false if they did not decide.
func (r *accessRecord) verdict() (_ verdict, decided bool) {
	switch {
	case r.Reason == rules.ReasonNoMatch.String() || strings.HasPrefix(r.Reason, "allowed_"):
		return allowed, true
	case r.Reason != rules.ReasonDenied.String() && r.Reason != rules.ReasonMissingSignal.String():
		return allowed, false
	case r.DryRun == "rule_would_refuse":
		return flagged, true
	}
	// An engine that is in a dry run as a whole has still decided by the rules as written.
	return denied, true
}
