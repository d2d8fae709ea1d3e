package wire

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// MaxProduceBytes is the size of the largest Produce request. It equals the default of Kafka's
	// socket.request.max.bytes, which clients assume.
	MaxProduceBytes = 100 << 20
	// MaxRequestBytes is the size of the largest request of any other kind.
	MaxRequestBytes = 4 << 20
	// maxStrangerBytes is the size of the largest request before authentication.
	maxStrangerBytes = 8 << 10
	// SmallBytes is the size up to which a request is not charged to the budget, so that heartbeats
	// and metadata still flow while producers are held back.
	SmallBytes = 16 << 10

	// Once a frame has begun, each stride of it must arrive within strideTimeout, or within
	// pressedTimeout if another frame waits for its room.
	strideBytes    = 256 << 10
	strideTimeout  = 30 * time.Second
	pressedTimeout = time.Second
	// A frame is on trial unless its connection has sent one of at least this fraction of its size.
	provenFraction = 8

	// TLS begins with these two bytes.
	tlsHandshake, tlsMajor = 22, 3
)

// Reader reads the requests of one connection.
type Reader struct {
	// Stranger holds requests to maxStrangerBytes.
	Stranger bool

	conn   net.Conn
	in     *bufio.Reader
	budget *Budget
	// hurried is set while the connection has a deadline.
	hurried bool
	// largest is the size of the largest frame that has come whole.
	largest int
	claims  atomic.Int64
	stopped atomic.Bool
}

// NewReader charges large requests to a budget that connections share. It owns conn's read deadline.
func NewReader(conn net.Conn, budget *Budget) *Reader {
	return &Reader{conn: conn, in: bufio.NewReader(conn), budget: budget}
}

// Claims reports whether any of its frames has room in the budget. Any goroutine may ask.
func (r *Reader) Claims() bool { return r.claims.Load() > 0 }

// Stop ends the wait for a request that has not begun, now or later. Any goroutine may call it.
func (r *Reader) Stop() {
	r.stopped.Store(true)
	_ = r.conn.SetReadDeadline(time.Now()) // It fails only if the connection is closed.
}

// Next waits for a request, and for room in the budget. Only the second wait heeds ctx: close the
// connection to end the first. After an error the Reader is of no more use.
func (r *Reader) Next(ctx context.Context) (*Frame, error) {
	if r.hurried {
		if err := r.conn.SetReadDeadline(time.Time{}); err != nil {
			return nil, err
		}
		r.hurried = false
	}
	if r.stopped.Load() {
		return nil, os.ErrDeadlineExceeded
	}
	if _, err := r.in.Peek(1); err != nil {
		return nil, err
	}
	f, err := r.readHeader()
	if err != nil {
		return nil, err
	}
	if err := r.readData(ctx, f); err != nil {
		f.Release()
		return nil, err
	}
	return f, nil
}

// NextToken reads one of SASL's messages as it follows SaslHandshake v0: a length, and no header.
func (r *Reader) NextToken() (*Frame, error) {
	var b [4]byte
	if err := r.fill(b[:], nil); err != nil {
		return nil, err
	}
	size := int(binary.BigEndian.Uint32(b[:]))
	if size > maxStrangerBytes {
		return nil, strangerError(size)
	}
	f := &Frame{Header: Header{Key: kmsg.SASLAuthenticate.Int16()}, Size: size, data: make([]byte, size)}
	return f, r.fill(f.data, nil)
}

func strangerError(size int) error {
	return fmt.Errorf("%w: a request of %d bytes came before authentication, when the limit is %d", ErrProtocol, size, maxStrangerBytes)
}

