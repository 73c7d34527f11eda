package scan

import "github.com/belay/belay/core/internal/valueset"

// Use makes the stream read what follows, and the unfinished line that it holds,
// with another engine and other local values.
func (st *Stream) Use(e *Engine, local *valueset.Few) {
	st.sc.Engine, st.sc.Local = e, local
}
