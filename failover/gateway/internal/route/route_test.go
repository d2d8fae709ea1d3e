package route

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/door"
	"github.com/holdfast/holdfast/internal/wire"
	"github.com/holdfast/holdfast/regions"
)

// AwaitLimit is for the tests that have real brokers.
const AwaitLimit = awaitLimit

// SetRecordBudget is too, and comes before Run.
func (r *Router) SetRecordBudget(bytes int64) { r.records = newBudget(bytes) }

func TestEveryRequestThatIsServedHasARule(t *testing.T) {
	for key := range kmsg.Key(kmsg.MaxKey + 1) {
		if _, ruled := rules[key]; ruled != (door.Handles(key) && key != kmsg.Produce) {
			t.Errorf("%s: it has a rule is %v, and brokers serve it is %v", key.Name(), ruled, door.Handles(key))
		}
	}
}

func siteOf(addresses ...string) *regions.Topology {
	site := regions.Region{Name: "here"}
	for i, address := range addresses {
		site.Gateways = append(site.Gateways, regions.Gateway{Node: regions.Node{Name: fmt.Sprint("g", i), Region: "here"}, Address: address})
	}
	elsewhere := regions.Gateway{Node: regions.Node{Name: "far", Region: "there"}, Address: "far:1"}
	return &regions.Topology{Regions: []regions.Region{site, {Name: "there", Gateways: []regions.Gateway{elsewhere}}}}
}

func TestThePoolHasANodeForEachAddressOfItsSite(t *testing.T) {
	topology := siteOf("b:1", "a:1", "b:1", "c:1")
	pool := newPool(topology, "g2")
	p := pool.site()
	if len(p.all) != 3 || p.self.address != "b:1" || len(p.probed) != 4 {
		t.Fatalf("it has %d nodes, and is %s, and probes %d gateways", len(p.all), p.self.address, len(p.probed))
	}
	if live := pool.live(); len(live) != 1 || live[0] != p.self {
		t.Errorf("with none ready it lists %d nodes, and not just itself", len(live))
	}
	if alone := newPool(siteOf("b:1"), "g0").site(); alone.self.id != p.self.id {
		t.Errorf("other gateways changed a node's id from %d to %d", alone.self.id, p.self.id)
	}
	topology.Regions[0].Brokers = []regions.Broker{{ID: p.self.id}}
	if id := newPool(topology, "g2").site().self.id; id == p.self.id {
		t.Errorf("a node has the id %d, as a broker does", id)
	}

	shares := make(map[*node]int)
	for i := range 900 {
		key := fmt.Sprint("group-", i)
		owner := p.all.coordinator(key)
		if shares[owner]++; owner != p.all[2] && p.all[:2].coordinator(key) != owner {
			t.Fatalf("%s moved when another node left", key)
		}
	}
	if i := slices.IndexFunc(p.all, func(n *node) bool { return shares[n] < 250 }); i >= 0 {
		t.Errorf("%s has %d of 900 keys", p.all[i].address, shares[p.all[i]])
	}
}

// deafClient reads nothing until it is expelled.
type deafClient chan error

func (c deafClient) Send(wire.Answer) error { return <-c }
func (c deafClient) Expel(reason error)     { c <- reason }

func TestAClientThatLeavesRecordsUnreadIsClosedOnlyOnceOthersWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 1 << 20
		b, sent := newBudget(size), make(chan error, 1)
		all, err := b.take(t.Context(), 3*size, true) // It passes alone.
		if err != nil {
			t.Fatal(err)
		}
		go func() { sent <- (&Fetched{rooms: []*room{all}}).Send(make(deafClient), 0) }()
		time.Sleep(time.Minute)
		if _, err := b.take(t.Context(), wire.SmallBytes, true); err != nil || len(sent) > 0 {
			t.Fatalf("a small answer got %v, and %d clients were closed", err, len(sent))
		}
		patient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		next, err := b.take(patient, size, true)
		if err != nil {
			t.Fatal(err)
		}
		if next.release(); !errors.Is(<-sent, ErrUnread) || b.used.Load() != 0 {
			t.Errorf("the client was not told why, or %d bytes are still counted", b.used.Load())
		}
	})
}
