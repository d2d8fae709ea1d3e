package golden

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testkafka"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

var newRelease = flag.String("write", "", "add testdata/`NAME`, as this code stores it")

func TestWrite(t *testing.T) {
	if *newRelease == "" {
		t.Skip("it needs -write NAME")
	}
	release := filepath.Join("testdata", *newRelease)
	if _, err := os.Stat(release); err == nil {
		t.Fatalf("%s exists, and is never written again; choose another name", release)
	}
	o := options(func(t *regions.Topology) { t.Policy.Salvage.ResendWait = time.Millisecond })
	o.CleanEvery = 50 * time.Millisecond
	g := start(t, o)
	g.writePlain()
	g.writeCleaned()
	g.writeTiered()
	g.writeTransactions()
	g.writeAccess()
	g.writeStranded()

	// Only the journal has these, as after a power cut.
	g.create("journaled", 1)
	g.Produce(records("journaled", "a=1", "b=2")...)
	g.AwaitHealth()
	files := map[string][]byte{"group.txt": g.describe().bytes()}
	snapshot := g.snapshot()
	data, err := snapshot.Marshal()
	check(t, err)
	files["snapshot.json"] = data
	files["group.tar.gz"] = pack(t, g.Topology, func(name string) bool { return strings.Contains(name, snapshot.Topic("journaled").ID.String()) })
	files["ledger.jsonl"], files["ledger.txt"] = writeLedger(t)

	check(t, os.MkdirAll(release, 0o755))
	for name, data := range files {
		check(t, os.WriteFile(filepath.Join(release, name), data, 0o644))
	}
}

// create makes a topic that keeps its records, however old they get.
func (g *group) create(topic string, partitions int32, settings ...string) {
	g.Create(topic, partitions, append(settings, "retention.ms", "-1")...)
}

// records takes key=value, or a key alone for a tombstone.
func records(topic string, pairs ...string) (all []*kgo.Record) {
	for i, pair := range pairs {
		r := &kgo.Record{Topic: topic, Timestamp: time.UnixMilli(1_700_000_000_000 + int64(i))}
		key, value, found := strings.Cut(pair, "=")
		if r.Key = []byte(key); found {
			r.Value = []byte(value)
		}
		all = append(all, r)
	}
	return all
}

func (g *group) writePlain() {
	g.create("plain", 2)
	odd := records("plain", "first=1", "=", "tombstone", "binary=\x00\xff")
	odd[1].Key, odd[3].Headers = nil, []kgo.RecordHeader{{Key: "trace", Value: []byte("7")}, {Key: "none"}}
	g.Produce(odd...)
	for i, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		r := records("plain", fmt.Sprint(i, "=", strings.Repeat("compress ", 100)))[0]
		r.Partition = 1
		check(g.t, g.NewClient(kgo.ProducerBatchCompression(codec)).ProduceSync(g.t.Context(), r).FirstErr())
	}

	// A group that has had a member, and has committed.
	consumer := g.NewClient(kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("plain"), kgo.DisableAutoCommit())
	check(g.t, consumer.PollRecords(g.t.Context(), 1).Err())
	consumer.Close()
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: "plain", Partition: 0, At: 3, LeaderEpoch: -1, Metadata: "note"})
	offsets.Add(kadm.Offset{Topic: "plain", Partition: 1, At: 1, LeaderEpoch: -1})
	check(g.t, g.Admin.CommitAllOffsets(g.t.Context(), "billing", offsets))
}

// awaitFile waits until both brokers have such a file for a topic.
func (g *group) awaitFile(topic, name string) {
	id := g.snapshot().Topic(topic).ID.String()
	for _, b := range g.Topology.Brokers() {
		testkafka.Await(g.t, func() error {
			if found, _ := filepath.Glob(filepath.Join(b.DataDir, "*", id+"-0", name)); len(found) == 0 {
				return fmt.Errorf("%s has no %s of %s", b.Name, name, topic)
			}
			return nil
		})
	}
}

func (g *group) writeCleaned() {
	g.create("compacted", 1, "cleanup.policy", "compact", "segment.ms", "1", "min.cleanable.dirty.ratio", "0", "max.compaction.lag.ms", "1")
	for _, r := range records("compacted", "a=1", "b=1", "a=2", "c=1", "b=2", "a=3") {
		g.Produce(r)
	}
	testkafka.Await(g.t, func() error {
		if n := len(g.Read(kafka.End, kafka.Partition{Topic: "compacted"})); n != 3 {
			return fmt.Errorf("%d records are left", n)
		}
		return nil
	})

	// Its first segment is deleted, which leaves an origin, and it starts within the second.
	g.create("trimmed", 1, "segment.bytes", "1048576")
	bulky := g.NewClient(kgo.ProducerBatchCompression(kgo.NoCompression()))
	for _, r := range records("trimmed", "0="+strings.Repeat("0", 600_000), "1="+strings.Repeat("1", 600_000), "2=kept", "3="+strings.Repeat("3", 600_000)) {
		check(g.t, bulky.ProduceSync(g.t.Context(), r).FirstErr())
	}
	var below kadm.Offsets
	below.AddOffset("trimmed", 0, 2, -1)
	deleted, err := g.Admin.DeleteRecords(g.t.Context(), below)
	check(g.t, errors.Join(err, deleted.Error()))
	g.awaitFile("trimmed", "origin")
	g.awaitFile("trimmed", "*.summary")
}

