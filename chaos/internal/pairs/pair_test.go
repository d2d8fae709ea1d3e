//go:build compat

package pairs

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/chaos/internal/peers"
	"github.com/holdfast/holdfast/regions"
)

const (
	holdfastBrokers  = 3
	workersPerRegion = 2
)

// pair is two clusters as the commands are told of them.
type pair struct {
	// args name the file, or the clusters.
	args []string
	// brokers are the processes of a Holdfast cluster.
	brokers []*peers.Process
}

// byFlags is a pair with no file.
func byFlags(from, to *cluster, more ...string) *pair {
	return &pair{args: append([]string{"--from", from.hosts(), "--to", to.hosts()}, more...)}
}

// holdfast is a cluster that byFile will start.
func holdfast(name string) *cluster { return &cluster{name: name} }

// byFile writes the configuration of two clusters, of which the first is active, and starts any that
// is Holdfast. It starts no worker.
func byFile(t testing.TB, clusters ...*cluster) *pair {
	t.Helper()
	port, reservation, err := deploy.ReservePorts()
	must(t, err)
	t.Cleanup(func() { reservation.Close() })
	address := func() string {
		port++
		return fmt.Sprint("127.0.0.1:", port)
	}
	text := "version: 1\ngroup: pair\npolicy:\n  storage: {clean_every: 200ms}\nregions:\n"
	line := func(format string, args ...any) { text += fmt.Sprintf(format+"\n", args...) }
	for _, c := range clusters {
		line("  - name: %s\n    mirrors:", c.name)
		for i := range workersPerRegion {
			line("      - {name: %s-mirror-%d, http: %q}", c.name, i, address())
		}
		switch {
		case c.properties != "":
			line("    kind: kafka\n    bootstrap: %s\n    properties: %s", strings.Join(c.kafka.Bootstrap(peers.Secure), ","), c.properties)
		case c.kafka != nil:
			line("    kind: kafka\n    bootstrap: %s", c.hosts())
		default:
			line("    controller: {name: controller, link: %q, http: %q}", address(), address())
			line("    etcd: {name: etcd, client: %q, peer: %q, http: %q, data_dir: etcd}\n    brokers:", address(), address(), address())
			for i := range holdfastBrokers {
				c.bootstrap = append(c.bootstrap, address())
				line("      - {name: broker-%d, id: %[1]d, address: %q, link: %q, http: %q, data_dir: broker-%[1]d}", i, c.bootstrap[i], address(), address())
			}
		}
	}
	secure := slices.IndexFunc(clusters, func(c *cluster) bool { return c.secure })
	if secure >= 0 {
		line("security: {certificates: certs}")
	}
	file := filepath.Join(t.TempDir(), "holdfast.yaml")
	must(t, os.WriteFile(file, []byte(text), 0o600))
	if secure >= 0 {
		topology, err := regions.Load(file)
		must(t, err)
		must(t, topology.Issuer().Found())
		clusters[secure].asAdmin = topology.KafkaOptions()
	}
	p := &pair{args: []string{"--config", file}}
	for _, c := range clusters {
		if c.kafka == nil {
			p.startHoldfast(t, c)
		}
	}
	return p
}

func (p *pair) startHoldfast(t testing.TB, c *cluster) {
	t.Helper()
	serve(t, p.with("etcd", "--name", "etcd")...)
	serve(t, p.with("controller", "--name", "controller")...)
	for i := range holdfastBrokers {
		p.brokers = append(p.brokers, serve(t, p.with("broker", "--name", fmt.Sprint("broker-", i))...))
	}
	c.admin = kadm.NewClient(c.client(t))
	eventually(t, func() error {
		m, err := c.admin.Metadata(t.Context())
		return errors.Join(err, unless(len(m.Brokers) == holdfastBrokers, "%s has %d brokers", c.name, len(m.Brokers)))
	})
}

// with is a command line for this pair.
func (p *pair) with(args ...string) []string { return slices.Concat(args, p.args) }

// worker starts one of those that copy to a cluster.
func (p *pair) worker(t testing.TB, to *cluster, i int) *peers.Process {
	t.Helper()
	if p.args[0] == "--from" {
		return serve(t, p.with("mirror")...)
	}
	return serve(t, p.with("mirror", "--name", fmt.Sprint(to.name, "-mirror-", i))...)
}

// workers starts all that the file lists for a cluster.
func (p *pair) workers(t testing.TB, to *cluster) (all []*peers.Process) {
	t.Helper()
	for i := range workersPerRegion {
		all = append(all, p.worker(t, to, i))
	}
	return all
}

// status is what these tests read of the command's JSON.
type status struct {
	Active   string
	Term     int
	Healthy  bool
	Problems []string
	// Mirror has one for each direction in which topics flow.
	Mirror          []struct{ Records *int64 }
	GroupExceptions []struct{ Group, Reason string } `json:"group_exceptions"`
}

func (p *pair) status(t testing.TB) (s status) {
	t.Helper()
	o := try(t, p.with("status", "-o", "json")...)
	if err := json.Unmarshal([]byte(o.stdout), &s); err != nil || s.Healthy != (o.status == 0) {
		t.Fatalf("status exits with %d: %v\n%s", o.status, err, o)
	}
	return s
}

func (p *pair) awaitHealth(t testing.TB) {
	t.Helper()
	eventually(t, func() error {
		s := p.status(t)
		return unless(s.Healthy, "status has problems: %q", s.Problems)
	})
}

// awaitProblem waits until status is unhealthy, and has a problem with all the words.
func (p *pair) awaitProblem(t testing.TB, words ...string) (s status) {
	t.Helper()
	eventually(t, func() error {
		s = p.status(t)
		i := slices.IndexFunc(s.Problems, func(problem string) bool { return mentions(problem, words...) })
		if s.Healthy || i < 0 {
			return fmt.Errorf("status has no problem with %q, but %q", words, s.Problems)
		}
		t.Logf("status says: %s", s.Problems[i])
		return nil
	})
	return s
}

func mentions(text string, words ...string) bool {
	return !slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(strings.ToLower(text), strings.ToLower(w)) })
}

// verify demands that the command passes, and has judged so many partitions.
func (p *pair) verify(t testing.TB, partitions int) {
	t.Helper()
	var pass struct {
		Passed     bool
		Partitions []struct{ Verdict string }
	}
	out := run(t, p.with("verify", "-o", "json", "--wait", patience.String())...)
	must(t, json.Unmarshal([]byte(out), &pass))
	verdicts := map[string]int{}
	for _, one := range pass.Partitions {
		verdicts[one.Verdict]++
	}
	if t.Logf("verify finds %v", verdicts); !pass.Passed || len(pass.Partitions) < partitions || verdicts["behind"] > 0 {
		t.Fatalf("verify has not found %d whole partitions:\n%s", partitions, out)
	}
}

// switchover waits until the dry run allows it, and returns the seat that status then names.
func (p *pair) switchover(t testing.TB, to *cluster) seat {
	t.Helper()
	eventually(t, func() error {
		o := try(t, p.with("switchover", "--to", to.name, "--dry-run")...)
		return unless(o.status == 0, "the dry run refuses:\n%s", o)
	})
	t.Log("\n" + run(t, p.with("switchover", "--to", to.name, "--yes", "--timeout", patience.String())...))
	s := p.status(t)
	if s.Active != to.name {
		t.Fatalf("%s is active after a switchover to %s", s.Active, to.name)
	}
	return seat{cluster: to, term: s.Term}
}

// lag is nil if it is unknown.
func (s status) lag() *int64 { return s.Mirror[0].Records }
