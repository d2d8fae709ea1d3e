package link

import "net"

// Bare hands the link over to another protocol, which must then keep it from falling silent. The
// caller no longer uses c, except to close it.
func (c *Conn) Bare() net.Conn { return bare{c.socket, c} }

type bare struct {
	net.Conn
	link *Conn
}

func (b bare) Read(p []byte) (int, error) { return b.link.in.Read(p) }

func (b bare) Close() error {
	b.link.Close()
	return nil
}
