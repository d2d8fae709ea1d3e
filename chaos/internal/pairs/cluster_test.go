//go:build compat

package pairs

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/chaos/internal/peers"
)

// cluster is either kind, as a client with every right sees it.
type cluster struct {
	name      string
	bootstrap []string
	admin     *kadm.Client
	// kafka is nil for a Holdfast cluster.
	kafka *peers.Kafka
	// properties, if set, is the file with which Holdfast comes by the Secure listener.
	properties string
	// secure is set for a Holdfast cluster with security, and byFile gives it the options of its admin.
	secure  bool
	asAdmin []kgo.Opt
}

// prompt has a node compact within a second, and create no topic that nobody asked for.
var prompt = []string{"auto.create.topics.enable=false", "log.cleaner.backoff.ms=200", "log.initial.task.delay.ms=0", "log.segment.delete.delay.ms=0"}

var sharedKafkas []*peers.Kafka

// kafkas returns two guarded clusters of one node, with no topic, group or ACL. They serve one test
// after another, so a test may kill them, but must not change the brokers' settings.
func kafkas(t testing.TB) (east, west *cluster) {
	t.Helper()
	if sharedKafkas == nil {
		o := peers.Options{Guarded: true, Settings: prompt}
		sharedKafkas = peers.StartClusters(keeper.Keep(t), o, o)
	}
	east, west = reach(t, "east", sharedKafkas[0]), reach(t, "west", sharedKafkas[1])
	east.wipe(t)
	west.wipe(t)
	return east, west
}

func reach(t testing.TB, name string, k *peers.Kafka) *cluster {
	t.Helper()
	k.Await(t)
	c := &cluster{name: name, bootstrap: k.Bootstrap(peers.Open), kafka: k}
	c.admin = kadm.NewClient(c.client(t))
	return c
}

func (c *cluster) hosts() string { return strings.Join(c.bootstrap, ",") }

func (c *cluster) defaults() []kgo.Opt {
	return append([]kgo.Opt{
		kgo.SeedBrokers(c.bootstrap...), kgo.MetadataMinAge(50 * time.Millisecond), kgo.DisableClientMetrics(),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }), kgo.FetchMaxWait(200 * time.Millisecond),
	}, c.asAdmin...)
}

// client is closed when the test ends, if not before.
func (c *cluster) client(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(c.defaults(), options...)...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

// wipe deletes what an earlier test left. A group goes once the members that were killed have timed out.
func (c *cluster) wipe(t testing.TB) {
	t.Helper()
	ctx := t.Context()
	everything := kadm.NewACLs().AnyResource().ResourcePatternType(kadm.ACLPatternAny).Allow().AllowHosts().Deny().DenyHosts().Operations()
	eventually(t, func() error {
		topics, err1 := c.admin.ListTopics(ctx)
		groups, err2 := c.admin.ListGroups(ctx)
		acls, err3 := c.admin.DeleteACLs(ctx, everything)
		if err := errors.Join(err1, err2, err3); err != nil {
			return err
		}
		if len(topics)+len(groups) == 0 && !slices.ContainsFunc(acls, func(r kadm.DeleteACLsResult) bool { return r.Err != nil || len(r.Deleted) > 0 }) {
			return nil
		}
		// The next look shows what these have left.
		_, _ = c.admin.DeleteTopics(ctx, topics.Names()...)
		_, _ = c.admin.DeleteGroups(ctx, groups.Groups()...)
		return unless(false, "%s still has topics %v, %d groups, or ACLs", c.name, topics.Names(), len(groups))
	})
}

// create makes a topic with the cluster's default of replicas, and settings that are each name=value.
func (c *cluster) create(t testing.TB, topic string, partitions int, settings ...string) {
	t.Helper()
	configs := map[string]*string{}
	for _, s := range settings {
		name, value, _ := strings.Cut(s, "=")
		configs[name] = &value
	}
	_, err := c.admin.CreateTopic(t.Context(), int32(partitions), -1, configs, topic)
	must(t, err)
	eventually(t, func() error {
		ends, err := c.admin.ListEndOffsets(t.Context(), topic)
		return errors.Join(err, ends.Error(), unless(len(ends[topic]) == partitions, "%s of %s has %d partitions", topic, c.name, len(ends[topic])))
	})
}

func (c *cluster) grant(t testing.TB, acls *kadm.ACLBuilder) {
	t.Helper()
	results, err := c.admin.CreateACLs(t.Context(), acls)
	must(t, err)
	for _, r := range results {
		must(t, r.Err)
	}
}

// allow gives a user rights on every topic, group and transactional id.
func allow(u peers.User, operations ...kadm.ACLOperation) *kadm.ACLBuilder {
	return kadm.NewACLs().Allow(u.Principal()).Topics("*").Groups("*").TransactionalIDs("*").ResourcePatternType(kadm.ACLPatternLiteral).Operations(operations...)
}
