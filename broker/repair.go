package broker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

const (
	// repairRetry is how often a repair that waits for etcd or for space looks again.
	repairRetry = time.Second
	// quorumLimit is how long etcd has to show that it is there.
	quorumLimit = 5 * time.Second
)

// errRepair ends a session so that the next can begin without the data that is corrupt, or outdated.
var errRepair = errors.New("a replica is to be repaired")

// findings are the corrupt segments that have not been repaired. They outlive sessions.
type findings struct {
	added chan struct{}

	mu    sync.Mutex
	found map[log.Segment]*finding
}

type finding struct {
	log.Corruption
	// told is why its repair waits, as last logged. Only watchFindings uses it.
	told string
}

func (f *findings) add(c log.Corruption) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.found == nil {
		f.found = make(map[log.Segment]*finding)
	}
	if f.found[c.Segment] == nil {
		f.found[c.Segment] = &finding{Corruption: c}
	}
	select {
	case f.added <- struct{}{}:
	default:
	}
}

func (f *findings) list() []*finding {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Values(f.found))
}

func (f *findings) remove(s log.Segment) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.found, s)
}

// watchFindings returns errRepair once a corrupt replica can be repaired.
func (b *broker) watchFindings(ctx context.Context) error {
	for {
		v := b.metadata.View()
		var changed <-chan struct{}
		var retry <-chan time.Time
		replaceable, only := b.sortFindings(v)
		if len(only) > 0 {
			changed = v.Superseded()
			b.tell(only, "no other copy could take over, so the log is kept and its corrupt batches are refused")
		}
		if len(replaceable) > 0 {
			obstacle, err := b.obstacle(ctx)
			if err != nil || ctx.Err() != nil {
				return err
			}
			if obstacle == "" {
				return errRepair
			}
			retry = time.After(repairRetry)
			b.tell(replaceable, obstacle)
		}
		select {
		case <-b.findings.added:
		case <-changed:
		case <-retry:
		case <-ctx.Done():
			return nil
		}
	}
}

// obstacle names what would keep the next session from starting, and so every partition from being
// served. Its checkpoint also shortens the gap between the sessions.
func (b *broker) obstacle(ctx context.Context) (string, error) {
	// Reachable stays true for seconds after etcd has gone, so only a quorum read will do (invariant 13).
	ctx, cancel := context.WithTimeout(ctx, quorumLimit)
	defer cancel()
	if reached := b.metadata.Refresh(ctx) == nil; !reached {
		return "its repair waits for etcd", nil
	}
	err := b.logs.Checkpoint()
	if log.LacksSpace(err) {
		return "its repair waits for space on the disk", nil
	}
	return "", err
}

func (b *broker) tell(found []*finding, why string) {
	for _, f := range found {
		if f.told != why {
			f.told = why
			b.Logger.Error("a replica is corrupt; "+why, "partition", f.Partition, "error", f.Err)
		}
	}
}

// sortFindings tells the replicas that may be cut from the only copies, and forgets those that are gone.
func (b *broker) sortFindings(v *metadata.View) (replaceable, only []*finding) {
	for _, f := range b.findings.list() {
		switch t := v.TopicOf(f.Partition); {
		case t == nil || !slices.Contains(v.Copy(b.self.Region, t, f.Partition.Index).Replicas, stream.BrokerID(b.self.ID)):
			b.findings.remove(f.Segment)
		case b.replaceable(v, v.Copy(b.self.Region, t, f.Partition.Index)):
			replaceable = append(replaceable, f)
		default:
			only = append(only, f)
		}
	}
	return replaceable, only
}

// replaceable reports whether a live replica other than this broker's has all that was acknowledged,
// and leads or would be made to.
func (b *broker) replaceable(v *metadata.View, c decide.Copy) bool {
	other := func(m decide.Member) bool { return m.Broker != stream.BrokerID(b.self.ID) }
	if slices.ContainsFunc(v.Intact(c, v.Live), other) {
		return true
	}
	if c.Region != v.Active() {
		return len(v.Intact(v.Copy(v.Active(), c.Topic, c.ID.Index), v.Live)) > 0
	}
	// The loss of a topic with fewer replicas than the policy's causes no promotion.
	if c.Factor() < b.Topology.Policy.Topics.ReplicationFactor {
		return false
	}
	return decide.Protected(v.View, v.Live)
}

// giveUpCorrupt registers the loss of the corrupt replicas that can be replaced, and returns their
// segments. It comes before any is cut because a registration lands only on a view that shows all
// earlier ones: of two corrupt replicas that each count on the other, one keeps its log.
func (b *broker) giveUpCorrupt(ctx context.Context) ([]log.Segment, error) {
	self := stream.BrokerID(b.self.ID)
	var lost []*finding
	var tried decide.Broker
	for v := b.metadata.View(); tried.Session == 0 || v.Broker(self).Session != tried.Session; v = b.metadata.View() {
		if lost, _ = b.sortFindings(v); len(lost) == 0 {
			break
		}
		var partitions []stream.Partition
		for _, f := range lost {
			partitions = append(partitions, f.Partition)
		}
		var w decide.Write
		w, tried = decide.Register(v.View, self, b.logs.ID(), partitions)
		if err := b.metadata.Apply(ctx, w); err != nil && ctx.Err() == nil {
			b.Logger.Warn("cannot register yet", "error", err)
		}
		if !metadata.Pause(ctx, v, metadata.RetryAfter) {
			return nil, ctx.Err()
		}
	}
	var segments []log.Segment
	for _, f := range lost {
		b.Logger.Error("a replica is corrupt; repairing it from another copy", "partition", f.Partition, "error", f.Err)
		b.findings.remove(f.Segment)
		segments = append(segments, f.Segment)
	}
	return segments, nil
}