// writeTiered leaves records that only the object stores have, and a broker with a throttle.
func (g *group) writeTiered() {
	g.create("tiered", 1, "remote.storage.enable", "true", "local.retention.bytes", "0", "segment.bytes", "1024")
	plain := g.NewClient(kgo.ProducerBatchCompression(kgo.NoCompression()))
	for _, r := range records("tiered", "0="+strings.Repeat("0", 700), "1="+strings.Repeat("1", 700), "2="+strings.Repeat("2", 700)) {
		check(g.t, plain.ProduceSync(g.t.Context(), r).FirstErr())
	}
	g.awaitFile("tiered", "origin")

	throttled, err := g.Admin.AlterBrokerConfigs(g.t.Context(), []kadm.AlterConfig{{Name: "leader.replication.throttled.rate", Value: new("50000000")}}, g.Topology.Brokers()[0].ID)
	check(g.t, err)
	check(g.t, throttled[0].Err)
}

func (g *group) writeTransactions() {
	g.create("transactional", 1)
	producer := g.NewClient(kgo.TransactionalID("payments"))
	for i, commit := range []kgo.TransactionEndTry{true, false, true} {
		check(g.t, producer.BeginTransaction())
		check(g.t, producer.ProduceSync(g.t.Context(), records("transactional", fmt.Sprint(i, "=debit"), fmt.Sprint(i, "=credit"))...).FirstErr())
		check(g.t, producer.EndTransaction(g.t.Context(), commit))
	}
	for i, commit := range []bool{true, false} {
		w, err := g.NewWriter(g.t.Context(), "offsets")
		check(g.t, err)
		g.CommitIn(w, "exactly-once", kafka.Partition{Topic: "plain"}, stream.Offset(i+1))
		check(g.t, w.End(g.t.Context(), commit))
	}
}

func (g *group) writeAccess() {
	ctx := g.t.Context()
	users, err := g.Admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: user, Mechanism: kadm.ScramSha512, Iterations: 4096, Password: password}})
	check(g.t, errors.Join(err, users.Error()))
	for _, acl := range []*kadm.ACLBuilder{
		kadm.NewACLs().Allow("User:"+user).AllowHosts("*").Topics("p", "t").ResourcePatternType(kadm.ACLPatternPrefixed).Operations(kadm.OpRead),
		kadm.NewACLs().Deny("User:" + user).DenyHosts("*").Topics("trimmed").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpAll),
	} {
		created, err := g.Admin.CreateACLs(ctx, acl)
		check(g.t, err)
		for _, c := range created {
			check(g.t, c.Err)
		}
	}
	quotas, err := g.Admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new(user)}}, Ops: []kadm.AlterClientQuotaOp{{Key: "consumer_byte_rate", Value: 5_000_000}},
	}})
	check(g.t, err)
	check(g.t, quotas[0].Err)
}

// writeStranded leaves west active, with gaps, salvaged copies, and a tail in east that is held.
func (g *group) writeStranded() {
	g.create("async", 1, "holdfast.protection", "async", "holdfast.max.stranded", "100")
	g.create("unmirrored", 1, "holdfast.protection", "none", "holdfast.max.stranded", "100")
	g.Produce(records("async", "shipped=1")...)
	testkafka.Await(g.t, func() error {
		p := stream.Partition{Topic: g.snapshot().Topic("async").ID}
		if west := metadata.AskHoldings(g.t.Context(), g.member())[11]; west.Logs[p.String()].End != 1 {
			return errors.New("west lacks the record")
		}
		return nil
	})
	g.AwaitHealth()
	g.Stop("west-mirror-1")
	g.Produce(slices.Concat(records("async", "stranded=1", "stranded=2"), records("unmirrored", "held=1"))...)
	g.Stop("east-broker-1")
	g.Await("the promotion", func(s failover.Status) bool { return s.Active == "west" })
	g.Run("east-broker-1", "west-mirror-1")
	g.Produce(slices.Concat(records("async", "after=1"), records("unmirrored", "after=1"), records("plain", "after=1"))...)
	testkafka.Await(g.t, func() error {
		if r := g.salvaged(); len(r.Ranges) != 2 || r.Ranges[0].State != decide.SalvageProtected || r.Ranges[0].Readers == nil || len(r.Tails) != 1 {
			return fmt.Errorf("salvage is at %+v", r)
		}
		return nil
	})
}
