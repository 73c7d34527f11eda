package redact

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/belay/belay/core/internal/scan"
)

// Finding says where a secret is, and never what it is.
type Finding struct {
	Line     int // counted from 1
	Detector Detector
}

// Copy redacts src into dst until the end of src, with the same result as a
// [Writer]. It uses every core, in constant memory, and passes each line on as
// soon as it has been read.
//
// If reading fails, what was read is still written. If writing fails, Copy
// returns at once, and one read of src may still be under way.
func (r *Redactor) Copy(dst io.Writer, src io.Reader) error {
	return r.orDefault().pipe(src, dst, nil)
}

// Find reads src as [Redactor.Copy] does, and calls found for each secret, in
// order. An error from found stops it, and is returned.
func (r *Redactor) Find(src io.Reader, found func(Finding) error) error {
	return r.orDefault().pipe(src, io.Discard, found)
}

const chunkSize = 256 << 10

// chunk is a part of the input, which is whole lines unless one is too long.
//
// Chunks are redacted at the same time, each by a new stream, on the guess that
// nothing before it is still open. When the guess is wrong, as inside a private
// key, the chunk is redacted again by the stream that read the one before.
type chunk struct {
	in, out, buf []byte
	stream       *scan.Stream // nil if no guess was made
	findings     []Finding    // with lines counted from the chunk's start, from 0
	lines        int
	ready        sync.WaitGroup
}

func (c *chunk) redact(r *Redactor, stream *scan.Stream, report, last bool) {
	c.stream = stream
	c.findings = c.findings[:0]
	stream.Line = 0
	if report {
		stream.Found = func(d scan.Detector, line int) { c.findings = append(c.findings, Finding{line, r.names[d]}) }
	}
	out, unchanged := stream.Feed(c.buf, c.in)
	if last {
		out = stream.Flush(out)
	}
	c.out, c.lines = out, stream.Line
	if !unchanged {
		c.buf = out
	}
}

type pipeline struct {
	*Redactor
	report bool
	// Chunks go round from free to queue and back, which bounds the memory.
	free, queue chan *chunk
	stopped     atomic.Bool
}

func (r *Redactor) pipe(src io.Reader, dst io.Writer, found func(Finding) error) error {
	n := 2*runtime.GOMAXPROCS(0) + 2
	p := &pipeline{Redactor: r, report: found != nil || r.hook != nil, free: make(chan *chunk, n), queue: make(chan *chunk, n)}
	for range n {
		p.free <- new(chunk)
	}
	readErr := make(chan error, 1)
	go func() {
		defer close(p.queue)
		readErr <- p.read(src)
	}()
	if err := p.write(dst, found); err != nil {
		return err
	}
	return <-readErr
}

func (p *pipeline) read(src io.Reader) error {
	var rest []byte // the unfinished line after the last chunk
	follower := scan.NewStream(p.engine, p.local)
	for startsLine := true; ; {
		c := <-p.free
		if p.stopped.Load() {
			return nil
		}
		if c.in == nil {
			c.in = make([]byte, chunkSize)
		}
		in := c.in[:chunkSize]
		n, end := copy(in, rest), 0
		var err error
		for end == 0 && n < len(in) && err == nil {
			var m int
			m, err = src.Read(in[n:])
			if i := bytes.LastIndexByte(in[n:n+m], '\n'); i >= 0 {
				end = n + i + 1
			}
			n += m
		}
		if end == 0 || err != nil {
			end = n
		}
		rest = append(rest[:0], in[end:n]...)
		c.in = in[:end]
		c.stream = nil
		endsLine := end > 0 && in[end-1] == '\n'
		if startsLine && endsLine {
			stream := follower.Fork()
			c.ready.Go(func() { c.redact(p.Redactor, stream, p.report, false) })
		}
		follower.Follow(view(c.in))
		startsLine = endsLine
		p.queue <- c
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (p *pipeline) write(dst io.Writer, found func(Finding) error) error {
	defer close(p.free)
	defer p.stopped.Store(true)
	stream, line := scan.NewStream(p.engine, p.local), 1
	emit := func(c *chunk) error {
		for _, f := range c.findings {
			f.Line += line
			p.fired(f.Detector)
			if found != nil {
				if err := found(f); err != nil {
					return err
				}
			}
		}
		stream, line = c.stream, line+c.lines
		return writeAll(dst, c.out)
	}
	for c := range p.queue {
		c.ready.Wait()
		guessWasRight := c.stream != nil && stream.Idle()
		if !guessWasRight {
			c.redact(p.Redactor, stream, p.report, false)
		}
		if err := emit(c); err != nil {
			return err
		}
		p.free <- c
	}
	var last chunk
	last.redact(p.Redactor, stream, p.report, true)
	return emit(&last)
}
