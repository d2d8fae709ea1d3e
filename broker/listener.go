package broker

import (
	"net"
	"sync"
	"time"
)

// sessionListener accepts for one session. Closing it ends Accept but keeps the port, so whoever connects
// between two sessions waits for the next and is not refused.
type sessionListener struct {
	*net.TCPListener
	closing sync.Once
}

// listenForSession takes a TCP listener whose last session, if any, has closed it.
func listenForSession(ln net.Listener) *sessionListener {
	l := &sessionListener{TCPListener: ln.(*net.TCPListener)}
	_ = l.SetDeadline(time.Time{}) // If the listener is closed, Accept says so.
	return l
}

// Close acts once, so that a late call cannot end the next session.
func (l *sessionListener) Close() (err error) {
	l.closing.Do(func() { err = l.SetDeadline(time.Unix(1, 0)) })
	return err
}
