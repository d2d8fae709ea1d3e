package deploy

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/wan"
	"github.com/holdfast/holdfast/internal/failpoint"
	"github.com/holdfast/holdfast/internal/lab"
	"github.com/holdfast/holdfast/regions"
)

func sparePorts(t *testing.T) int {
	base, reservation, err := ReservePorts()
	must(t, err)
	t.Cleanup(func() { reservation.Close() })
	return base
}

func TestEachSiteReachesTheOthersOnlyThroughTheWAN(t *testing.T) {
	dir, base := t.TempDir(), sparePorts(t)
	direct, all, err := configure(dir, Options{BasePort: base, WAN: true})
	must(t, err)
	network, err := wan.Load(filepath.Join(dir, wanFile))
	must(t, err)
	leads := func(from, to, listen, target string) {
		t.Helper()
		if r := (wan.Route{Listen: listen, Target: target, From: from, To: to}); from == to && listen != target || from != to && !slices.Contains(network.Routes, r) {
			t.Errorf("%+v is wrong", r)
		}
	}
	for _, p := range all.With(Broker, Mirror, Controller, Etcd) {
		seen, err := regions.Load(filepath.Join(dir, p.Config))
		must(t, err)
		for i, b := range seen.Brokers() {
			want := direct.Brokers()[i]
			leads(p.Region, b.Region, b.Link, want.Link)
			if b.Link = want.Link; b != want {
				t.Errorf("%s sees %+v, want %+v", p.Name, b, want)
			}
		}
		for i, c := range seen.Controllers() {
			leads(p.Region, c.Region, c.Link, direct.Controllers()[i].Link)
		}
		for i, m := range seen.EtcdMembers() {
			want := direct.EtcdMembers()[i]
			leads(p.Region, m.Region, m.Client, want.Client)
			leads(p.Region, m.Region, m.HTTP, want.HTTP)
			leads("", m.Region, m.Peer, m.PeerListen)
			if m.PeerListen != want.Peer || m.DataDir != want.DataDir {
				t.Errorf("%s sees %+v, want %+v", p.Name, m, want)
			}
		}
	}
	for _, address := range all.With(WAN)[0].listens {
		if address < loopback(base+150) || address > loopback(base+198) {
			t.Errorf("%s is outside the WAN's ports", address)
		}
	}
}

func TestAFolderKeepsItsShape(t *testing.T) {
	const rtt = 30 * time.Millisecond
	policy := regions.Policy{Storage: regions.StoragePolicy{ScrubEvery: time.Second}}
	for _, c := range []struct {
		first, second Options
		refusal       string
	}{
		{Options{}, Options{RTTGiven: true}, ""},
		{Options{RTT: rtt}, Options{}, ""},
		{Options{RTT: rtt, Stretched: true, Policy: policy}, Options{RTT: rtt, Stretched: true, Policy: policy}, ""},
		{Options{}, Options{RTT: rtt}, "has no WAN"},
		{Options{RTT: rtt}, Options{RTT: 2 * rtt}, "round trip of 30ms"},
		{Options{RTT: rtt}, Options{RTTGiven: true}, "round trip of 30ms"},
		{Options{Secure: true, RTT: rtt}, Options{}, ""},
		{Options{}, Options{SecureGiven: true}, ""},
		{Options{}, Options{Secure: true}, "has no security"},
		{Options{Secure: true}, Options{SecureGiven: true}, "is secure"},
		{Options{Regions: 3}, Options{Regions: 2}, "removes none"},
		{Options{Brokers: 4}, Options{Brokers: 3}, "removes none"},
		{Options{}, Options{Stretched: true}, "not stretched"},
		{Options{}, Options{Policy: policy}, "another policy"},
	} {
		dir := t.TempDir()
		c.first.BasePort = sparePorts(t)
		_, _, err := configure(dir, c.first)
		must(t, err)
		_, all, err := configure(dir, c.second)
		if c.refusal != "" {
			if mentions(t, err, c.refusal); !errors.Is(err, regions.ErrInvalid) {
				t.Errorf("%v is not a configuration error", err)
			}
		} else if err != nil || len(all.With(WAN)) == 1 != c.first.wantsWAN() {
			t.Errorf("%+v: %v (%v)", c, all, err)
		}
	}
}

func TestASecureFolderIsNotFoundedOnWhatCannotServe(t *testing.T) {
	for name, refusal := range map[string]string{certificateFolder: "may be another group's", "two\nlines/" + certificateFolder: "line break"} {
		there := filepath.Join(t.TempDir(), name)
		must(t, os.MkdirAll(there, 0o755))
		_, _, err := configure(filepath.Dir(there), Options{Secure: true, BasePort: sparePorts(t)})
		mentions(t, err, refusal)
		if left, err := os.ReadDir(filepath.Dir(there)); err != nil || len(left) != 1 {
			t.Errorf("the folder has %v (%v)", left, err)
		}
	}
}

