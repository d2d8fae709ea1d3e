package testpair

import (
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/testkafka"
)

// Passes returns once a kfake cluster has had so many more requests of a kind that a duty sends in each pass.
func (w Way) Passes(c *testkafka.Cluster, key kmsg.Key, n int) {
	w.t.Helper()
	seen := c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{key}, TopLevel: key == kmsg.DescribeACLs, Observe: true, Count: -1})
	defer seen.Remove()
	ctx, cancel := context.WithTimeout(w.t.Context(), testkafka.Patience)
	defer cancel()
	Must(w.t, seen.Wait(ctx, n))
}

// WantQuiet fails the test if the duties change a topic, a setting or an ACL of either kfake cluster, or a
// record of their own in the target's ledger, while wait runs.
func (w Way) WantQuiet(source, target *testkafka.Cluster, wait func()) {
	w.t.Helper()
	changes := kfake.Fault{Observe: true, Count: -1, Keys: []kmsg.Key{
		kmsg.CreateTopics, kmsg.CreatePartitions, kmsg.IncrementalAlterConfigs, kmsg.CreateACLs, kmsg.DeleteACLs,
	}}
	there, here := source.Fake.Fault(changes), target.Fake.Fault(changes)
	control, notes := kafka.Partition{Topic: w.Target.Topic(), Index: int32(ledger.Control)}, kafka.Partition{Topic: w.Target.Topic(), Index: int32(ledger.Notes)}
	controlEnd, notesEnd := target.Edge(kafka.End, control), target.Edge(kafka.End, notes)
	wait()
	if there.Hits()+here.Hits() > 0 || target.Edge(kafka.End, control) != controlEnd {
		w.t.Errorf("the source had %d changes, the target %d, and its Control page %d", there.Hits(), here.Hits(), target.Edge(kafka.End, control)-controlEnd)
	}
	Must(w.t, target.Scan(w.t.Context(), kafka.End, notes, notesEnd, target.Edge(kafka.End, notes), func(b kafka.Batch) error {
		return batch.Records(b.Bytes, func(r batch.Record) error {
			if key := string(r.Key); strings.HasPrefix(key, "topic") || strings.HasPrefix(key, "acl") {
				w.t.Errorf("%s was written: %s", key, r.Value)
			}
			return nil
		})
	}))
}
