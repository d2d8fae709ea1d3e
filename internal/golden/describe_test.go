package golden

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/testkafka"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/mirror"
	"github.com/holdfast/holdfast/regions"
)

// The user that every release's group has.
const user, password = "alice", "golden-password"

// group is a running group, and its operator's client.
type group struct {
	*testgroup.Group
	*testkafka.Cluster
	t *testing.T
}

func options(adjust func(*regions.Topology)) testgroup.Options {
	return testgroup.Options{Regions: 2, Brokers: 1, Mirrors: 1, Secure: true, Tiered: true, StandbyTimeout: time.Hour, Adjust: adjust}
}

func start(t *testing.T, o testgroup.Options) *group {
	g := testgroup.Start(t, o)
	return &group{g, testkafka.Reach(t, kafka.Endpoint{Name: "golden", Bootstrap: g.Bootstrap(), Options: g.As("admin").KafkaOptions()}), t}
}

func (g *group) member() *regions.Topology { return g.Group.As("etcd") }

func (g *group) snapshot() *metadata.Snapshot {
	store, err := metadata.Open(g.member(), slog.New(slog.DiscardHandler))
	check(g.t, err)
	defer store.Close()
	snapshot, err := store.Snapshot(g.t.Context())
	check(g.t, err)
	return snapshot
}

func (g *group) salvaged() (report mirror.SalvageReport) {
	check(g.t, mirror.WithSalvage(g.t.Context(), g.member(), func(s mirror.Salvage) error {
		report = s.Report(g.t.Context(), mirror.Selection{})
		return nil
	}))
	return report
}

// transcript is lines that begin with their kind.
type transcript []string

func (tr *transcript) add(format string, args ...any) {
	*tr = append(*tr, fmt.Sprintf(format, args...))
}

func (tr transcript) bytes() []byte { return []byte(strings.Join(tr, "\n") + "\n") }

// mustMatch compares with a file, but for the kinds of line that are left out.
func (tr transcript) mustMatch(t *testing.T, file []byte, leftOut ...string) {
	t.Helper()
	without := func(lines []string) []string {
		return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(leftOut, strings.Fields(line)[0]) })
	}
	got, want := without(tr), without(strings.Split(strings.TrimSpace(strings.ReplaceAll(string(file), "\r", "")), "\n"))
	for _, line := range want {
		if !slices.Contains(got, line) {
			t.Errorf("missing: %s", line)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("it shows:\n%s", tr.bytes())
	}
}

func brief(b []byte) string {
	switch {
	case b == nil:
		return "null"
	case len(b) > 40:
		return fmt.Sprintf("%d-bytes-%.6x", len(b), sha256.Sum256(b))
	}
	return fmt.Sprintf("%q", b)
}

// describe asks the group for all that it has stored. Nothing in it may depend on today's date.
func (g *group) describe() (tr transcript) {
	ctx, cancel := context.WithTimeout(g.t.Context(), testgroup.Patience)
	defer cancel()
	v := g.snapshot()
	tr.add("cluster %s", v.ClusterID())
	tr.add("reign %s in term %d", v.Active(), v.Term())
	// A broker takes a new id if it cannot read its journal or checkpoint.
	disks := metadata.AskHoldings(ctx, g.member())
	for _, id := range slices.Sorted(maps.Keys(disks)) {
		tr.add("disk of broker %d is %d", id, disks[id].Disk)
	}
	for _, topic := range v.Topics() {
		tr.add("topic %s id=%s partitions=%d protection=%v configs=%v", topic.Name, topic.ID, topic.Partitions(), topic.Protection, topic.Configs)
		for i := range int32(topic.Partitions()) {
			if !stream.IsInternal(topic.Name) {
				g.describePartition(&tr, kafka.Partition{Topic: topic.Name, Index: i})
			}
		}
	}
	g.describeGroups(ctx, &tr)
	for _, e := range v.History() {
		tr.add("history %d %s term=%d from=%q to=%q by=%q why=%q at=%s", e.Seq, e.Action, e.Term, e.From, e.To, e.Who, e.Why, e.At.Format(time.RFC3339))
	}
	report := g.salvaged()
	for _, r := range report.Ranges {
		tr.add("stranded %s/%d term=%d records=%d %s", r.Topic, r.Index, r.Term, r.Count, r.State)
	}
	for _, tail := range report.Tails {
		tr.add("tail of %s on %s records=%d cut in term %d", tail.Topic, tail.Broker, tail.Count, tail.CutIn)
	}
	g.describeAccess(ctx, &tr)
	return tr
}

func (g *group) describePartition(tr *transcript, p kafka.Partition) {
	tr.add("start of %s is %d", p, g.Edge(kafka.Start, p))
	tr.add("end of %s is %d", p, g.Edge(kafka.End, p))
	committed := g.Read(kafka.Stable, p)
	for _, r := range g.Read(kafka.End, p) {
		line := fmt.Sprintf("record %s@%d epoch=%d time=%d codec=%d key=%s value=%s", p, r.Offset, r.LeaderEpoch, r.Timestamp.UnixMilli(), r.Attrs.CompressionType(), brief(r.Key), brief(r.Value))
		for _, h := range r.Headers {
			line += fmt.Sprintf(" %s=%s", h.Key, brief(h.Value))
		}
		if !slices.ContainsFunc(committed, func(c *kgo.Record) bool { return c.Offset == r.Offset }) {
			line += " ABORTED"
		}
		tr.add("%s", line)
	}
}

func (g *group) describeGroups(ctx context.Context, tr *transcript) {
	for _, name := range []string{"billing", "exactly-once"} {
		var offsets kadm.OffsetResponses
		var described kadm.DescribedGroups
		testkafka.Await(g.t, func() (err error) {
			if offsets, err = g.Admin.FetchOffsets(ctx, name); err == nil {
				described, err = g.Admin.DescribeGroups(ctx, name)
			}
			if err != nil {
				return err
			}
			return described.Error()
		})
		tr.add("group %s type=%q", name, described[name].ProtocolType)
		for _, o := range offsets.Sorted() {
			tr.add("commit %s %s/%d at %d metadata=%q", name, o.Topic, o.Partition, o.At, o.Metadata)
		}
	}
}

func (g *group) describeAccess(ctx context.Context, tr *transcript) {
	acls, err := g.Admin.DescribeACLs(ctx, kadm.NewACLs().AnyResource().ResourcePatternType(kadm.ACLPatternAny).Allow().AllowHosts().Deny().DenyHosts().Operations())
	check(g.t, err)
	var lines transcript
	for _, result := range acls {
		check(g.t, result.Err)
		for _, a := range result.Described {
			lines.add("acl %s %s %s from %s on %s %s %s", a.Permission, a.Principal, a.Operation, a.Host, a.Pattern, a.Type, a.Name)
		}
	}
	*tr = append(*tr, slices.Sorted(slices.Values(lines))...)
	quotas, err := g.Admin.DescribeClientQuotas(ctx, false, nil)
	check(g.t, err)
	for _, q := range quotas {
		tr.add("quota %s %s", q.Entity, q.Values)
	}

	// The user logs in with the password, and sees what the ACLs allow.
	authorities := x509.NewCertPool()
	authorities.AppendCertsFromPEM(readFile(g.t, trust.Folder(g.Topology.Security.Certificates).Certificate(trust.ServersAuthority)))
	own := g.Cluster.As("", kgo.DialTLSConfig(&tls.Config{RootCAs: authorities}), kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism()))
	topics, err := own.Admin.ListTopics(ctx)
	check(g.t, err)
	tr.add("user %s sees %v", user, topics.Names())
}
