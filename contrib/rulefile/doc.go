// Package rulefile keeps rules in a YAML or JSON file, and reloads it when it changes.
//
//	version: 1
//	deny:                              # for every tenant
//	  - id: sanctions
//	    locations: [KP, IR]
//	    absolute: true
//	tenants:
//	  acme:
//	    allow:
//	      ips: [10.0.0.0/8]
//	      entries:                     # exemptions that a decision names
//	        - {id: auditor, accounts: [carol], expires: 2027-06-30}
//	    deny:
//	      - id: botnet
//	        priority: 10
//	        ips: {file: botnet.txt}    # one value on each line
//	      - id: refund-abuse
//	        note: Chargebacks in March.
//	        accounts: [mallory]
//	        methods: [POST]
//	        routes: ["/orders/{id}/refund"]
//	        expires: 2027-03-25 14:30 +01:00
//	        dry_run: true
//	# end
//
// [Read] reads a file once, and [Watch] follows it. The result of either is a store for
// rules.NewEngine. Both check that every tenant's rules compile, and report each problem with
// its file and line. While a file is watched, an edit that is broken is logged, and the last good
// rules stay in use.
//
// Every value is text, so NO is Norway and 007 keeps its zeros. An unknown field is
// an error. The last line is optional; [Watch] says what it is for.
//
// An expiry is a date, with or without a time of day. A date alone means the start of
// that day, and a time with no offset is in UTC. The usual spellings are read, and one
// with two meanings, such as 03/04/2027, is an error.
package rulefile
