package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
)

// server is an HTTP server and where it listens.
type server struct {
	*http.Server
	listener net.Listener
}

// listen opens the listeners that were not given. If one fails, it closes them all.
func listen(ctx context.Context, servers []*server) error {
	for _, s := range servers {
		if s.listener != nil {
			continue
		}
		defaultAddr := ":http"
		if s.TLSConfig != nil {
			defaultAddr = ":https"
		}
		listener, err := new(net.ListenConfig).Listen(context.WithoutCancel(ctx), "tcp", cmp.Or(s.Addr, defaultAddr))
		if err != nil {
			closeListeners(servers)
			return fmt.Errorf("runner: %w", err)
		}
		s.listener = listener
	}
	return nil
}

func closeListeners(servers []*server) {
	for _, s := range servers {
		if s.listener != nil {
			_ = s.listener.Close() // The caller returns the failure to listen.
		}
	}
}

// serve starts the servers. The channel gets the error of each one that stops.
func serve(servers []*server) <-chan error {
	stopped := make(chan error, len(servers))
	for _, s := range servers {
		go func() {
			var err error
			if s.TLSConfig != nil {
				err = s.ServeTLS(s.listener, "", "")
			} else {
				err = s.Serve(s.listener)
			}
			stopped <- fmt.Errorf("runner: serving on %v: %w", s.listener.Addr(), err)
		}()
	}
	return stopped
}

// shutDown waits for the servers' requests until drain ends, and then closes their connections.
func shutDown(drain context.Context, servers []*server) error {
	errs := make([]error, len(servers))
	var all sync.WaitGroup
	for i, s := range servers {
		all.Go(func() {
			if err := s.Shutdown(drain); err != nil {
				errs[i] = fmt.Errorf("runner: the server on %v did not stop in time: %w", s.listener.Addr(), errors.Join(err, s.Close()))
			}
		})
	}
	all.Wait()
	return errors.Join(errs...)
}
