package drill

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/chaos/internal/workload"
	"github.com/holdfast/holdfast/internal/stream"
)

// wound is damage to one replica. No status shows it until the broker has found it, so the drill
// looks at the disk to know when it is gone.
type wound struct {
	broker *deploy.Process
	damage deploy.Damage
	// folder holds the partition's segments, and at counts bytes from the start of the first.
	folder string
	at     int64
	// compacted is set if compaction moves the partition's bytes, so that at means nothing.
	compacted bool
}

func (r *run) flipByte(broker *deploy.Process) {
	r.wound(faultFlippedByte, broker, "flipped a byte", func() (deploy.Damage, error) { return broker.FlipByte(seeded(r.rng.Uint64())) })
}

// flipOnLeader damages one of the clients' partitions on the broker that leads it, which is one of these.
func (r *run) flipOnLeader(brokers deploy.Processes) wound {
	rng := seeded(r.rng.Uint64())
	var leaders map[stream.Partition]string
	r.await(statusLimit, func() (err error) {
		leaders, err = workload.Leaders(r.ctx, brokers.Addresses(), r.deployment.AsUser()...)
		for partition, address := range leaders {
			if !slices.Contains(brokers.Addresses(), address) {
				return fmt.Errorf("%v is led from %s, and not by one of %v", partition, address, brokers)
			}
		}
		return err
	})
	partition := pick(rng, slices.SortedFunc(maps.Keys(leaders), stream.Partition.Compare))
	leader := brokers[slices.Index(brokers.Addresses(), leaders[partition])]
	r.wound(faultFlippedByte, leader, "flipped a byte of a partition's leader", func() (deploy.Damage, error) { return leader.FlipOldByte(partition, rng) })
	return r.harm.wounds[len(r.harm.wounds)-1]
}

// expectNoCopy requires that a peer which has caught up has another byte where the flipped one was.
func (r *run) expectNoCopy(w wound, peer *deploy.Process) {
	w.folder = filepath.Join(peer.DataDir, "log", w.damage.Partition)
	has, err := w.read()
	r.must(err)
	// The peer may have copied the damage, and then found and repaired it.
	if has == nil || *has == *w.damage.Bad || r.logged(deploy.Processes{peer}, "a replica is corrupt") > 0 {
		r.must(fmt.Errorf("%s should have caught up without the damage to %v on %s", peer.Name, w.damage, w.broker.Name))
	}
	r.step("%s has caught up without the damage", peer.Name)
}

// tearTail kills a broker, and cuts the end off one of its segments.
func (r *run) tearTail(broker *deploy.Process) {
	r.kill(deploy.Processes{broker})
	r.wound(faultTornTail, broker, "tore a tail", func() (deploy.Damage, error) { return broker.TearTail(seeded(r.rng.Uint64())) })
}

func (r *run) wound(kind Fault, broker *deploy.Process, what string, do func() (deploy.Damage, error)) {
	began := r.load.Now()
	damage, err := do()
	r.must(err)
	w := wound{broker: broker, damage: damage, folder: filepath.Join(broker.DataDir, "log", damage.Partition), at: damage.Position}
	partition, err := stream.ParsePartition(damage.Partition)
	r.must(err)
	w.compacted = slices.Contains(r.compacted, partition.Topic)
	earlier, err := w.segments()
	r.must(err)
	for _, segment := range earlier {
		if segment.Name() < filepath.Base(damage.File) {
			w.at += segment.Size()
		}
	}
	r.harm.wounds = append(r.harm.wounds, w)
	r.latest = moment{began: began, done: r.load.Now()}
	r.count(kind, began, fmt.Sprintf("%s on %s: %v", what, broker.Name, damage))
}

// segments lists the partition's segments, in the order of their offsets.
func (w wound) segments() ([]fs.FileInfo, error) {
	entries, err := os.ReadDir(w.folder)
	var segments []fs.FileInfo
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".log" {
			if info, err := entry.Info(); err == nil {
				segments = append(segments, info)
			} else if !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
	}
	return segments, err
}

// read returns the byte that is now at the wound, or nil if the log ends before it.
func (w wound) read() (*byte, error) {
	segments, err := w.segments()
	at := w.at
	if w.compacted {
		at = w.damage.Position
		segments = slices.DeleteFunc(segments, func(s fs.FileInfo) bool { return s.Name() < filepath.Base(w.damage.File) })
	}
	for _, segment := range segments {
		if at >= segment.Size() {
			at -= segment.Size()
			continue
		}
		file, err := os.Open(filepath.Join(w.folder, segment.Name()))
		if err != nil {
			return nil, err
		}
		var b [1]byte
		_, err = file.ReadAt(b[:], at)
		return &b[0], errors.Join(err, file.Close())
	}
	return nil, err
}

// repaired reports whether other data is where the damage was, or compaction has replaced its file.
func (w wound) repaired() (bool, error) {
	if w.compacted {
		if now, err := os.Stat(w.damage.File); errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(now, w.damage.Was) {
			return true, nil
		}
	}
	now, err := w.read()
	return err == nil && now != nil && (w.damage.Bad == nil || *now != *w.damage.Bad), err
}

// awaitRepairs waits until each damaged replica has other data where the damage was.
func (r *run) awaitRepairs() {
	for _, w := range r.harm.wounds {
		r.await(recoveryLimit, func() error {
			if repaired, err := w.repaired(); !repaired {
				return errors.Join(fmt.Errorf("%s has not repaired %v", w.broker.Name, w.damage), err)
			}
			return nil
		})
		r.step("%s has repaired %s", w.broker.Name, w.damage.Partition)
	}
	r.harm.wounds = nil
}
