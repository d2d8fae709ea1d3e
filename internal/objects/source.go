package objects

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"
)

// source is what a Put reads. It gives exactly the stated size or fails, and keeps its reader's faults apart
// from the store's. An HTTP client may go on reading after its request has ended, so it can be closed.
type source struct {
	ctx context.Context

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
	case s.ctx.Err() != nil:
		return 0, s.ctx.Err()
	}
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
	s.left -= int64(n)
	return n, nil
}

// close returns the reader's own fault, if it had one.
func (s *source) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.r = nil
	return s.err
}
