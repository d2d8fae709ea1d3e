package starter

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/regions"
)

func draftOf(sites ...string) Draft {
	d := Draft{Group: "orders", DataDir: "/data"}
	for _, site := range sites {
		words := strings.Fields(site)
		d.Sites = append(d.Sites, Site{words[0], words[1:]})
	}
	return d
}

func drafted(t *testing.T, d Draft) string {
	t.Helper()
	text, err := d.File()
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func parse(t *testing.T, text string) *regions.Topology {
	t.Helper()
	topology, err := regions.Parse([]byte(text), "/etc/holdfast/holdfast.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return topology
}

func TestADraftPlacesItsServers(t *testing.T) {
	d := draftOf("east 10.1.0.1 b.example [fd00::3]", "null localhost", "witness 127.0.0.1")
	d.Group, d.DataDir = "1e3", `/my "data": #1, {x}`
	topology := parse(t, drafted(t, d))
	var got []string
	for _, s := range topology.Servers() {
		got = append(got, s.Name+" "+s.Listeners[0].Address)
		if s.DataDir != "" && s.DataDir != d.DataDir+"/"+s.Name {
			t.Errorf("%s has its data in %s", s.Name, s.DataDir)
		}
	}
	want := []string{
		"east-etcd [fd00::3]:2379", "east-broker-1 10.1.0.1:9092", "east-broker-2 b.example:9092", "east-broker-3 [fd00::3]:9092",
		"east-mirror-1 10.1.0.1:9095", "east-mirror-2 b.example:9095", "east-controller [fd00::3]:9096",
		"null-etcd 127.0.0.1:2379", "null-broker-1 127.0.0.1:9092", "null-broker-2 127.0.0.1:9102", "null-broker-3 127.0.0.1:9112",
		"null-mirror-1 127.0.0.1:9095", "null-mirror-2 127.0.0.1:9105", "null-controller 127.0.0.1:9096",
		"witness-etcd 127.0.0.1:2389", "witness-controller 127.0.0.1:9106",
	}
	if !slices.Equal(got, want) || topology.Group != d.Group || topology.Security == nil {
		t.Errorf("got %q in the group %s", got, topology.Group)
	}
}

func TestADraftsCommentsAreTrue(t *testing.T) {
	d := draftOf("east a", "west b")
	d.ExternalEtcd = []string{"a", "b:1", "fd00::1"}
	text := drafted(t, d)
	topology := parse(t, text)
	if bare, _, _ := strings.Cut(text, "\npolicy:"); parse(t, bare).Policy != topology.Policy {
		t.Error("the policy is not the default")
	}
	if !slices.Equal(topology.EtcdEndpoints(), []string{"a:2379", "b:1", "[fd00::1]:2379"}) {
		t.Errorf("etcd is at %q", topology.EtcdEndpoints())
	}
	all := parse(t, regexp.MustCompile(`(?m)^( *)# ([a-z_]+:( \S+)?$|  - )`).ReplaceAllString(text, "$1$2"))
	if s := all.Security; len(all.Webhooks) != 1 || len(s.Readers) != 1 || !s.OpenProbes || s.EtcdCAFile == "" || s.EtcdCertFile == "" {
		t.Errorf("with every key uncommented: %+v, %+v", s, all.Webhooks)
	}
}

func TestBadDrafts(t *testing.T) {
	for want, d := range map[string]Draft{
		"three sites, not 1":       draftOf("east a"),
		"etcd needs three sites":   draftOf("east a", "west b"),
		"East is named twice":      draftOf("east a", "East b", "w c"),
		"west has 0 hosts":         draftOf("east a", "west", "w c"),
		"needs only one host":      draftOf("east a", "w b", "west c d"),
		`"a:9092", in the site`:    draftOf("east a:9092", "west b", "w c"),
		`"0.0.0.0", in the site`:   draftOf("east 0.0.0.0", "west b", "w c"),
		`the site "e,id:1" cannot`: draftOf("e,id:1 a", "west b", "w c"),
		`the group "a\nb" is not`:  {Group: "a\nb"},
		"data folder is empty":     {Group: "g"},
	} {
		if _, err := d.File(); !errors.Is(err, regions.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
