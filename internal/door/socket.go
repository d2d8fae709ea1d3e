package door

import (
	"net"

	"golang.org/x/sys/unix"
)

// maxUnsentBytes is what the kernel keeps for a client that does not read, where it would keep megabytes.
// What is on its way does not count, so a distant client is as fast as before.
const maxUnsentBytes = 256 << 10

// limitUnsent does what it can: a socket serves without it.
func limitUnsent(socket net.Conn) {
	if tcp, ok := socket.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsentBytes)
			})
		}
	}
}
