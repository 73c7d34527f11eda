// Package tutorialtests runs every step of docs/tutorial.md, and checks what each prints.
package tutorialtests
