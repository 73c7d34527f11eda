// Package librarytests runs real libraries with planted secrets, in successes and
// in failures, and checks that the redactor masks what they print.
package librarytests
