package broker

import (
	"context"
	"syscall"
	"time"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/failpoint"
	"github.com/holdfast/holdfast/internal/vfs"
)

// spaceRetry is the pause before what found the disk full is tried again.
const spaceRetry = 500 * time.Millisecond

// maxOpenSegments is more than the partitions that a broker is busy with at once.
const maxOpenSegments = 16_384

// disk is the real one, with the faults that a drill may arm.
func (b *broker) disk() vfs.FS {
	if !failpoint.Enabled() {
		return vfs.OS()
	}
	return vfs.Faulty(vfs.OS(), vfs.Faults{
		Full:      func() bool { return failpoint.Armed(b.Name, failpoint.DiskFull) },
		SyncFails: func() bool { return failpoint.Armed(b.Name, failpoint.SyncFails) },
	})
}

// openSegments is a quarter of the files that the process may have open, and leaves the rest to connections.
func openSegments() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return 0
	}
	return int(min(limit.Cur/4, maxOpenSegments))
}

// withSpace repeats a step of starting for as long as it finds the disk full.
func (b *broker) withSpace(ctx context.Context, step func() error) error {
	for first := true; ; first = false {
		err := step()
		if !log.LacksSpace(err) {
			return err
		}
		if first {
			b.awaitingSpace.Add(1)
			defer b.awaitingSpace.Add(-1)
			b.Logger.Warn("the disk is full: waiting for space before serving; see holdfast runbook disk-full", "dir", b.self.DataDir, "error", err)
		}
		select {
		case <-time.After(spaceRetry):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
