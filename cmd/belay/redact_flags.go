package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay/core/redact"
)

// redactorFlags are the flags that configure a redactor.
type redactorFlags struct {
	keys, exempt, patterns, enable, disable []string
	phoneKeys                               []string
	phoneDigits                             []int
	mask                                    string
}

func (f *redactorFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVar(&f.keys, "key", nil, "also mask the values of these `keys`")
	flags.StringSliceVar(&f.exempt, "exempt-key", nil, "do not take these `keys` for sensitive")
	flags.StringSliceVar(&f.phoneKeys, "phone-key", nil, "also take the values of these `keys` for phone numbers")
	flags.IntSliceVar(&f.phoneDigits, "phone-digits", []int{3, 3}, "how many digits of a phone number to show, as `first,last`")
	flags.StringArrayVar(&f.patterns, "pattern", nil, "also mask what a regular expression matches, given as `name=regexp`")
	flags.StringSliceVar(&f.enable, "enable", nil, "switch on these `detectors`: email, ip, iban, national-id")
	flags.StringSliceVar(&f.disable, "disable", nil, "switch off these `detectors`")
	flags.StringVar(&f.mask, "mask", "[REDACTED]", "the `text` that replaces a secret")

	var names []cobra.Completion
	for _, d := range redact.Detectors() {
		names = append(names, string(d))
	}
	for _, flag := range []string{"enable", "disable"} {
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)))
	}
}

func (f *redactorFlags) redactor(extra redact.Option) (*redact.Redactor, error) {
	if len(f.phoneDigits) != 2 {
		return nil, errors.New("--phone-digits takes two numbers; write it as first,last")
	}
	opts := []redact.Option{
		extra, redact.WithPhoneKeys(f.phoneKeys...), redact.WithPhoneDigits(f.phoneDigits[0], f.phoneDigits[1]),
		redact.WithKeys(f.keys...), redact.WithExemptKeys(f.exempt...), redact.WithMask(f.mask),
		redact.WithDetectors(detectors(f.enable)...), redact.WithoutDetectors(detectors(f.disable)...),
	}
	for _, pattern := range f.patterns {
		name, expr, ok := strings.Cut(pattern, "=")
		if !ok {
			return nil, fmt.Errorf("--pattern %q has no name; write it as name=regexp", pattern)
		}
		opts = append(opts, redact.WithPattern(redact.Detector(name), expr))
	}
	return redact.New(opts...)
}

func detectors(names []string) (list []redact.Detector) {
	for _, name := range names {
		list = append(list, redact.Detector(strings.ToLower(strings.TrimSpace(name))))
	}
	return list
}
