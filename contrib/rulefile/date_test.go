package rulefile

import (
	"strings"
	"testing"
	"time"
)

func TestAnExpiryHoweverItIsTyped(t *testing.T) {
	for want, spellings := range map[string][]string{
		"2027-03-25T00:00:00Z": {
			"2027-03-25", "2027-3-25", "2027/03/25", "2027.03.25", "20270325", "'2027-03-25'", "2027–03–25", "２０２７-０３-２５",
			"2027年3月25日", "25/03/2027", "3/25/2027", "25.03.2027", "25 March 2027", "25-MAR-2027", "March 25, 2027", "Mar. 25th 2027",
			"Thursday, 25 March 2027", "the 25th of march 2027", "2027-03-25 UTC", "2027-03-24 24:00", "2027-03-25 12am", "3/25/2027 0:00",
		},
		"2027-03-25T14:30:00Z": {
			"2027-03-25T14:30:00Z", "2027-03-25t14:30z", "2027-03-25 14:30", "2027-03-25 14:30:00.000", "20270325T143000Z",
			"2027-03-25T15:30:00+01:00", "2027-03-25 15:30+01", "2027-03-25 09:30:00 -0500", "2027-03-25 20:00 UTC+5:30",
			"2027-03-26 00:30 GMT+10", "2027-03-25 14:30:00 +0000 UTC", "Thu, 25 Mar 2027 14:30:00 GMT", "Thu Mar 25 14:30:00 UTC 2027",
			"3/25/2027 2:30:00 PM", "March 25, 2027 at 2:30\u202fp.m.", "14:30 25.03.2027",
		},
		"2027-05-05T12:00:00Z":    {"5/5/2027 12 pm", "5 May 2027 12:00"},
		"2027-09-01T00:00:00.25Z": {"1 Sept 2027 00:00:00.25"},
	} {
		for _, text := range spellings {
			set, err := readTexts(t, "deny:\n  - id: a\n    accounts: [eve]\n    expires: "+text+"\n", "")
			if err != "" || set.Deny[0].Expires.Format(time.RFC3339Nano) != want {
				t.Errorf("%s: got %+v %s, want %s", text, set.Deny, err, want)
			}
		}
	}
}

func TestAnExpiryThatIsUnclearNamesTheCause(t *testing.T) {
	for cause, spellings := range map[string][]string{
		"write 2027-04-03 or 2027-03-04": {"03/04/2027", "3.4.2027", "3-4-2027 10:00"},
		"year of four digits":            {"25/03/27", "27-03-25", "March 25", "March 2027", "2027-03", "25-Mar-27"},
		"would move":                     {"30d", "24h", "1h30m", "2 weeks", "tomorrow", "in 3 days", "P30D", "next monday"},
		"leave the field out":            {"never", "None"},
		"bare number":                    {"1805932800", "46471", "46471.5", "2027", "0"},
		"not a day in the calendar":      {"2027-02-29", "2027-25-03", "31/31/2027", "0001-01-01", "31 April 2027"},
		"does not exist":                 {"2027-03-25 25:00", "2027-03-25 10:61", "2027-03-25 14:00 pm", "2027-03-25 10:00+25"},
		"weekday":                        {"Monday 25 March 2027"},
		"neither an English month":       {"2027-03-25 10:00 CST", "2027-03-25 10:00 Europe/Oslo", "25 März 2027", "soon"},
		"is not a date":                  {"2027-03-25 14.30", "2027-03-25+01:00", `""`, "2027-03-25 - 2027-04-01"},
		"empty or null":                  {"", "null"},
	} {
		for _, text := range spellings {
			_, err := readTexts(t, "deny:\n  - id: a\n    accounts: [eve]\n    expires: "+text+"\n", "")
			if !strings.HasPrefix(err, "rules.yaml:4: expires") || !strings.Contains(err, cause) {
				t.Errorf("%s: got %q, want %q", text, err, cause)
			}
		}
	}
}

// Whatever is accepted reads the same from its standard form.
func FuzzExpiry(f *testing.F) {
	f.Add("Thu, 25 Mar 2027 2:30:00.5 pm +01:00")
	f.Add("20270325T143000Z")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parseExpiry(text)
		if err != nil || got.Year() < 1970 || got.Year() > 9999 {
			return
		}
		if again, err := parseExpiry(got.Format(time.RFC3339Nano)); err != nil || !again.Equal(got) {
			t.Errorf("%q is %v, which reads as %v, %v", text, got, again, err)
		}
	})
}
