package trust

import (
	"fmt"
	"sync"
	"time"
)

// refusalsPerMinute is how many a process logs. The next line that it logs counts those left out.
const refusalsPerMinute = 10

type refusals struct {
	mu            sync.Mutex
	minute        time.Time
	told, leftOut int
}

// Refused logs that a peer at an address was refused something, unless many have been of late.
func (id *Identity) Refused(what, address string, why error) {
	if id == nil {
		return
	}
	if leftOut, tell := id.refusals.add(time.Now()); tell {
		id.Logger.Warn("refused", "what", what, "from", address, "reason", fmt.Sprintf("%.400v", why), "left_out", leftOut)
	}
}

func (r *refusals) add(now time.Time) (leftOut int, tell bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now.Sub(r.minute) >= time.Minute {
		r.minute, r.told = now, 0
	}
	if r.told == refusalsPerMinute {
		r.leftOut++
		return 0, false
	}
	r.told++
	leftOut, r.leftOut = r.leftOut, 0
	return leftOut, true
}
