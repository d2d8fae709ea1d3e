package move_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/copying"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testkafka"
	"github.com/holdfast/holdfast/regions"
)

// TestMain runs more tests at once than there are cores, since they mostly wait for a timeout.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	m.Run()
}

var orders, clicks = kafka.Partition{Topic: "orders"}, kafka.Partition{Topic: "clicks"}

// site is one cluster. Its application is no super user.
type site struct {
	*testkafka.Cluster
	testkafka.Outage
	app    *testkafka.Cluster
	region regions.Region
}

func guarded(t *testing.T, name string) *site {
	s := new(site)
	s.Cluster = testkafka.StartGuarded(t, name, s.Option(), kfake.NumBrokers(1))
	s.Grant(acl.Allow("User:alice", kmsg.ACLOperationWrite, acl.Topic(acl.Wildcard)))
	password := filepath.Join(t.TempDir(), "password")
	must(t, os.WriteFile(password, []byte("admin-secret"), 0o600))
	s.app, s.region = s.User("alice"), regions.Region{Name: name, Kind: regions.Kafka, Access: regions.Access{
		Bootstrap: s.Bootstrap, SASL: &regions.SASL{Mechanism: "PLAIN", User: "admin", PasswordFile: password},
	}}
	return s
}

func unguarded(t *testing.T, name string) *site {
	s := new(site)
	s.Cluster = testkafka.StartUnguarded(t, name, s.Option(), kfake.NumBrokers(1))
	s.app, s.region = s.Cluster, regions.Region{Name: name, Kind: regions.Kafka, Access: regions.Access{Bootstrap: s.Bootstrap}}
	return s
}

// pair has 10 orders and 10 clicks in east, and group billing at order 4.
type pair struct {
	*testing.T
	east, west *site
	topology   *regions.Topology
	client     *failover.Pair
	// stop ends the worker that copies to west.
	stop func()
}

func startPair(t *testing.T) *pair {
	t.Parallel()
	return pairOf(t, guarded(t, "east"), guarded(t, "west"), nil)
}

