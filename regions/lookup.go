package regions

// Clusters lists the regions that have brokers, in the file's order.
func (t *Topology) Clusters() []Region {
	var clusters []Region
	for _, r := range t.Regions {
		if len(r.Brokers) > 0 {
			clusters = append(clusters, r)
		}
	}
	return clusters
}

// Brokers lists the brokers of all regions.
func (t *Topology) Brokers() []Broker {
	var all []Broker
	for _, r := range t.Regions {
		all = append(all, r.Brokers...)
	}
	return all
}

// Mirrors lists the mirror workers of all regions.
func (t *Topology) Mirrors() []Mirror {
	var all []Mirror
	for _, r := range t.Regions {
		all = append(all, r.Mirrors...)
	}
	return all
}

// Controllers lists the controllers of all sites.
func (t *Topology) Controllers() []Controller {
	var all []Controller
	for _, r := range t.Regions {
		if r.Controller != nil {
			all = append(all, *r.Controller)
		}
	}
	return all
}

// EtcdMembers lists the embedded members. It is empty when etcd is external.
func (t *Topology) EtcdMembers() []EtcdMember {
	var all []EtcdMember
	for _, r := range t.Regions {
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
