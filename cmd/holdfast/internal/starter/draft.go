// Package starter writes the commented holdfast.yaml that `holdfast init` gives a new group. No two of its
// servers share a port on one host, and the policy that it spells out is the default.
package starter

import (
	"bytes"
	_ "embed" // for the template
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"text/template"

	"github.com/holdfast/holdfast/internal/hostname"
	"github.com/holdfast/holdfast/internal/valid"
	"github.com/holdfast/holdfast/regions"
)

// The ports of a host's first server of each role. Each further one of that role adds portStep.
const (
	kafkaPort, brokerLinkPort, brokerHTTPPort  = 9092, 9093, 9094
	mirrorHTTPPort                             = 9095
	controllerLinkPort, controllerHTTPPort     = 9096, 9097
	etcdClientPort, etcdPeerPort, etcdHTTPPort = 2379, 2380, 9098
	portStep                                   = 10
)

const (
	draftClusters = 2
	draftMirrors  = 2
	// loneBrokers is how many a cluster of one host gets: the default replication factor.
	loneBrokers   = 3
	maxDraftSites = 4
	maxDraftHosts = 100 // of a site
)

//go:embed draft.tmpl
var draftText string

var draftTemplate = template.Must(template.New("").Funcs(template.FuncMap{"quote": strconv.Quote, "word": word}).Parse(draftText))

// Draft is what `holdfast init` is told of a new group.
type Draft struct {
	Group string
	// Sites are the two clusters, and then the witness, which an external etcd makes optional.
	Sites []Site
	// ExternalEtcd has hosts, with or without their ports.
	ExternalEtcd []string
	// DataDir gets a folder for each server.
	DataDir string
}

// Site is a region's name, and its hosts. A cluster gets a broker on each, or three on its only one.
type Site struct {
	Name  string
	Hosts []string
}

// File is the text of a commented holdfast.yaml. What is wrong across its entries is left to [regions.Parse].
func (d Draft) File() ([]byte, error) {
	if err := d.check(); err != nil {
		return nil, err
	}
	t := regions.Topology{Version: 1, Group: d.Group}
	for _, address := range d.ExternalEtcd {
		if host := hostname.Unbracket(address); hostname.Valid(host) {
			address = net.JoinHostPort(host, strconv.Itoa(etcdClientPort))
		}
		t.ExternalEtcd = append(t.ExternalEtcd, address)
	}
	taken := ports{}
	for i, site := range d.Sites {
		t.Regions = append(t.Regions, d.region(i, site, taken))
	}
	var file bytes.Buffer
	err := draftTemplate.Execute(&file, t)
	return file.Bytes(), err
}

func (d Draft) check() error {
	switch n := len(d.Sites); {
	case !valid.Name(d.Group):
		return valid.Errorf("the group %q is not a name; use %s", d.Group, valid.NameRule)
	case d.DataDir == "":
		return valid.Errorf("the data folder is empty; name one, such as /var/lib/holdfast")
	case n < draftClusters || n > maxDraftSites:
		return valid.Errorf("name three sites, not %d: two for the clusters, and then a witness", n)
	case n == draftClusters && len(d.ExternalEtcd) == 0:
		return valid.Errorf("etcd needs three sites to outlive the loss of any one; name a third as the witness, or an external etcd")
	}
	sites := map[string]bool{}
	for i, site := range d.Sites {
		switch n := len(site.Hosts); {
		case !valid.Name(site.Name) || !valid.Name(site.Name+"-controller"):
			return valid.Errorf("the site %q cannot begin its servers' names, which take %s", site.Name, valid.NameRule)
		case sites[strings.ToLower(site.Name)]:
			return valid.Errorf("the site %s is named twice; list all its hosts at once, with commas", site.Name)
		case n == 0 || n > maxDraftHosts:
			return valid.Errorf("the site %s has %d hosts; give it 1 to %d", site.Name, n, maxDraftHosts)
		case i == draftClusters && n > 1:
			return valid.Errorf("the third site, %s, is the witness, and needs only one host; name the two clusters first", site.Name)
		}
		sites[strings.ToLower(site.Name)] = true
		for _, host := range site.Hosts {
			if host = hostname.Unbracket(host); !hostname.Valid(host) || hostname.Unspecified(host) {
				return valid.Errorf("%q, in the site %s, is not a host; give the IP address or DNS name at which others reach it, with no port", host, site.Name)
			}
		}
	}
	return nil
}

func (d Draft) region(index int, site Site, taken ports) regions.Region {
	r := regions.Region{Name: site.Name}
	host := func(i int) string { return hostname.Unbracket(site.Hosts[i%len(site.Hosts)]) }
	if index < draftClusters {
		brokers := len(site.Hosts)
		if brokers == 1 {
			brokers = loneBrokers
		}
		for i := range brokers {
			name := fmt.Sprintf("%s-broker-%d", site.Name, i+1)
			r.Brokers = append(r.Brokers, regions.Broker{
				Node: regions.Node{Name: name, HTTP: taken.next(host(i), brokerHTTPPort)}, ID: int32(index*maxDraftHosts + i + 1),
				Address: taken.next(host(i), kafkaPort), Link: taken.next(host(i), brokerLinkPort), DataDir: filepath.Join(d.DataDir, name),
			})
		}
		for i := range draftMirrors {
			r.Mirrors = append(r.Mirrors, regions.Mirror{Node: regions.Node{Name: fmt.Sprintf("%s-mirror-%d", site.Name, i+1), HTTP: taken.next(host(i), mirrorHTTPPort)}})
		}
	}
	last := host(len(site.Hosts) - 1)
	r.Controller = &regions.Controller{Node: regions.Node{Name: site.Name + "-controller", HTTP: taken.next(last, controllerHTTPPort)}, Link: taken.next(last, controllerLinkPort)}
	if name := site.Name + "-etcd"; len(d.ExternalEtcd) == 0 {
		r.Etcd = &regions.EtcdMember{
			Node:   regions.Node{Name: name, HTTP: taken.next(last, etcdHTTPPort)},
			Client: taken.next(last, etcdClientPort), Peer: taken.next(last, etcdPeerPort), DataDir: filepath.Join(d.DataDir, name),
		}
	}
	return r
}

// ports has the addresses that are given out.
type ports map[string]bool

func (taken ports) next(host string, port int) string {
	for ; ; port += portStep {
		if key := net.JoinHostPort(hostname.Certified(hostname.Plain(host)), strconv.Itoa(port)); !taken[key] {
			taken[key] = true
			return net.JoinHostPort(host, strconv.Itoa(port))
		}
	}
}

// word quotes the only name that the decoder would not take for itself.
func word(name string) string {
	if strings.EqualFold(name, "null") {
		return strconv.Quote(name)
	}
	return name
}
