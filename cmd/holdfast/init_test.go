package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/doctor"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/regions"
)

func TestInitWritesWhatEveryServerNeedsAndOverwritesNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.expect(exitOK, "init", "--dir", "a b", "--group", "orders", "--site", "east=10.1.0.1, 10.1.0.2,10.1.0.3", "--site", "west=w.example", "--site", "third=fd00::1").
		mentions("fd00::1    third-etcd third-controller", "holdfast doctor --config 'a b/holdfast.yaml'")
	file := filepath.Join(u.home, "a b", "holdfast.yaml")
	topology, err := regions.Load(file)
	if err != nil || len(topology.Servers()) != 16 {
		t.Fatalf("%+v, %v", topology, err)
	}
	for _, s := range topology.Servers() {
		if _, err := topology.AsServer(s.Name, nil); err != nil {
			t.Error(err)
		}
	}
	u.expect(exitFailed, "init", "--dir", "a b").mentions("holdfast.yaml exists")
	if err := os.Rename(file, file+".old"); err != nil {
		t.Fatal(err)
	}
	u.expect(exitFailed, "init", "--dir", "a b").mentions("certs exists")
	if _, err := os.Stat(file); err == nil {
		t.Error("a file was left without its certificates")
	}
	if _, err := topology.As(""); err != nil {
		t.Errorf("the first certificates are spoilt: %v", err)
	}
}

func TestInitRefusesBadFlagsAndLeavesNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for args, message := range map[string]string{
		"--site east":                "has no hosts",
		"--site east=a --site west=": "three sites",
		"--group a/b":                "is not a name",
		"--data-dir ~/data":          "not expanded",
		"--external-etcd a:0":        "no valid port",
		"--external-etcd=":           "is empty",
		"--config x.yaml":            "--dir",
	} {
		u.expect(exitUsage, append([]string{"init"}, strings.Fields(args)...)...).mentions(message)
	}
	if left, err := os.ReadDir(u.home); err != nil || len(left) > 0 {
		t.Errorf("left %v behind (%v)", left, err)
	}
}

func TestCertificatesAreIssuedRenewedAndListed(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.env = []string{configVariable + "=holdfast.yaml"}
	u.expect(exitOK, "init")
	issue := func(status int, args string) result {
		t.Helper()
		return u.expect(status, append([]string{"certificate", "issue"}, strings.Fields(args)...)...)
	}
	listed := func(name, kind string, days int, hosts ...string) {
		t.Helper()
		var all []doctor.Certificate
		u.expect(exitOK, "certificate", "list", "-o", "json").decode(&all)
		if !slices.ContainsFunc(all, func(c doctor.Certificate) bool {
			return c.Name == name && c.Kind == kind && time.Until(c.Expires).Round(oneDay) == time.Duration(days)*oneDay && slices.Equal(c.Hosts, hosts) && c.Problem == ""
		}) {
			t.Errorf("%s is not a %s at %q for %d days, in %+v", name, kind, hosts, days, all)
		}
	}
	issue(exitOK, "alice admin --days 7").mentions("User:CN=alice")
	listed("alice", "user", 7)
	listed("admin", "operator", 7)

	issue(exitOK, "etcd-1 east-broker-1 --host Front.Example,[fd00::9]")
	listed("east-broker-1", "server", 365, "127.0.0.1", "fd00::9", "front.example", "localhost")
	issue(exitOK, "--servers etcd-1 --days 90").mentions("no longer names fd00::9, front.example")
	listed("east-broker-1", "server", 90, "127.0.0.1", "localhost")
	listed("etcd-1", "server", 90, "fd00::9", "front.example")

	for args, message := range map[string]string{
		"": "--servers", "bob ca": "no authority's name", "bob ../x": "cannot name", "bob East-Etcd": "only in case",
		"bob admin --host a": "only a server's", "bob --host a:1": "not a host", "bob --days 0": "1 to",
	} {
		issue(exitUsage, args).mentions(message)
	}
	certs := filepath.Join(u.home, "certs")
	if _, err := os.Stat(filepath.Join(certs, "bob.pem")); err == nil {
		t.Error("a refused command issued a certificate")
	}
	u.expect(exitFailed, "certificate", "init").mentions("not empty")
	if err := os.RemoveAll(filepath.Join(certs, "private")); err != nil {
		t.Fatal(err)
	}
	issue(exitFailed, "bob").mentions("where the authorities' keys are kept")
	if err := os.RemoveAll(certs); err != nil {
		t.Fatal(err)
	}
	u.expect(exitOK, "certificate", "list").mentions("unusable: no such file")
	u.expect(exitOK, "certificate", "init")
	listed("west-etcd", "server", 365, "127.0.0.1", "localhost")
}

func TestDoctorsExitStatus(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1})
	u := newUser(t)
	u.env = []string{configVariable + "=holdfast.yaml"}
	var report doctor.Report
	if u.expect(exitUsage, "doctor", "-o", "json").decode(&report); report.Failures != 1 {
		t.Errorf("without a file: %+v", report)
	}
	write := func(topology *regions.Topology) {
		text, err := topology.Marshal()
		if err == nil {
			err = os.WriteFile(filepath.Join(u.home, "holdfast.yaml"), text, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	write(g.Topology)
	u.expect(exitOK, "doctor", "--timeout", "1m").mentions("east: it is the only cluster", "-> add a second region", "0 failures")

	// To a pair, the broker is any Kafka cluster, and the port of a stopped server is one that is down.
	write(&regions.Topology{Version: 1, Group: "pair", Regions: []regions.Region{
		{Name: "old", Kind: regions.Kafka, Access: regions.Access{Bootstrap: g.Bootstrap()}},
		{Name: "new", Kind: regions.Kafka, Access: regions.Access{Bootstrap: []string{g.Topology.Controllers()[0].HTTP}}},
	}})
	g.Stop("east-controller")
	u.expect(exitFailed, "doctor", "--timeout", "1m").mentions("old: this Kafka cluster answers", "new: this Kafka cluster cannot be used", "-> check the host and the port")
}
