package detect

import (
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

// lagLimit is several times what a broker needs to find etcd again after an outage.
const lagLimit = 8 * time.Second

// viewLag finds a broker that runs but no longer hears from etcd, while this controller does. It
// would never learn of an election or a promotion, so it counts as down.
type viewLag struct {
	// owed is a revision that the controller had at since, and the broker has yet to report.
	owed  stream.Revision
	since time.Time
}

func (l *viewLag) stuck(brokers, own stream.Revision, now time.Time) bool {
	if brokers >= l.owed {
		l.owed, l.since = own, now
	}
	return brokers < l.owed && now.Sub(l.since) >= lagLimit
}
