package door

import (
	"fmt"
	"net"

	"github.com/holdfast/holdfast/internal/wire"
)

// maxStrangerBytes is all that a client may send before it has authenticated, TLS's handshake included.
// TLS would by itself keep a message of 256 KiB for each.
const maxStrangerBytes = 32 << 10

var errStrangerTalks = fmt.Errorf("%w: over %d bytes came before authentication", wire.ErrProtocol, maxStrangerBytes)

// beneathTLS is the socket as TLS sees it. Its fields belong to the reader.
type beneathTLS struct {
	net.Conn
	trusted   bool
	allowance int
}

func newBeneathTLS(socket net.Conn) *beneathTLS {
	return &beneathTLS{Conn: socket, allowance: maxStrangerBytes}
}

func (b *beneathTLS) Read(p []byte) (int, error) {
	if b.trusted {
		return b.Conn.Read(p)
	}
	if b.allowance == 0 {
		return 0, errStrangerTalks
	}
	n, err := b.Conn.Read(p[:min(len(p), b.allowance)])
	b.allowance -= n
	return n, err
}
