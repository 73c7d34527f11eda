package rulefile

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/rules"
)

// Watcher is a [rules.Store] that follows a file and its lists. An engine that it is
// given to sees each change at once. It is safe for concurrent use.
type Watcher struct {
	path    string
	log     *slog.Logger // nil for whatever is the default at the time
	current atomic.Pointer[File]
	watched map[string]fileState // by path; only the goroutine uses it
	stop    context.CancelFunc
	stopped chan struct{}

	mu          sync.Mutex
	err         error
	subscribers []func(...string)
}

var _ rules.Notifier = (*Watcher)(nil)

// fileState is what was last seen at a path.
type fileState struct {
	info    fs.FileInfo // nil if nothing was there
	renamed bool        // It took another file's place, and has not changed since.
}

// Option configures a [Watcher].
type Option func(*Watcher)

// WithLogger sets where reloads and refused edits are reported. The default is
// [slog.Default]. The records are redacted, whether or not the logger is.
func WithLogger(log *slog.Logger) Option { return func(w *Watcher) { w.log = log } }

// Looking at paths, and not waiting for events, follows any rename or change of a
// symbolic link, and works on network file systems.
const (
	pollEvery  = 200 * time.Millisecond
	retryPolls = 25 // A failure to read can pass without any file changing.
)

// Watch reads a rule file as [Read] does, and reads it again about half a second
// after it or one of its lists has stopped changing. An edit that does not read is
// logged, and the rules stay as they were. Call Close when done.
//
// YAML or a list that is half written can still parse. Such a version is never used
// if the file ends with the line "# end", because every later version must then end
// so too. Nor is it if the file is JSON, or is replaced by renaming a finished one,
// as Kubernetes does. Otherwise Watch goes by signs: it refuses an edit made in place
// that takes away the file's ending, until "# end" confirms it.
func Watch(path string, opts ...Option) (*Watcher, error) {
	f, err := Read(path)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	w := &Watcher{path: path, stop: stop, stopped: make(chan struct{})}
	for _, opt := range opts {
		opt(w)
	}
	w.current.Store(f)
	w.follow(f)
	go w.run(ctx)
	return w, nil
}

// Load returns a tenant's rules from the last good version of the file.
func (w *Watcher) Load(ctx context.Context, tenant string) (rules.RuleSet, error) {
	return w.current.Load().Load(ctx, tenant)
}

// Notify implements [rules.Notifier].
func (w *Watcher) Notify(changed func(tenants ...string)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.subscribers = append(w.subscribers, changed)
}

// Err returns why the files as they are now are not in use, or nil. It suits a
// health check: a restart would not have the last good version to fall back on.
func (w *Watcher) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

// Close stops following the file. Load goes on returning the last good rules.
func (w *Watcher) Close() error {
	w.stop()
	<-w.stopped
	return nil
}

func (w *Watcher) run(ctx context.Context) {
	defer close(w.stopped)
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for polls, due := 1, false; ; polls++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// The files are read one poll after their last change, so that a write can finish.
		isRetryDue := polls%retryPolls == 0 && w.Err() != nil
		if w.look() {
			due = true
		} else if due || isRetryDue {
			due = !w.reload()
		}
	}
}

// look reports whether any file has changed since the last look.
func (w *Watcher) look() (changed bool) {
	for path, last := range w.watched {
		info, _ := os.Stat(path) // Reading it will report the error.
		if !unchanged(last.info, info) {
			renamed := last.info != nil && !os.SameFile(last.info, info)
			w.watched[path] = fileState{info, renamed}
			changed = true
		}
	}
	return changed
}

func unchanged(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
}

// follow watches the sources of f and of the rules in use, and reports whether all
// were watched already.
func (w *Watcher) follow(f *File) (known bool) {
	watched, known := make(map[string]fileState), true
	for _, file := range []*File{w.current.Load(), f} {
		for path, s := range file.sources {
			last, ok := w.watched[path]
			if !ok {
				last, known = fileState{info: s.info}, false
			}
			watched[path] = last
		}
	}
	w.watched = watched
	return known
}

// reload returns false if it must be called again, since the files were not at rest.
func (w *Watcher) reload() (done bool) {
	f, err := read(w.path)
	if !w.follow(f) || w.look() {
		return false
	}
	if err == nil {
		err = w.checkEndings(f)
	}
	if err == nil {
		w.current.Store(f)
	}

	w.mu.Lock()
	last, subscribers := w.err, w.subscribers
	w.err = err
	w.mu.Unlock()
	log := request.RedactedLogger(w.log)
	if err == nil {
		for _, changed := range subscribers {
			changed()
		}
		log.Info("rulefile: the rules were reloaded", "path", w.path)
	} else if last == nil || last.Error() != err.Error() {
		log.Error("rulefile: an edit was refused, and the rules stay as they were", "path", w.path, "error", err.Error())
	}
	return true
}

func (w *Watcher) checkEndings(f *File) error {
	var problems []Problem
	for path, s := range f.sources {
		if old := w.current.Load().sources[path]; old != nil {
			if why := s.looksCut(old, !w.watched[path].renamed); why != "" {
				message := fmt.Sprintf("the file looks half written: %s; if it is whole, end it with the line %q", why, endMark)
				problems = append(problems, Problem{Path: path, Message: message})
			}
		}
	}
	if problems == nil {
		return nil
	}
	return &Error{inOrder(problems)}
}
