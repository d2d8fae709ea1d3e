package doctor

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/starter"
	"github.com/holdfast/holdfast/regions"
)

// onPaper judges a file as init would write it, less the lines that match, and asks nothing of the network.
func onPaper(t *testing.T, etcd, without, more string) findings {
	t.Helper()
	text, err := starter.Draft{Group: "g", DataDir: "/data", ExternalEtcd: strings.Fields(etcd), Sites: []starter.Site{
		{Name: "east", Hosts: []string{"e1", "e2", "e3"}}, {Name: "west", Hosts: []string{"w1"}}, {Name: "witness", Hosts: []string{"x1"}},
	}}.File()
	check(t, err)
	if without != "" {
		text = regexp.MustCompile(`(?m)^.*(`+without+`).*\n`).ReplaceAll(text, nil)
	}
	e := &exam{hosts: hosts{"e1": {netip.MustParseAddr("10.1.0.1")}, "alias": {netip.MustParseAddr("10.1.0.1")}}}
	e.topology, err = regions.Parse(fmt.Append(text, more), "holdfast.yaml")
	check(t, err)
	e.judgeSites()
	e.judgeSettings()
	return findingsOf(t, e.report)
}

func TestWhatTheLossOfEachSiteLeaves(t *testing.T) {
	onPaper(t, "", "", "").count("ok sites", 6).count("failure", 0).count("warning", 1).has("warning sites west: its brokers are all on w1")
	onPaper(t, "", "witness-etcd", "").count("failure", 2).
		has("failure sites east: without it etcd has 1 of 2 members, and needs 2", "ok sites witness: without it etcd keeps its quorum")
	onPaper(t, "", "east-etcd|west-etcd", "").count("failure", 1).has("failure sites witness: without it etcd has 0 of 1")
	onPaper(t, "", "witness-controller", "").count("failure", 2).has("failure sites west: without it one controller is left")
	onPaper(t, "", "east-controller", "").count("failure", 1).has("ok sites east: without it 2 of 2 controllers", "ok sites witness: without it 1 of 2 controllers")
}

func TestAnExternalEtcdIsPlacedByItsHosts(t *testing.T) {
	onPaper(t, "e1 w1 x1", "", "").count("ok sites", 6).has("ok sites east: without it etcd keeps its quorum, with 2 of 3 members, if external_etcd lists them all")
	onPaper(t, "alias e2 w1", "", "").count("failure", 1).has("failure sites east: without it etcd has 1 of 3")
	onPaper(t, "e1 w1 far", "", "").count("failure", 0).
		has("warning sites east: whether etcd keeps its quorum without it cannot be known: 1 of 3", "ok sites witness: without it etcd keeps its quorum, with at least 2 of 3")
}

func TestInsecureSettings(t *testing.T) {
	onPaper(t, "", "", "").has("ok security g").measured("security", 1)
	onPaper(t, "e1 w1 x1", "^security:|certificates:|operators:", "insecure: true\nwebhooks: [{url: 'http://pager/hush', secret_env: S}, {url: 'http://localhost/', secret_env: S}]").
		has("warning security g: there is no security", "warning security external_etcd", "warning security pager: this webhook").measured("security", 3)
}

func TestGatewaysBehindOneAddress(t *testing.T) {
	text, err := starter.Draft{Group: "g", DataDir: "/data", Sites: []starter.Site{
		{Name: "east", Hosts: []string{"e1"}}, {Name: "west", Hosts: []string{"w1"}}, {Name: "witness", Hosts: []string{"x1"}},
	}}.File()
	check(t, err)
	e := new(exam)
	e.topology, err = regions.Parse([]byte(strings.Replace(string(text), "regions:\n", `regions:
  - {name: one, gateways: [{name: a, address: "a:1", http: "a:2"}]}
  - {name: two, gateways: [{name: b, address: "lb:1", listen: b, http: "b:2"}, {name: c, address: "lb:1", listen: c, http: "c:2"}]}
`, 1)), "holdfast.yaml")
	check(t, err)
	e.judgeGateways()
	findingsOf(t, e.report).count("warning", 1).has("warning sites one: its gateways are all on a", "ok sites two: its 2 gateways")
	b := &visit{Server: e.topology.Servers()[1]}
	if !e.mayAnswer("c", b, "lb:1") || e.mayAnswer("c", b, "b:2") || e.mayAnswer("a", b, "lb:1") {
		t.Error("only those that share an address may answer for each other, and only there")
	}
}
