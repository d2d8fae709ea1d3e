package regions_test

import (
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/regions"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// forward stands for a NAT, and counts the connections that it has carried.
func forward(t *testing.T, from, to string) *atomic.Int64 {
	ln, err := net.Listen("tcp", from)
	check(t, err)
	var carrying sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(func() { cancel(); ln.Close(); carrying.Wait() })
	carried := new(atomic.Int64)
	carrying.Go(func() {
		for {
			outer, err := ln.Accept()
			if err != nil {
				return
			}
			inner, err := net.Dial("tcp", to)
			if err != nil {
				outer.Close()
				continue
			}
			carried.Add(1)
			cut := func() { outer.Close(); inner.Close() }
			context.AfterFunc(ctx, cut)
			carrying.Go(func() { _, _ = io.Copy(inner, outer); cut() })
			carrying.Go(func() { _, _ = io.Copy(outer, inner); cut() })
		}
	})
	return carried
}

// East is on IPv6, and west goes by a name that must be resolved. The second broker of each, and the
// witness, are dialled at one address and listen on another.
func TestASecureGroupFailsOverOnEveryKindOfAddress(t *testing.T) {
	forwarded := map[string]*atomic.Int64{}
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 2, Mirrors: 1, EtcdAtEachSite: true, Secure: true, Adjust: func(topology *regions.Topology) {
		place := func(n *regions.Node, addresses ...*string) {
			for _, at := range append(addresses, &n.HTTP) {
				six := strings.Replace(*at, "127.0.0.1", "[::1]", 1)
				switch {
				case n.Region == "witness" || strings.HasSuffix(n.Name, "broker-2"):
					n.Listen, forwarded[*at] = "::1", forward(t, *at, six)
				case n.Region == "east":
					*at = six
				default:
					*at = strings.Replace(*at, "127.0.0.1", "localhost", 1) // The file's would be rewritten.
				}
			}
		}
		for _, r := range topology.Regions {
			for i := range r.Brokers {
				place(&r.Brokers[i].Node, &r.Brokers[i].Address, &r.Brokers[i].Link)
			}
			for i := range r.Mirrors {
				place(&r.Mirrors[i].Node)
			}
			place(&r.Controller.Node, &r.Controller.Link)
			place(&r.Etcd.Node, &r.Etcd.Client, &r.Etcd.Peer)
		}
	}})
	ctx, cancel := context.WithTimeout(t.Context(), testgroup.Patience)
	defer cancel()
	const partitions = 2 // One for each broker to lead.
	client, err := kgo.NewClient(g.As("admin").KafkaOptions(
		kgo.SeedBrokers(g.Bootstrap()[0], g.Bootstrap()[2]), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(100*time.Millisecond))...)
	check(t, err)
	defer client.Close()
	_, err = kadm.NewClient(client).CreateTopic(ctx, partitions, -1, nil, "orders")
	check(t, err)
	produce := func() {
		for p := range int32(partitions) {
			check(t, client.ProduceSync(ctx, &kgo.Record{Topic: "orders", Partition: p}).FirstErr())
		}
	}
	produce()
	g.Stop("east-broker-1", "east-broker-2", "east-mirror-1", "east-controller", "east-etcd")
	g.Await("the promotion", func(s failover.Status) bool { return s.Active == "west" })
	produce()

	client.AddConsumeTopics("orders")
	for read := 0; read < 2*partitions; {
		read += client.PollFetches(ctx).NumRecords()
		check(t, ctx.Err())
	}
	witness := g.Topology.Regions[2]
	for _, b := range []regions.Broker{g.Topology.Brokers()[1], g.Topology.Brokers()[3]} {
		for _, address := range []string{b.Address, b.Link, witness.Etcd.Client, witness.Etcd.Peer, witness.Etcd.HTTP} {
			if forwarded[address].Load() == 0 {
				t.Errorf("nothing went by way of %s", address)
			}
		}
	}
}
