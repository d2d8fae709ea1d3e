package replica

import (
	"errors"
	"time"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
)

// reopenAfter is long because each attempt to set a tail aside may fill the disk for a moment.
const reopenAfter = 5 * time.Second

func (r *replica) describeLog() decide.Log {
	return decide.Log{History: r.log.History(), Durable: r.log.Durable(), Gaps: r.log.Gaps(), Transactional: r.log.TransactionalEnd()}
}

// openLocked readies the log for the term, if that is still owed. What fails is tried again by a
// later round of proposals, until the leader steps down.
func (l *Leader) openLocked() {
	for r := l.r; l.state.Opening() && r.m.now() >= l.reopenAt; {
		var err error
		switch owed, end := decide.Open(r.view.View, r.copy, r.describeLog()), r.log.End(); {
		case owed.Cut.SetAside:
			if err = r.cutLocked(owed.Cut); errors.Is(err, errCopying) {
				return
			} else if err != nil {
				l.state.AppendFailed(r.m.now())
			}
		case owed.GapTo != 0:
			err = l.grownLocked(r.log.Append(batch.Gap(end, owed.GapTo, l.epoch)), false)
		default:
			l.state.Opened(r.describeLog(), r.m.now())
			l.routeLocked()
		}
		if err != nil {
			l.reopenAt = r.m.now() + reopenAfter
			if !log.Reported(err) {
				r.m.cfg.Logger.Error("cannot begin the term", "topic", r.copy.Topic.Name, "partition", r.id.Index, "error", err)
			}
			return
		}
	}
}
