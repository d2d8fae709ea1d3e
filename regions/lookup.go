package regions

import (
	"strings"

	"github.com/holdfast/holdfast/internal/valid"
)

// Clusters lists the regions that have Holdfast's brokers, in the file's order.
func (t *Topology) Clusters() []Region {
	var clusters []Region
	for _, r := range t.Sites() {
		if len(r.Brokers) > 0 {
			clusters = append(clusters, r)
		}
	}
	return clusters
}

// ClusterNames names the regions that have brokers, in the file's order.
func (t *Topology) ClusterNames() []string {
	var names []string
	for _, r := range t.Clusters() {
		names = append(names, r.Name)
	}
	return names
}

// BrokersHTTP lists the HTTP addresses of one region's brokers.
func (t *Topology) BrokersHTTP(region string) []string {
	var addresses []string
	for _, b := range t.Brokers() {
		if b.Region == region {
			addresses = append(addresses, b.HTTP)
		}
	}
	return addresses
}

// Brokers lists the brokers of all regions.
func (t *Topology) Brokers() []Broker {
	var all []Broker
	for _, r := range t.Sites() {
		all = append(all, r.Brokers...)
	}
	return all
}

// Mirrors lists the mirror workers of all regions.
func (t *Topology) Mirrors() []Mirror {
	var all []Mirror
	for _, r := range t.Sites() {
		all = append(all, r.Mirrors...)
	}
	return all
}

// Controllers lists the controllers of all sites.
func (t *Topology) Controllers() []Controller {
	var all []Controller
	for _, r := range t.Sites() {
		if r.Controller != nil {
			all = append(all, *r.Controller)
		}
	}
	return all
}

// EtcdMembers lists the embedded members. It is empty when etcd is external.
func (t *Topology) EtcdMembers() []EtcdMember {
	var all []EtcdMember
	for _, r := range t.Sites() {
		if r.Etcd != nil {
			all = append(all, *r.Etcd)
		}
	}
	return all
}

// EtcdEndpoints lists etcd's client addresses as host:port, whether it is embedded or external.
func (t *Topology) EtcdEndpoints() []string {
	endpoints := append([]string(nil), t.ExternalEtcd...)
	for _, m := range t.EtcdMembers() {
		endpoints = append(endpoints, m.Client)
	}
	return endpoints
}

// Broker finds a broker by name.
func (t *Topology) Broker(name string) (Broker, error) { return find("broker", name, t.Brokers()) }

// Mirror finds a mirror worker by name.
func (t *Topology) Mirror(name string) (Mirror, error) {
	return find("mirror worker", name, t.Mirrors())
}

// Controller finds a controller by name.
func (t *Topology) Controller(name string) (Controller, error) {
	return find("controller", name, t.Controllers())
}

// EtcdMember finds a member of the embedded etcd by name.
func (t *Topology) EtcdMember(name string) (EtcdMember, error) {
	return find("embedded etcd member", name, t.EtcdMembers())
}

func (n Node) name() string { return n.Name }

func find[N interface{ name() string }](role, name string, nodes []N) (N, error) {
	var names []string
	for _, n := range nodes {
		if n.name() == name {
			return n, nil
		}
		names = append(names, n.name())
	}
	remedy := "the configuration has none"
	if len(names) > 0 {
		remedy = "use one of " + strings.Join(names, ", ")
	}
	var none N
	return none, valid.Errorf("no %s is named %q; %s", role, name, remedy)
}
