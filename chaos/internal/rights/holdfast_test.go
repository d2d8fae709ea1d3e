package rights

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/trust"
	"github.com/holdfast/holdfast/regions"
)

// holdfast is one broker of a secure group.
type holdfast struct {
	*testgroup.Group
	address string
}

func startHoldfast(t *testing.T, o testgroup.Options) holdfast {
	o.Secure, o.Brokers, o.Adjust = true, 1, func(topology *regions.Topology) {
		topology.Policy.Topics.AutoCreate, topology.Security.SuperUsers = true, []string{"User:CN=root"}
	}
	g := testgroup.Start(t, o)
	return holdfast{g, g.Entrances()[0]}
}

func (h holdfast) as(name string) func(*testing.T) conn {
	id := h.As(name).Identity()
	return func(t *testing.T) conn {
		socket, err := id.Dial(t.Context(), h.address)
		return open(t, socket, err)
	}
}

func (h holdfast) cluster(t *testing.T) *cluster {
	authority, err := os.ReadFile(trust.Folder(h.Topology.Security.Certificates).Certificate(trust.ServersAuthority))
	must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	alice, err := h.As("alice").Identity().Self()
	must(t, err)
	c := &cluster{admin: h.as("admin"), user: h.as("alice"), principal: alice.Principal, stranger: func(t *testing.T) conn {
		socket, err := tls.Dial("tcp", h.address, &tls.Config{RootCAs: roots})
		return open(t, socket, err)
	}}
	c.served, c.sessionless = servedBy(c.admin(t)), len(h.Gateways()) > 0
	return c
}

func TestHoldfastAuthorizesEveryRequest(t *testing.T) {
	t.Parallel()
	startHoldfast(t, testgroup.Options{Regions: 1}).authorizeEveryRequest(t)
}

func (h holdfast) authorizeEveryRequest(t *testing.T) {
	c := h.cluster(t)
	c.play(t)

	// Kafka does none of these.
	t.Run("a session is its principal's", func(t *testing.T) {
		s := c.scene(t)
		next := s.openSession()
		if c.sessionless {
			return
		}
		wantErrors(t, "another's session", ask[kmsg.Response](s.admin, next), kerr.FetchSessionIDNotFound)
		closing := fetch(0)
		closing.SessionID = next.SessionID
		wantErrors(t, "closing another's session", ask[kmsg.Response](s.admin, closing))
		wantErrors(t, "its own session", ask[kmsg.Response](s.user, next))
	})
	t.Run("a revocation holds for a fetch that waits", func(t *testing.T) {
		s := c.scene(t)
		next := s.openSession()
		next.MaxWaitMillis = int32(patience.Milliseconds())
		s.user.send(next)
		// If it has not begun to wait by the end of these two writes to etcd, it must be refused all the same.
		s.prepare(s.addACL())
		s.grant(nil)
		s.prepare(produce(s.topic))
		resp := s.user.receive(next)
		if wantErrors(t, "the fetch", resp, kerr.TopicAuthorizationFailed); mentions(resp, secret) {
			t.Error("it has a record")
		}
	})
	t.Run("a refusal of acks=0 closes the connection", func(t *testing.T) {
		s := c.scene(t)
		s.grant(nil)
		before, req := s.state(), produce(s.topic)
		req.Acks = 0
		if s.user.send(req); s.user.receive(req) != nil || s.state() != before {
			t.Error("it was answered, or written")
		}
	})
	t.Run("roles and super users", func(t *testing.T) {
		s := c.scene(t)
		viewer, root := h.as("viewer")(t), h.as("root")(t)
		s.with([]acl.Binding{acl.Deny(acl.Everyone, kmsg.ACLOperationAll, acl.Topic(s.topic))}, func() {
			achieve[kmsg.Response](root, produce(s.topic))
			achieve[kmsg.Response](s.admin, produce(s.topic))
			for _, req := range []kmsg.Request{metadata(s.topic), describeConfigs(kmsg.ConfigResourceTypeTopic, s.topic), fetchOffsets(s.group, s.topic), describeACLs("")} {
				achieve[kmsg.Response](viewer, req)
			}
		})
		wantErrors(t, "a reader's fetch", ask[kmsg.Response](viewer, fetch(0, s.topic)), kerr.TopicAuthorizationFailed)
		wantErrors(t, "a reader's produce", ask[kmsg.Response](viewer, produce(s.topic)), kerr.TopicAuthorizationFailed)
		wantErrors(t, "a reader's ACL", ask[kmsg.Response](viewer, s.addACL()), kerr.ClusterAuthorizationFailed)
	})
	t.Run("the mirror's client id opens no fence", func(t *testing.T) {
		s := c.scene(t)
		s.grant(everything)
		s.prepare(&kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: s.topic,
			Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "holdfast.fenced", Value: new("true")}},
		}}})
		wantErrors(t, "an operator's own producer", ask[kmsg.Response](s.admin, produce(s.topic)), kerr.TopicAuthorizationFailed)
		for name, want := range map[string]*kerr.Error{"alice": kerr.TopicAuthorizationFailed, "root": kerr.TopicAuthorizationFailed, "east-controller": nil} {
			worker := h.as(name)(t)
			worker.clientID = kafka.ClientID
			wantErrors(t, name, ask[kmsg.Response](worker, produce(s.topic)), want)
		}
	})
	t.Run("a denial is logged once", func(t *testing.T) {
		bob := h.as("bob")(t)
		for range 50 {
			ask[kmsg.Response](bob, produce("forbidden"))
		}
		if n := h.Logged("operation=WRITE resource_type=TOPIC resource=forbidden"); n < 1 || n > 2 {
			t.Errorf("it is in the log %d times", n) // Twice if a minute ended meanwhile.
		}
	})
}

func TestACLsHoldAfterAFailover(t *testing.T) {
	t.Parallel()
	h := startHoldfast(t, testgroup.Options{Regions: 2, Mirrors: 1, EtcdAtEachSite: true})
	s := h.cluster(t).scene(t)
	s.grant([]right{{write, acl.Topic(s.topic)}, {read, acl.Topic(s.topic)}})
	achieve[kmsg.Response](s.user, fetch(0, s.topic))
	s.grant([]right{{write, acl.Topic(s.topic)}})

	h.Stop("east-broker-1", "east-controller", "east-etcd")
	h.Await("the promotion", func(s failover.Status) bool { return s.Active == "west" })
	if len(h.Gateways()) == 0 {
		h.address = h.Bootstrap()[1]
	}
	s.admin, s.user = h.as("admin")(t), h.as("alice")(t)
	if got := achieve[*kmsg.ProduceResponse](s.user, produce(s.topic)).Topics[0].Partitions[0]; got.BaseOffset != 1 {
		t.Errorf("the grant's record is at %d", got.BaseOffset)
	}
	wantErrors(t, "what was revoked", ask[kmsg.Response](s.user, fetch(0, s.topic)), kerr.TopicAuthorizationFailed)
	s.grant([]right{{read, acl.Topic(s.topic)}})
	achieve[kmsg.Response](s.user, fetch(0, s.topic))
	wantErrors(t, "what is revoked in west", ask[kmsg.Response](s.user, produce(s.topic)), kerr.TopicAuthorizationFailed)
}