func (r *Reader) readHeader() (*Frame, error) {
	var b [headerSize]byte
	if err := r.fill(b[:4], nil); err != nil {
		return nil, err
	}
	size := int(int32(binary.BigEndian.Uint32(b[:])))
	switch {
	case b[0] == tlsHandshake && b[1] == tlsMajor:
		return nil, fmt.Errorf("%w: the client speaks TLS, and this group has no security section; give it security.protocol=PLAINTEXT", ErrProtocol)
	case size < headerSize || size > MaxProduceBytes:
		return nil, fmt.Errorf("%w: a request cannot be %d bytes long (the limit is %d); is this a Kafka client?", ErrProtocol, size, MaxProduceBytes)
	case r.Stranger && size > maxStrangerBytes:
		return nil, strangerError(size)
	}
	if err := r.fill(b[:], nil); err != nil {
		return nil, err
	}
	h := Header{
		Key:           int16(binary.BigEndian.Uint16(b[0:])),
		Version:       int16(binary.BigEndian.Uint16(b[2:])),
		CorrelationID: int32(binary.BigEndian.Uint32(b[4:])),
	}
	if size > MaxRequestBytes && h.Key != kmsg.Produce.Int16() {
		return nil, fmt.Errorf("%w: a request of %d bytes with key %d is over the limit of %d",
			ErrProtocol, size, h.Key, MaxRequestBytes)
	}
	return &Frame{Header: h, Size: size}, nil
}

// readData gives a large frame nothing for its length alone, and little memory until much has come.
func (r *Reader) readData(ctx context.Context, f *Frame) error {
	want := f.Size - headerSize
	if want > SmallBytes {
		if err := r.hurry(strideTimeout); err != nil {
			return err
		}
		_, err := r.in.Peek(r.in.Size())
		if err == nil {
			f.claim, err = r.budget.laneFor(want).claim(ctx, capacityFor(want), want > r.largest*provenFraction, &r.claims)
		}
		if err != nil {
			return slow(err, strideTimeout)
		}
	}
	f.data = allocate(min(want, ordinaryBytes))
	if err := r.fill(f.data, &f.claim); err != nil {
		return err
	}
	if first := f.data; len(first) < want {
		f.data = allocate(want)
		copy(f.data, first)
		recycle(first)
		if err := r.fill(f.data[ordinaryBytes:], &f.claim); err != nil {
			return err
		}
	}
	if f.claim.endTrial(); want > SmallBytes {
		r.largest = max(r.largest, want)
	}
	return nil
}

// fill takes nil for bytes that have no claim.
func (r *Reader) fill(b []byte, c *claim) error {
	// Time is counted in steps, so that a pause of the broker's own counts as one.
	const step = pressedTimeout / 4
	for stride := range slices.Chunk(b, strideBytes) {
		for waited := step; len(stride) > 0; waited += step {
			if r.in.Buffered() < len(stride) {
				if err := r.hurry(step); err != nil {
					return err
				}
			}
			n, err := io.ReadFull(r.in, stride)
			if stride = stride[n:]; err == nil {
				break
			}
			if !errors.Is(err, os.ErrDeadlineExceeded) || waited >= strideTimeout || waited >= pressedTimeout && c != nil && c.wanted() {
				return slow(err, waited)
			}
		}
	}
	return nil
}

func (r *Reader) hurry(limit time.Duration) error {
	r.hurried = true
	return r.conn.SetReadDeadline(time.Now().Add(limit))
}

// slow explains an error that is a timeout.
func slow(err error, waited time.Duration) error {
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return fmt.Errorf("%w: it stalled halfway, with under %d KiB in %s", ErrProtocol, strideBytes>>10, waited)
}

// pools[i] holds buffers of 1<<i bytes. The collector empties them when the broker is idle.
var pools [maxPooledShift + 1]sync.Pool

const maxPooledShift = 23

func shiftFor(size int) int { return bits.Len(uint(size - 1)) }

func pooled(size int) bool { return size >= SmallBytes && size <= 1<<maxPooledShift }

func capacityFor(size int) int {
	if pooled(size) {
		return 1 << shiftFor(size)
	}
	return size
}

func allocate(size int) []byte {
	if pooled(size) {
		if b, ok := pools[shiftFor(size)].Get().(*[]byte); ok {
			return (*b)[:size]
		}
	}
	return make([]byte, size, capacityFor(size))
}

func recycle(b []byte) {
	if pooled(cap(b)) {
		pools[shiftFor(cap(b))].Put(&b)
	}
}
