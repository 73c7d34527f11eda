//go:build !purego

package prefilter

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

var hasVector = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2

const (
	block    = 32   // bytes read at once
	pageSize = 4096 // the smallest unit of memory protection
	// overRead is the most bytes that can be read past the end of a text.
	overRead = block + lag + 2
)

// proposeBlocks reads n blocks at p, and sets bit k of list if a trigger may
// begin at the position k-lag. What it reads past the end of a text can only add
// proposals.
//
//go:noescape
func proposeBlocks(t *table, p *byte, n int, list *proposals)

// Next returns the first position at or after from where a trigger lies wholly
// inside s, and the tags of all that begin there. With none, the tags are zero.
func (f *Filter) Next(s string, from int) (int, Tags) {
	// Like the runtime's IndexByte, read past the end only within the last
	// byte's page. The few texts that end near a page's end take the other form.
	data := unsafe.Pointer(unsafe.StringData(s))
	if !f.vector || (uintptr(data)+uintptr(len(s))-1)%pageSize >= pageSize-overRead {
		return f.nextPortable(s, from)
	}
	for ; from < len(s); from += chunk - lag {
		var list proposals
		size := min(len(s)-from+lag, chunk)
		proposeBlocks(f.table, (*byte)(unsafe.Add(data, from)), (size+block-1)/block, &list)
		list[(size-1)/64] &= ^uint64(0) >> (-size & 63) // These are past the end.
		if p, tags := f.first(s, from-lag, &list); tags != 0 {
			return p, tags
		}
	}
	return len(s), 0
}
