package broker

import (
	"net"
	"sync"
	"time"
)

// loan is a listener for one session. Closing it ends Accept but keeps the port, so whoever connects
// between two sessions waits for the next and is not refused.
type loan struct {
	*net.TCPListener
	closing sync.Once
}

// lend takes a TCP listener whose last loan, if any, has been closed.
func lend(ln net.Listener) *loan {
	l := &loan{TCPListener: ln.(*net.TCPListener)}
	_ = l.SetDeadline(time.Time{}) // If the listener is closed, Accept says so.
	return l
}

// Close acts once, so that a late call cannot end the next loan.
func (l *loan) Close() (err error) {
	l.closing.Do(func() { err = l.SetDeadline(time.Unix(1, 0)) })
	return err
}