func pairOf(t *testing.T, east, west *site, topology *regions.Topology) *pair {
	if topology == nil {
		topology = &regions.Topology{Group: "test", Regions: []regions.Region{east.region, west.region}}
	}
	p := &pair{T: t, east: east, west: west, topology: topology}
	p.client = p.operator()
	for _, one := range []kafka.Partition{orders, clicks} {
		east.Create(one.Topic, 2)
		east.Produce(testkafka.Numbered(one, 0, 10)...)
	}
	east.Commit("billing", orders, 4)
	p.stop = p.worker(west)
	p.awaitCopy()
	return p
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (p *pair) operator() *failover.Pair {
	client, err := failover.NewPair(p.topology)
	must(p.T, err)
	p.Cleanup(client.Close)
	return client
}

func (p *pair) worker(to *site) (stop func()) {
	source, target, _, err := p.topology.Pair()
	must(p.T, err)
	cfg := copying.Config{Source: source, Target: target, Name: "to-" + to.Name, Standing: true, FromOrigin: to == p.west}
	if to == p.east {
		cfg.Source, cfg.Target = target, source
	}
	return testkafka.Go(p.T, func(ctx context.Context, logger *slog.Logger) error {
		cfg.Logger = logger
		return copying.Run(ctx, cfg)
	})
}

func (p *pair) await(what string, is func(failover.PairStatus) bool) (s failover.PairStatus) {
	p.Helper()
	testkafka.Await(p.T, func() error {
		if s, _ = p.client.Status(p.Context()); !is(s) {
			return fmt.Errorf("gave up waiting until %s: %+v", what, s)
		}
		return nil
	})
	return s
}

func (p *pair) awaitCopy() failover.PairStatus {
	p.Helper()
	return p.await("all is copied", func(s failover.PairStatus) bool {
		return s.Healthy && s.Protected && !slices.ContainsFunc(s.Mirror, func(f failover.PairFlow) bool {
			return f.Records == nil || *f.Records > 0 || f.Groups == nil || f.AsOf == nil
		})
	})
}

func switchover(to *site) failover.PairMove {
	return failover.PairMove{Move: failover.Move{To: to.Name, Who: "ann", Timeout: testkafka.Patience}}
}

func forced(to *site) failover.PairMove {
	m := switchover(to)
	m.Forced, m.AcceptDataLoss = true, true
	return m
}

func (p *pair) plan(m failover.PairMove) failover.PairPlan {
	p.Helper()
	plan, err := p.client.Plan(p.Context(), m)
	must(p.T, err)
	return plan
}

// try is one run of a command, which calls during once it has been told of a step.
func (p *pair) try(m failover.PairMove, step string, during func()) (*failover.PairEntry, error) {
	client := p.operator()
	plan, err := client.Plan(p.Context(), m)
	if err != nil {
		return nil, err
	}
	return client.Carry(p.Context(), plan, func(s failover.Step) {
		if s.Name == step {
			during()
		}
	})
}

func (p *pair) move(m failover.PairMove) *failover.PairEntry {
	p.Helper()
	entry, err := p.try(m, "", nil)
	must(p.T, err)
	return entry
}

// crash is a run that dies just after a step, with no chance to undo anything.
func (p *pair) crash(m failover.PairMove, step string) {
	p.Helper()
	var running sync.WaitGroup
	running.Go(func() {
		entry, err := p.try(m, step, runtime.Goexit)
		p.Errorf("the command never came to step %s, but ended with %+v and %v", step, entry, err)
	})
	running.Wait()
}

// expire lets the timeout of the switchover to west pass.
func (p *pair) expire() {
	ledgers, err := ledger.Connect(p.Context(), p.east.Endpoint, p.west.Endpoint)
	must(p.T, err)
	defer ledgers.Close()
	must(p.T, ledgers.Target.Edit(p.Context(), "time", func() ([]ledger.Record, error) {
		op, err := ledger.Operations.Get(ledgers.Target, "")
		expired := *op
		expired.Deadline = time.Now()
		return []ledger.Record{ledger.Operations.Put("", expired)}, err
	}))
}

// timesOut demands a roll-back for a reason. It allows more time only while a slow machine has not come
// as far as that reason.
func (p *pair) timesOut(m failover.PairMove, step string, during func(), reason string) {
	p.Helper()
	for m.Timeout = 2 * time.Second; ; m.Timeout *= 2 {
		_, err := p.try(m, step, during)
		if text := fmt.Sprint(err); !strings.Contains(text, "rolled back") || m.Timeout > testkafka.Patience/2 {
			p.Fatalf("the switchover should time out with %q, and ends with: %v", reason, err)
		} else if strings.Contains(text, reason) {
			return
		}
	}
}

func (p *pair) history() (told []string) {
	p.Helper()
	entries, _, err := p.client.History(p.Context())
	must(p.T, err)
	for _, e := range entries {
		told = append(told, fmt.Sprint(e.Action, " ", e.Outcome, " ", e.Term))
	}
	return told
}

func (p *pair) wantHistory(want ...string) {
	p.Helper()
	if got := p.history(); !slices.Equal(got, want) {
		p.Errorf("the history is %q, want %q", got, want)
	}
}

func (p *pair) wantOpen(s *site, topic string) {
	p.Helper()
	if err := s.app.Offer(topic); err != nil {
		p.Errorf("%s refuses a record of %s: %v", s.Name, topic, err)
	}
}

func (p *pair) wantFenced(s *site, topic string) {
	p.Helper()
	if err := s.app.Offer(topic); !errors.Is(err, kerr.TopicAuthorizationFailed) {
		p.Errorf("%s answers a record of %s with %v, and should be fenced", s.Name, topic, err)
	}
}

func keys(s *site, p kafka.Partition) (keys []string) {
	for _, r := range s.Read(kafka.Stable, p) {
		keys = append(keys, string(r.Key))
	}
	return keys
}

func (p *pair) wantSame(one kafka.Partition) {
	p.Helper()
	if east, west := keys(p.east, one), keys(p.west, one); !slices.Equal(east, west) {
		p.Errorf("%s has %q in east, and %q in west", one, east, west)
	}
}

// wantNext checks the key of the record that a group reads next.
func (p *pair) wantNext(s *site, group string, want string) {
	p.Helper()
	at, got := s.Committed(group, orders), ""
	for _, r := range slices.Backward(s.Read(kafka.Stable, orders)) {
		if r.Offset >= int64(at) {
			got = string(r.Key)
		}
	}
	if got != want {
		p.Errorf("group %s is at offset %d in %s, before %q and not %q", group, at, s.Name, got, want)
	}
}

func wantWords(t *testing.T, what any, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(fmt.Sprint(what), word) {
			t.Errorf("%q is not in: %v", word, what)
		}
	}
}

// offsetOf is that of the nth order.
func offsetOf(s *site, n int) stream.Offset {
	return stream.Offset(s.Read(kafka.Stable, orders)[n].Offset)
}