func TestStretchedZones(t *testing.T) {
	all := describe(Options{Stretched: true}.topology(), "")
	for zone, want := range map[string]string{
		"east-a": "east-etcd, east-broker-1, east-mirror-1, east-controller",
		"east-b": "east-broker-2, east-mirror-2",
		"east-c": "east-broker-3",
	} {
		if got := all.InRegion("east").In(zone).String(); got != want {
			t.Errorf("%s has %s", zone, got)
		}
	}
}

func TestFailpointsAreNeverInherited(t *testing.T) {
	t.Setenv(failpoint.Variable, t.TempDir())
	p := &Process{Name: "east-broker-1", dir: t.TempDir()}
	given := func() []string {
		return slices.DeleteFunc(p.environment(), func(e string) bool { return !strings.HasPrefix(e, failpoint.Variable) })
	}
	if mentions(t, p.Arm(failpoint.DiskFull), "without failpoints"); len(given()) > 0 {
		t.Fatalf("a server would get %v", given())
	}

	p.failpoints = true
	folder := filepath.Join(p.dir, "failpoints")
	if !slices.Equal(given(), []string{failpoint.Variable + "=" + folder}) {
		t.Fatalf("a server would get %v", given())
	}
	must(t, p.Arm(failpoint.DiskFull))
	if _, err := os.Stat(failpoint.Path(folder, p.Name, failpoint.DiskFull)); err != nil || !p.Armed(failpoint.DiskFull) || p.Armed(failpoint.SyncFails) {
		t.Fatalf("not armed, or not alone (%v)", err)
	}
	if must(t, errors.Join(p.Disarm(failpoint.DiskFull), p.Disarm(failpoint.DiskFull))); p.Armed(failpoint.DiskFull) {
		t.Fatal("still armed")
	}
}

func TestEveryShapeKeepsWithinItsPorts(t *testing.T) {
	for _, o := range []Options{
		{Regions: 3, Brokers: lab.MaxBrokers, Gateways: maxGateways}, {Regions: 3, Brokers: 4, Gateways: maxGateways, WAN: true}, {Brokers: lab.MaxBrokers, WAN: true},
	} {
		o.BasePort = sparePorts(t)
		topology, all, err := configure(t.TempDir(), o)
		must(t, err)
		if regions := max(o.Regions, 2); len(topology.Brokers()) != regions*o.Brokers || len(topology.EtcdMembers()) != 2*regions-1 {
			t.Errorf("%+v has %v", o, all)
		}
		seen := map[string]bool{}
		for _, p := range all {
			for _, address := range p.listens {
				if seen[address] || address < loopback(o.BasePort) || address >= loopback(o.BasePort+usablePorts) {
					t.Errorf("%+v: %s has %s, which is taken or out of range", o, p.Name, address)
				}
				seen[address] = true
			}
		}
	}
	_, _, err := configure(t.TempDir(), Options{Regions: 3, Brokers: lab.MaxBrokers, WAN: true, BasePort: sparePorts(t)})
	mentions(t, err, "ask for fewer brokers")
}

func TestAFolderGrowsAndMovesNothing(t *testing.T) {
	dir := t.TempDir()
	small, _, err := configure(dir, Options{BasePort: sparePorts(t), WAN: true, Secure: true})
	must(t, err)
	before, err := wan.Load(filepath.Join(dir, wanFile))
	must(t, err)
	text, err := os.ReadFile(filepath.Join(dir, lab.ConfigFile))
	must(t, err)
	must(t, replaceFile(filepath.Join(dir, lab.ConfigFile), append([]byte("# mine\n"), text...)))

	large, _, err := configure(dir, Options{Regions: 3, Brokers: 4, Gateways: 1})
	must(t, err)
	after, err := wan.Load(filepath.Join(dir, wanFile))
	must(t, err)
	if len(large.Brokers()) != 12 || len(large.Gateways()) != 1 || len(large.EtcdMembers()) != 5 || large.Policy != small.Policy {
		t.Errorf("it grew to %+v", large)
	}
	for _, r := range before.Routes {
		if !slices.Contains(after.Routes, r) {
			t.Errorf("%+v has moved", r)
		}
	}
	for _, s := range large.Servers() {
		_, err := large.AsServer(s.Name, nil)
		must(t, err)
	}
	for _, b := range small.Brokers() {
		if !slices.Contains(large.Brokers(), b) {
			t.Errorf("%+v has changed", b)
		}
	}
	if text, err = os.ReadFile(filepath.Join(dir, lab.ConfigFile)); err != nil || !strings.HasPrefix(string(text), "# mine") || strings.Contains(string(text), dir) {
		t.Errorf("the file has become (%v)\n%s", err, text)
	}
}
