package objects

import (
	"errors"
	"io"
	"io/fs"
	"sync"
	"time"
)

// source is what a Put reads. It gives exactly the stated size or fails, and keeps its reader's faults apart
// from the store's. An HTTP client may go on reading after its request has ended, so it can be closed.
type source struct {
	// stall fires once the store has left bytes untaken for patience.
	stall    *time.Timer
	patience time.Duration

	mu   sync.Mutex
	r    io.Reader // nil once closed
	left int64
	err  error
}

func (s *source) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.err != nil:
		return 0, s.err
	case s.left == 0:
		return 0, io.EOF
	case s.r == nil:
		return 0, fs.ErrClosed
	}
	s.stall.Stop()
	n, err := s.r.Read(p[:min(int64(len(p)), s.left)])
	switch ended := errors.Is(err, io.EOF); {
	case ended && int64(n) < s.left:
		s.err = io.ErrUnexpectedEOF
	case !ended:
		s.err = err
	}
	if s.err != nil {
		return 0, s.err // Bytes that come with a fault must not complete an object.
	}
	if s.left -= int64(n); s.left > 0 {
		s.stall.Reset(s.patience)
	}
	return n, nil
}

// close returns the reader's own fault, if it had one.
func (s *source) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stall.Stop()
	s.r = nil
	return s.err
}
