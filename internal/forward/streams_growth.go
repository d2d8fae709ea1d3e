package forward

import (
	"errors"
	"sync"

	"github.com/libp2p/go-yamux/v5"
)

const (
	// A stream's window doubles while the round trip holds it back, up to maxStreamWindow. All of a
	// link's streams share maxGrowth for that.
	maxStreamWindow = 4 << 20
	maxGrowth       = 32 << 20
)

var errNoGrowth = errors.New("the link's windows may not grow")

// windows is a link's account of that growth.
type windows struct {
	mu    sync.Mutex
	grown int
}

func (w *windows) open() (yamux.MemoryManager, error) { return &window{link: w}, nil }

// window is one stream's part. The link's mutex guards it.
type window struct {
	link  *windows
	size  int
	ended bool
}

func (w *window) ReserveMemory(bytes int, _ uint8) error {
	w.link.mu.Lock()
	defer w.link.mu.Unlock()
	if w.ended || w.size > 0 && w.link.grown+bytes > maxGrowth {
		return errNoGrowth
	}
	w.resizeLocked(w.size + bytes)
	return nil
}

func (w *window) ReleaseMemory(bytes int) {
	w.link.mu.Lock()
	defer w.link.mu.Unlock()
	w.resizeLocked(max(w.size-bytes, 0))
}

func (w *window) Done() {
	w.link.mu.Lock()
	defer w.link.mu.Unlock()
	w.resizeLocked(0)
	w.ended = true
}

func (w *window) resizeLocked(size int) {
	w.link.grown += max(size, StreamWindow) - max(w.size, StreamWindow)
	w.size = size
}
