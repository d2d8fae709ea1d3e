//go:build compat

package pairs

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/chaos/internal/peers"
)

// takeover is what this test reads of the command's JSON.
type takeover struct {
	Applied bool
	Plan    struct {
		Partitions []struct {
			Topic, Action                             string
			Partition                                 int32
			Copies, Duplicates, Aborted, Older, Twice int
		}
	}
}

func TestTakingOverFromMirrorMaker(t *testing.T) {
	for name, mode := range map[string]struct {
		settings []string
		// repeats means that a kill leaves duplicates, and that aborted records are copied.
		repeats bool
		prefix  string
	}{
		// Its progress is stored so rarely that the kill is sure to undo some.
		"as it comes": {settings: []string{
			"offset.flush.interval.ms=600000", "replication.policy.class=org.apache.kafka.connect.mirror.DefaultReplicationPolicy",
		}, repeats: true, prefix: "east."},
		"exactly once": {settings: []string{
			"west.exactly.once.source.support=enabled", "east.consumer.isolation.level=read_committed",
			"dedicated.mode.enable.internal.rest=true", "listeners=http://127.0.0.1:0",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			east, west := kafkas(t)
			topics := []topic{orders, balances}
			names, b := east.createAll(t, topics...), &book{}
			p := byFlags(east, west, "--prefix", mode.prefix)
			mm2 := peers.StartMirrorMaker(t, east.kafka, west.kafka, mode.settings...)
			t.Cleanup(func() {
				if out := mm2.Output(); t.Failed() {
					t.Logf("the output of MirrorMaker 2 ends:\n%s", out[max(0, len(out)-3000):])
				}
			})
			l := (&load{book: b, post: pointAt(seat{cluster: east}), topics: topics, most: 20, pause: 100 * time.Millisecond}).start(t, seeded(t))
			// overtake waits until MirrorMaker 2 has copied what is committed now, and so something.
			overtake := func() {
				l.await(t, 1000)
				want := east.read(t, orders.name, readCommitted)
				eventually(t, func() error {
					got, err := west.tryRead(t, mode.prefix+orders.name, readCommitted)
					return errors.Join(err, unless(len(compare(want, got, false)["lost"]) == 0, "MirrorMaker 2 has copied %d records", len(got.all())))
				})
			}
			overtake()
			mm2.Kill()
			mm2.Restart(t)
			overtake()
			for _, command := range [][]string{{"mirror", "adopt", "--yes"}, {"mirror"}} {
				o := try(t, p.with(command...)...)
				if t.Log(o.stderr); o.status != 1 || !mentions(o.stderr, "MirrorMaker 2 still runs") {
					t.Fatalf("%v, beside MirrorMaker 2: status %d\n%s", command, o.status, o)
				}
			}

			mm2.Kill()
			l.await(t, 1000)
			l.stop()
			// A key whose last write was aborted may have the wrong value in the target, which is rightly refused.
			var again []*kgo.Record
			for _, r := range west.read(t, mode.prefix+balances.name).latest() {
				again = append(again, &kgo.Record{Topic: balances.name, Partition: r.Partition, Key: r.Key, Value: []byte("again")})
			}
			must(t, east.client(t, kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(t.Context(), again...).FirstErr())
			eventually(t, func() error {
				o := try(t, p.with("mirror", "adopt", "--dry-run")...)
				if o.status == 0 {
					t.Log("\n" + o.stdout)
				}
				return unless(o.status == 0, "the dry run refuses:\n%s", o)
			})
			before := west.read(t, mode.prefix+orders.name, readCommitted)
			var done takeover
			must(t, json.Unmarshal([]byte(run(t, p.with("mirror", "adopt", "--yes", "-o", "json")...)), &done))
			serve(t, p.with("mirror")...)
			p.verify(t, orders.partitions+balances.partitions)

			want, got := east.read(t, orders.name, readCommitted), west.read(t, mode.prefix+orders.name, readCommitted)
			if lost := compare(want, got, false)["lost"]; len(lost) > 0 || !done.Applied {
				t.Fatalf("%d records of %v are lost, after %+v", len(lost), names, done)
			}
			for _, one := range done.Plan.Partitions {
				if one.Topic != orders.name {
					continue
				}
				// Each record is counted by its id, which the takeover knows nothing of.
				had := map[string]bool{}
				for _, r := range before[one.Partition] {
					had[idOf(r)] = true
				}
				missing := 0
				for _, r := range want[one.Partition] {
					if !had[idOf(r)] {
						missing++
					}
				}
				added := len(got[one.Partition]) - len(before[one.Partition])
				if one.Action != "adopt" || added != missing+one.Twice || missing == 0 || mode.repeats != (one.Duplicates > 0) || mode.repeats != (one.Aborted > 0) {
					t.Errorf("%d records were missing and %d were added, after %+v", missing, added, one)
				}
			}
		})
	}
}
