//go:build compat

package pairs

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/holdfast/holdfast/chaos/internal/peers"
)

func TestASwitchoverThereAndBackLosesAndRepeatsNothing(t *testing.T) {
	t.Run("KafkaAndKafka", func(t *testing.T) {
		east, west := kafkas(t)
		thereAndBack(t, byFile(t, east, west), east, west)
	})
	t.Run("KafkaAndHoldfast", func(t *testing.T) {
		east, _ := kafkas(t)
		west := holdfast("west")
		thereAndBack(t, byFile(t, east, west), east, west)
	})
	t.Run("HoldfastAndKafka", func(t *testing.T) {
		_, west := kafkas(t)
		east := holdfast("east")
		thereAndBack(t, byFile(t, east, west), east, west)
	})
	t.Run("KafkaAndSecureHoldfast", func(t *testing.T) {
		east, _ := kafkas(t)
		west := &cluster{name: "west", secure: true}
		p := byFile(t, east, west)
		set, err := west.admin.AlterUserSCRAMs(t.Context(), nil,
			[]kadm.UpsertSCRAM{{User: string(peers.Alice), Mechanism: kadm.ScramSha256, Iterations: 4096, Password: peers.Alice.Password()}})
		must(t, errors.Join(err, set.Error()))
		thereAndBack(t, p, east, west)
	})
	t.Run("AsAnOrdinaryUserOverTLS", func(t *testing.T) {
		east, west := kafkas(t)
		for c, mechanism := range map[*cluster]string{east: "SCRAM-SHA-512", west: "PLAIN"} {
			c.properties = c.kafka.ClientProperties(t, peers.Secure, peers.Mirror, mechanism)
			// These are the rights that the manual asks for.
			acls := func(pattern kadm.ACLPattern) *kadm.ACLBuilder {
				return kadm.NewACLs().Allow(peers.Mirror.Principal()).ResourcePatternType(pattern)
			}
			c.grant(t, acls(kadm.ACLPatternLiteral).Topics("*").Operations(kadm.OpRead, kadm.OpWrite, kadm.OpCreate, kadm.OpAlter, kadm.OpAlterConfigs))
			c.grant(t, acls(kadm.ACLPatternLiteral).Groups("*").Operations(kadm.OpRead))
			c.grant(t, acls(kadm.ACLPatternPrefixed).TransactionalIDs("__holdfast").Operations(kadm.OpWrite))
			c.grant(t, acls(kadm.ACLPatternLiteral).Clusters().Operations(kadm.OpAlter))
		}
		thereAndBack(t, byFile(t, east, west), east, west)
	})
}

// asAlice is the seat for an application that is no super user.
func asAlice(s seat) seat {
	if s.kafka != nil {
		s.options = s.kafka.As(peers.Alice)
	} else if s.secure {
		// It takes the place of the admin's certificate.
		s.options = []kgo.Opt{kgo.SASL(scram.Auth{User: string(peers.Alice), Pass: peers.Alice.Password()}.AsSha256Mechanism())}
	}
	return s
}

// admitAlice gives her rights in the first cluster that has ACLs. Only mirroring gives her any in the other.
func admitAlice(t testing.TB, topics []string, clusters ...*cluster) {
	t.Helper()
	for _, c := range clusters {
		if c.kafka != nil {
			acls := func() *kadm.ACLBuilder { return kadm.NewACLs().Allow(peers.Alice.Principal()) }
			c.grant(t, acls().Topics(topics...).ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead, kadm.OpWrite))
			c.grant(t, acls().Groups("relay", "audit", "billing").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead))
			c.grant(t, acls().TransactionalIDs("app-").ResourcePatternType(kadm.ACLPatternPrefixed).Operations(kadm.OpWrite))
			return
		}
	}
}

// offer sends one record to orders, and returns the cluster's answer.
func offer(t testing.TB, at seat) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	client := at.client(t, at.options...)
	defer client.Close()
	return client.ProduceSync(ctx, &kgo.Record{Topic: orders.name, Value: []byte("stray")}).FirstErr()
}

func thereAndBack(t *testing.T, p *pair, east, west *cluster) {
	const stint = 5000
	topics, b := []topic{orders, balances, stamped}, &book{}
	names := append(east.createAll(t, topics...), east.createAll(t, shipped)...)
	admitAlice(t, names, east, west)
	p.workers(t, east)
	p.workers(t, west)
	post := pointAt(asAlice(seat{cluster: east, term: 1}))
	l := (&load{book: b, post: post, topics: topics, most: 30, pause: 100 * time.Millisecond}).start(t, seeded(t))
	relay, auditor, billed := startApp(t, post, (*app).relay), startApp(t, post, (*app).audit), log{}
	work := func() {
		t.Helper()
		l.await(t, stint)
		relay.awaitDone(t, relay.done.Load()+1)
		auditor.awaitDone(t, auditor.done.Load()+1)
		// This group stays well behind, in the records of the term before.
		consume(t, *post.Load(), billed, len(billed.all())+stint/10)
	}
	for _, to := range []*cluster{west, east} {
		work()
		from, began := *post.Load(), time.Now()
		post.Store(new(asAlice(p.switchover(t, to))))
		t.Logf("the switchover to %s took %v, with its dry run", to.name, time.Since(began).Round(time.Millisecond))
		if err := offer(t, from); !fenced(err) {
			t.Fatalf("%s is the standby, and answers a producer with %v", from.name, err)
		}
	}
	work()
	l.stop()

	// Each cluster's own aborted records stay in it, so this reads as the applications do.
	stamps := []log{east.read(t, stamped.name, readCommitted), west.read(t, stamped.name, readCommitted)}
	b.settle(append(stamps, east.read(t, orders.name, readCommitted), east.read(t, balances.name, readCommitted))...)
	own := slices.DeleteFunc(slices.Concat(stamps[0].all(), stamps[1].all()), func(r *kgo.Record) bool { return !isStamped(r) })
	if n, want := len(own), len(b.log(stamped.name).all()); n != want {
		t.Errorf("%d of %d records have the time of the broker that took them", n, want)
	}
	partitions := shipped.partitions
	for _, one := range topics {
		partitions += one.partitions
		for _, c := range []*cluster{west, east} {
			c.awaitCopy(t, one.name, b.log(one.name), one.compacted(), readCommitted)
		}
	}
	want := b.log(orders.name)
	for _, c := range []*cluster{east, west} {
		c.awaitCopy(t, shipped.name, want, false, readCommitted)
	}
	consume(t, *post.Load(), billed, len(want.all()))
	auditor.awaitDone(t, int64(len(want.all())))
	auditor.stop()
	for group, given := range map[string]log{"billing": billed, "audit": auditor.given} {
		if err := compare(want, given, false).err(); err != nil {
			t.Errorf("group %s: %v", group, err)
		}
	}
	if producers := int64(2 * len(codecs)); l.moves.Load() != 2*producers {
		t.Errorf("%d producers were fenced %d times", producers, l.moves.Load())
	}
	t.Logf("%d records committed, %d of them while west was active, and each is once in both clusters; producers were fenced %d times, and the relay %d; each of three groups was given each of %d orders once",
		b.size(), len(b.log(orders.name, 2).all())+len(b.log(balances.name, 2).all())+len(b.log(stamped.name, 2).all()), l.moves.Load(), relay.fenced.Load(), len(want.all()))
	p.awaitHealth(t)
	p.verify(t, partitions)
}
