package testkafka

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/holdfast/holdfast/internal/acl"
)

// StartGuarded is Start with an authorizer, as the super user admin. The users mirror, alice and bob have no rights.
func StartGuarded(t testing.TB, name string, options ...kfake.Opt) *Cluster {
	t.Helper()
	options = append(options, kfake.EnableSASL(), kfake.EnableACLs(), kfake.Superuser("PLAIN", "admin", "admin-secret"))
	for _, user := range []string{"mirror", "alice", "bob"} {
		options = append(options, kfake.User("PLAIN", user, user+"-secret"))
	}
	return Start(t, name, options...).User("admin")
}

// StartUnguarded is Start for a cluster that says, as Kafka does and kfake does not, that it has no authorizer.
func StartUnguarded(t testing.TB, name string, options ...kfake.Opt) *Cluster {
	t.Helper()
	c := Start(t, name, options...)
	c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeACLs, kmsg.CreateACLs, kmsg.DeleteACLs}, Err: kerr.SecurityDisabled, Count: -1})
	c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeACLs}, TopLevel: true, Err: kerr.SecurityDisabled, Count: -1})
	return c
}

// User is a guarded cluster, reached as one of its users.
func (c *Cluster) User(name string) *Cluster {
	return c.As("User:"+name, kgo.SASL(plain.Auth{User: name, Pass: name + "-secret"}.AsMechanism()))
}

// Grant returns once every broker has the ACLs.
func (c *Cluster) Grant(bindings ...acl.Binding) {
	c.t.Helper()
	c.must(acl.Create(c.t.Context(), c.Cluster, bindings...).Err())
	c.must(acl.Await(c.t.Context(), c.Cluster, bindings, nil))
}

// Revoke undoes Grant.
func (c *Cluster) Revoke(bindings ...acl.Binding) {
	c.t.Helper()
	c.must(acl.Delete(c.t.Context(), c.Cluster, bindings...).Err())
	c.must(acl.Await(c.t.Context(), c.Cluster, nil, bindings))
}

func (c *Cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("%s: %v", c.Name, err)
	}
}

// HasACLs fails unless the cluster has these and no others.
func (c *Cluster) HasACLs(want ...acl.Binding) error {
	got, err := acl.List(c.t.Context(), c.Cluster, kmsg.ACLResourceTypeAny)
	if err != nil {
		return err
	}
	missing := slices.DeleteFunc(slices.Clone(want), got.Has)
	got.Remove(want...)
	if extra := slices.Collect(got.All); len(missing)+len(extra) > 0 {
		return fmt.Errorf("%s lacks %d ACLs, such as %v, and has %d too many, such as %v",
			c.Name, len(missing), missing[:min(5, len(missing))], len(extra), extra[:min(5, len(extra))])
	}
	return nil
}

// WorkerRights are those that docs/apache-kafka.md#rights lists for a cluster that may be either side.
func WorkerRights(principal string) (rights []acl.Binding) {
	for pattern, operations := range map[acl.Pattern][]kmsg.ACLOperation{
		acl.Topic(acl.Wildcard): {
			kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationCreate, kmsg.ACLOperationAlter, kmsg.ACLOperationAlterConfigs,
		},
		{Kind: kmsg.ACLResourceTypeGroup, Name: acl.Wildcard}:                           {kmsg.ACLOperationRead},
		{Kind: kmsg.ACLResourceTypeTransactionalId, Name: "__holdfast", Prefixed: true}: {kmsg.ACLOperationWrite},
		{Kind: kmsg.ACLResourceTypeCluster, Name: "kafka-cluster"}:                      {kmsg.ACLOperationAlter},
	} {
		for _, op := range operations {
			rights = append(rights, acl.Allow(principal, op, pattern))
		}
	}
	return rights
}

// Offer produces one record to a topic's first partition, and has the cluster's answer.
func (c *Cluster) Offer(topic string) error {
	client := c.NewClient(kgo.DisableIdempotentWrite(), kgo.RecordDeliveryTimeout(Patience))
	defer client.Close()
	return client.ProduceSync(c.t.Context(), &kgo.Record{Topic: topic, Key: []byte("offered")}).FirstErr()
}
