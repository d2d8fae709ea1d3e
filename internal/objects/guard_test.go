package objects

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

// hanging is a share whose calls return only once it is let go.
type hanging struct {
	backend
	letGo chan struct{}
	calls atomic.Int64
}

func (h *hanging) get(_ context.Context, _ string, _ int64, p []byte) error {
	h.calls.Add(1)
	<-h.letGo
	p[0] = 1
	return nil
}

func (h *hanging) put(_ context.Context, _ string, r io.Reader, _ int64) error {
	_, err := r.Read(make([]byte, 1))
	<-h.letGo
	if err == nil {
		_, err = io.Copy(io.Discard, r)
	}
	return err
}

func TestAStoreThatHangsIsLeftAloneAndTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		share := &hanging{letGo: make(chan struct{})}
		s, p := guard(detach(share), "the share"), make([]byte, 1)
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		for range 2 * failuresToTrip {
			if err := s.Get(impatient, "a", 0, p); !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, ErrUnavailable) {
				t.Fatalf("a caller that gives up got %v", err)
			}
		}
		began := time.Now()
		for range 2 * failuresToTrip {
			if err := s.Get(t.Context(), "a", 0, p); !errors.Is(err, ErrUnavailable) {
				t.Fatal(err)
			}
		}
		if took := time.Since(began); took != failuresToTrip*patience || share.calls.Load() != 1+failuresToTrip {
			t.Errorf("%d calls took %v", share.calls.Load(), took)
		}
		close(share.letGo)
		if time.Sleep(rest + time.Millisecond); p[0] != 0 {
			t.Error("a call that was left behind wrote to its caller's buffer")
		}
		if err := s.Get(t.Context(), "a", 0, p); err != nil || p[0] != 1 {
			t.Errorf("after the rest: %v, %v", p, err)
		}
	})
}

type slowReader struct{ io.Reader }

func (s slowReader) Read(p []byte) (int, error) {
	time.Sleep(2 * patience)
	return s.Reader.Read(p)
}

func TestAnUploadEndsWhenTheStoreStandsStillButNotWhenItsReaderDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 64 << 20
		share := &hanging{letGo: make(chan struct{})}
		s, began := guard(detach(share), "the share"), time.Now()
		if err := s.Put(t.Context(), "a", strings.NewReader("xy"), size); !errors.Is(err, errStalled) || !errors.Is(err, ErrUnavailable) || time.Since(began) != patience {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
		close(share.letGo)
		if err := s.Put(t.Context(), "a", slowReader{iotest.ErrReader(io.ErrNoProgress)}, size); !errors.Is(err, io.ErrNoProgress) || errors.Is(err, ErrUnavailable) {
			t.Errorf("with a slow reader: %v", err)
		}
	})
}
