package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/datadir"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

const (
	backupVersion = 1
	// backupEvery is the most that the copy is behind the view, but for partitions that have records.
	backupEvery = time.Second
	// backupRests stretches that in a large group, to 1 s for each 2,500 partitions.
	backupRests = 8
)

// backupFile is metadata/copy.json. The CRC-32C is of Kept's bytes.
type backupFile struct {
	Version int             `json:"version"`
	CRC     uint32          `json:"crc32c"`
	Kept    json.RawMessage `json:"kept"`
}

func castagnoli(b []byte) uint32 { return crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)) }

// kept is all that a recovery of etcd needs from a broker, besides its logs.
type kept struct {
	// Era is the latest that the broker has met. It never goes back to an earlier one.
	Era    decide.Era     `json:"era"`
	Backup *decide.Backup `json:"backup,omitempty"`
	// Broker and Region are what it registered as. Region is empty until it has.
	Broker stream.BrokerID `json:"broker"`
	Region string          `json:"region,omitempty"`
	// Lacking names the partitions on Disk that have lost data, and have not been in the ISR since.
	Disk    stream.DiskID   `json:"disk,string"`
	Lacking map[string]bool `json:"lacking,omitempty"`
}

// keeper keeps a broker's copy of the metadata.
type keeper struct {
	path string
	self regions.Broker

	mu     sync.Mutex
	saved  kept
	topics map[stream.TopicID]*decide.Topic // of saved
	// store is set while a session runs: only views from after its registration show all its losses.
	store *metadata.Store
}

func openKeeper(self regions.Broker) (*keeper, error) {
	k := &keeper{path: filepath.Join(self.DataDir, "metadata", "copy.json"), self: self}
	data, err := os.ReadFile(k.path)
	if errors.Is(err, fs.ErrNotExist) {
		return k, nil
	} else if err != nil {
		return nil, err
	}
	var file backupFile
	err = json.Unmarshal(data, &file)
	if file.Version != 0 && file.Version != backupVersion {
		return nil, fmt.Errorf("%s has format version %d, and this release reads %d; run the release that wrote it", k.path, file.Version, backupVersion)
	}
	if err != nil || castagnoli(file.Kept) != file.CRC || json.Unmarshal(file.Kept, &k.saved) != nil {
		return nil, fmt.Errorf("%s is damaged; delete that one file, and the broker will copy the metadata from etcd again", k.path)
	}
	// Under another id or region, it would delete all its logs as those of replicas that have moved away.
	if was := k.saved; was.Region != "" && (was.Region != self.Region || was.Broker != stream.BrokerID(self.ID)) {
		return nil, fmt.Errorf("data folder %s belongs to broker %d of %s, but the configuration has %s as broker %d of %s; "+
			"correct the configuration, or move the folder away to join with no data", self.DataDir, was.Broker, was.Region, self.Name, self.ID, self.Region)
	}
	return k, nil
}

func (k *keeper) last() kept {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.saved
}

// meet records an era, before the broker says that it has met it.
func (k *keeper) meet(era decide.Era) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	next := k.saved
	next.Era = era
	return k.saveLocked(next)
}

// begin starts to follow a store that shows the broker's new session, and records what it has lost.
func (k *keeper) begin(store *metadata.Store, disk stream.DiskID, damaged []stream.Partition) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	next, err := k.from(store.View(), disk, damaged)
	if err == nil {
		err = k.saveLocked(next)
	}
	if err == nil {
		k.store = store
	}
	return err
}

// from is what to keep, given a view and any new losses.
func (k *keeper) from(v *metadata.View, disk stream.DiskID, damaged []stream.Partition) (next kept, err error) {
	self := stream.BrokerID(k.self.ID)
	next = kept{Era: k.saved.Era, Broker: self, Region: k.self.Region, Disk: disk}
	if newDisk := disk != k.saved.Disk; newDisk || len(damaged)+len(k.saved.Lacking) > 0 {
		next.Lacking = make(map[string]bool)
		for c := range v.Copies(k.self.Region) {
			// Nothing is committed before a copy's first election.
			lost := (newDisk && c.Revision != 0) || k.saved.Lacking[c.ID.String()] || slices.Contains(damaged, c.ID)
			if lost && slices.Contains(c.Replicas, self) && len(v.Intact(c, func(id stream.BrokerID) bool { return id == self })) == 0 {
				next.Lacking[c.ID.String()] = true
			}
		}
	}
	next.Backup, err = decide.BackUp(v.View)
	return next, err
}

func (k *keeper) latestLocked() (kept, error) {
	if k.store == nil {
		return k.saved, nil
	}
	return k.from(k.store.View(), k.saved.Disk, nil)
}

func (k *keeper) updateLocked() error {
	next, err := k.latestLocked()
	if err != nil {
		return err
	}
	return k.saveLocked(next)
}

