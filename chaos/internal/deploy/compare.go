package deploy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/stream"
)

// CompareReplicas reads every broker's segments from disk, and returns the first way in which they fall
// short of this: each partition has as many replicas in each cluster as the policy says, and they pass
// their CRCs and hold the same bytes, however those are split into segments. Those of a compacted topic
// need only agree on each key's latest value. The load must have stopped, and the group be healthy.
// The canary never stops, so its partitions are left out.
func (d *Deployment) CompareReplicas(compacted ...stream.TopicID) error {
	brokers := d.Processes.With(Broker)
	held := map[string]map[*Process][]segment{}
	for _, p := range brokers {
		all, err := p.segments()
		if err != nil {
			return err
		}
		for _, s := range all {
			if held[s.partition] == nil {
				held[s.partition] = map[*Process][]segment{}
			}
			held[s.partition][p] = append(held[s.partition][p], s)
		}
	}
	if len(held) == 0 {
		return errors.New("no broker holds a record, so there is nothing to compare")
	}
	for _, partition := range slices.Sorted(maps.Keys(held)) {
		if ofCanary(held[partition]) {
			continue
		}
		compare := compareBytes
		if id, _ := stream.ParsePartition(partition); slices.Contains(compacted, id.Topic) {
			compare = compareTables
		}
		holders, err := holdersOf(brokers, held[partition], d.policy.Topics.ReplicationFactor)
		if err == nil {
			err = compare(holders, held[partition])
		}
		if err != nil {
			return fmt.Errorf("partition %s: %w", partition, err)
		}
	}
	return nil
}

// ofCanary knows a partition by the key of its first record.
func ofCanary(held map[*Process][]segment) (is bool) {
	for _, log := range held {
		seen := false
		// The comparison reports what cannot be read.
		_ = log[0].batches(func(_ batch.Header, b []byte) {
			if !seen {
				_ = batch.Records(b, func(r batch.Record) error {
					seen, is = true, string(r.Key) == stream.CanaryTopic
					return nil
				})
			}
		})
		if seen {
			break
		}
	}
	return is
}

func holdersOf(brokers Processes, held map[*Process][]segment, replicationFactor int) (Processes, error) {
	holders := brokers.Where(func(p *Process) bool { return held[p] != nil })
	for _, p := range brokers {
		if held[p] == nil && len(holders.InRegion(p.Region)) < replicationFactor {
			return nil, fmt.Errorf("%s has none of it, unlike %v", p.Name, holders)
		}
	}
	return holders, nil
}

func compareBytes(holders Processes, held map[*Process][]segment) error {
	var first []fingerprint
	for i, p := range holders {
		prints, err := fingerprints(held[p])
		if err != nil {
			return fmt.Errorf("%s: %w", p.Name, err)
		}
		if i == 0 {
			first = prints
		}
		for j := range min(len(first), len(prints)) {
			if first[j] != prints[j] {
				return fmt.Errorf("%s and %s differ in the batch at offset %d (epochs %d and %d)",
					holders[0].Name, p.Name, first[j].base, first[j].epoch, prints[j].epoch)
			}
		}
		if len(first) != len(prints) {
			return fmt.Errorf("%s ends at offset %d, and %s at %d", holders[0].Name, first[len(first)-1].end, p.Name, prints[len(prints)-1].end)
		}
	}
	return nil
}

// fingerprint stands for all the bytes of one batch.
type fingerprint struct {
	base, end stream.Offset
	epoch     stream.Epoch
	sum       [sha256.Size]byte
}

func fingerprints(log []segment) ([]fingerprint, error) {
	var prints []fingerprint
	for _, s := range log {
		err := s.batches(func(h batch.Header, b []byte) {
			prints = append(prints, fingerprint{h.Base, h.End(), h.Epoch, sha256.Sum256(b)})
		})
		if err != nil {
			return nil, err
		}
	}
	for i := 1; i < len(prints); i++ {
		if prints[i].base != prints[i-1].end {
			return nil, fmt.Errorf("a batch begins at offset %d, where %d comes next", prints[i].base, prints[i-1].end)
		}
	}
	return prints, nil
}
