// Package compattests shows that what one release stores, another opens.
//
// The program in the folder "instance" uses only the released API. It is compiled twice,
// against the released commit and against this checkout. One build stores a record of
// every format, and the other must then find each as it was left.
package compattests