// saveLocked writes unless only the revision has changed.
func (k *keeper) saveLocked(next kept) error {
	same := next
	if old := k.saved.Backup; old != nil {
		same.Backup = new(*next.Backup)
		same.Backup.Revision = old.Revision
	}
	if !reflect.DeepEqual(same, k.saved) {
		inner, err := json.Marshal(next)
		if err != nil {
			return err
		}
		data, err := json.Marshal(backupFile{Version: backupVersion, CRC: castagnoli(inner), Kept: inner})
		if err == nil {
			err = datadir.WriteFile(k.path, data)
		}
		if err != nil {
			return fmt.Errorf("save the copy of the metadata: %w", err)
		}
		k.saved = next
	}
	if k.topics = make(map[stream.TopicID]*decide.Topic); next.Backup != nil {
		for _, t := range next.Backup.Topics {
			k.topics[t.ID] = t
		}
	}
	return nil
}

// cover comes before a log's first record, so that no recovery finds records without their partition, or their move.
func (k *keeper) cover(p stream.Partition) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if t := k.topics[p.Topic]; t != nil && int(p.Index) < t.Partitions() &&
		slices.Contains(k.saved.Backup.Copy(k.self.Region, t, p.Index).Replicas, stream.BrokerID(k.self.ID)) {
		return nil
	}
	return k.updateLocked()
}

func (k *keeper) update() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.updateLocked()
}

// end follows a session.
func (k *keeper) end() {
	k.mu.Lock()
	defer k.mu.Unlock()
	_ = k.updateLocked() // What is saved is enough, only older.
	k.store = nil
}

// keepBackup saves the metadata as it changes, until ctx ends.
func (b *broker) keepBackup(ctx context.Context) {
	for failing := false; ; {
		v := b.metadata.View()
		err := b.keeper.update()
		if err != nil && !failing {
			b.Logger.Warn("the copy of the metadata is falling behind", "error", err)
		}
		if failing = err != nil; !failing {
			select {
			case <-v.Superseded():
			case <-ctx.Done():
				return
			}
		}
		select {
		case <-time.After(max(backupEvery, backupRests*v.Rest())):
		case <-ctx.Done():
			return
		}
	}
}

// holdings is the route that describes the disk. It needs no session.
func (b *broker) holdings(*http.Request) (any, error) {
	h, err := b.keeper.holdings(b.opened.Load())
	return measure.AnswerHoldings(b.Topology.Group, b.Name, h), err
}

// holdings takes nil while the logs are not open.
func (k *keeper) holdings(logs *log.Store) (decide.Holdings, error) {
	k.mu.Lock()
	latest, err := k.latestLocked()
	k.mu.Unlock()
	h := decide.Holdings{Era: latest.Era, Backup: latest.Backup}
	if logs == nil || err != nil {
		return h, err
	}
	h.Disk, h.NewDisk, h.Logs = logs.ID(), logs.ID() != latest.Disk, make(map[string]decide.HeldLog)
	for name := range latest.Lacking {
		h.Logs[name] = decide.HeldLog{Lacking: true}
	}
	damaged := logs.Damaged()
	for _, p := range logs.Partitions() {
		history := logs.Log(p).History()
		h.Logs[p.String()] = decide.HeldLog{
			Last: max(history.Last(), 0), End: history.End, Lacking: latest.Lacking[p.String()], Damaged: slices.Contains(damaged, p),
		}
	}
	return h, nil
}

// reconcile checks a view against the copy before the broker acts on it. It would otherwise delete
// the logs of the topics that the view lacks.
func (b *broker) reconcile(ctx context.Context, v *metadata.View) error {
	var own decide.Backup
	if saved := b.keeper.last().Backup; saved != nil {
		own = *saved
	}
	switch lineage := v.Lineage(); {
	case !lineage.Extends(own.Lineage):
		return fmt.Errorf("data folder %s has been through the recovery %s, of which etcd's metadata knows nothing; "+
			"move the folder away, and the broker will join with no data", b.self.DataDir, own.Lineage.Last())
	case len(lineage) > len(own.Lineage):
		return b.setOrphansAside(ctx, v, own.Topics)
	case v.Revision() < own.Revision:
		b.Logger.Error("etcd's metadata is older than this broker's copy, so it will not serve; see holdfast runbook etcd-total-loss",
			"revision", v.Revision(), "copy", own.Revision)
		<-ctx.Done() // A recovery ends it.
		return ctx.Err()
	}
	return nil
}

// setOrphansAside keeps the logs of partitions that a recovery did not know of. Nobody has deleted them.
func (b *broker) setOrphansAside(ctx context.Context, v *metadata.View, known []*decide.Topic) error {
	for _, p := range b.logs.Partitions() {
		if !decide.Orphaned(v.View, v.TopicOf(p), p.Index, b.logs.Log(p).History()) {
			continue
		}
		tail := stream.Tail{Topic: p.Topic.String(), Region: b.self.Region, CutIn: v.Term(), CutAt: time.Now(), MayHoldAck: true, Orphaned: true}
		if i := slices.IndexFunc(known, func(t *decide.Topic) bool { return t.ID == p.Topic }); i >= 0 {
			tail.Topic = known[i].Name
		}
		if err := b.withSpace(ctx, func() error { return b.logs.Log(p).SetAside(0, tail) }); err != nil {
			return err
		}
		b.Logger.Warn("set aside the log of a partition that the recovered metadata lacks", "topic", tail.Topic, "partition", p.Index)
	}
	return nil
}
