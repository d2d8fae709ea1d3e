package cleaner

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/internal/decide"
)

const (
	actionOutrun = "disk-limit"
	// recordEvery keeps a long shortage of space from crowding out the rest of the history.
	recordEvery = time.Hour
	// recordPatience bounds how long retention waits for etcd.
	recordPatience = 2 * time.Second
)

// diskLimit is the exception to invariant 10: on a disk that is short of space, retention does not
// wait for a standby that is out of sync.
type diskLimit struct {
	pressed, unmeasured bool

	// untold is the first range that the history has yet to hear of, and more counts those since.
	untold   *decide.Entry
	more     int
	recorded int64
}

// measureDisk keeps its last verdict while the disk gives no answer.
func (r *retainer) measureDisk() {
	free, err := r.Logs.Free()
	if err != nil && !r.limit.unmeasured {
		r.Logger.Warn("cannot tell how much of the disk is free, so storage.keep_free_percent has no effect", "error", err)
	}
	if r.limit.unmeasured = err != nil; err == nil {
		r.limit.pressed = 100*free < float64(r.Policy.KeepFreePercent)
	}
	if r.Tier != nil {
		r.SetPressed(r.limit.pressed)
	}
}

func (r *retainer) warnOutrun(c replica.Cleanable, o replica.Outrun) {
	r.Logger.Warn("the disk is short of space: expired records were deleted before the standby confirmed them; see holdfast runbook standby-loss",
		"topic", c.Topic.Name, "partition", c.Partition.Index, "standby", o.Standby, "from", o.Base, "to", o.End)
	if r.limit.untold != nil {
		r.limit.more++
		return
	}
	r.limit.untold = &decide.Entry{
		At: time.Now(), Action: actionOutrun, Who: r.Name,
		Why:    fmt.Sprintf("less than %d%% of the disk was free", r.Policy.KeepFreePercent),
		Detail: fmt.Sprintf("deleted before %s confirmed them: offsets %d to %d of %.100s/%d", o.Standby, o.Base, o.End-1, c.Topic.Name, c.Partition.Index),
	}
}

// recordOutrun writes to the history, and leaves what fails to the next round.
func (r *retainer) recordOutrun(ctx context.Context, now int64) {
	if r.limit.untold == nil || now-r.limit.recorded < recordEvery.Milliseconds() {
		return
	}
	entry := *r.limit.untold
	if r.limit.more > 0 {
		entry.Detail += fmt.Sprintf(", and %d more ranges, which the broker has logged", r.limit.more)
	}
	ctx, cancel := context.WithTimeout(ctx, recordPatience)
	defer cancel()
	if r.Metadata.Record(ctx, entry) == nil {
		r.limit.untold, r.limit.more, r.limit.recorded = nil, 0, now
	}
}
