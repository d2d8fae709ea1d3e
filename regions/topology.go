// Package regions is the topology of a deployment: its file, holdfast.yaml, the validation of that
// file, and the placement of replicas on brokers.
//
// A Topology that Load or Parse returns is valid as a whole, and has every default filled in. Loading reads no
// other file and asks no server, so every host comes to the same verdict. Once loaded, nothing of it changes but
// the list of servers, and that only for a server that is [Topology.Following] its file.
package regions

import (
	"github.com/holdfast/holdfast/internal/trust"
)

// Topology is a validated holdfast.yaml, with every default filled in.
type Topology struct {
	// Version is the file's format, and must be 1.
	Version int `yaml:"version"`
	// Group names the cluster group. Its etcd keys and data folders carry the name.
	Group string `yaml:"group"`
	// Regions lists every site. The first cluster is active in term 1; after that, etcd says which
	// is, or a pair's ledgers do. A site without a cluster is a witness. A server reads [Topology.Sites] instead.
	Regions []Region `yaml:"regions"`
	// ExternalEtcd lists the client addresses (host:port) of an etcd that is run by someone else.
	// When it is set, no region has an embedded member.
	ExternalEtcd []string `yaml:"external_etcd,omitempty"`
	// Mirroring says what a pair copies.
	Mirroring Mirroring `yaml:"mirroring,omitempty"`
	Policy    Policy    `yaml:"policy,omitempty"`
	// Webhooks are told of every promotion and operator's action.
	Webhooks []Webhook `yaml:"webhooks,omitempty"`
	// Security is nil for a group that speaks plain text, and lets anyone do anything.
	Security *Security `yaml:"security,omitempty"`
	// Insecure allows that beyond loopback.
	Insecure bool `yaml:"insecure,omitempty"`

	identity *trust.Identity `yaml:"-"`
	follower *follower       `yaml:"-"`
}

// Region is one site: a cluster with its mirror workers, or a witness.
type Region struct {
	Name string `yaml:"name"`
	// Kind is Kafka for a cluster that someone else runs. Otherwise it is empty or Holdfast.
	Kind string `yaml:"kind,omitempty"`
	// Mode is Sync, the default, or Async: how the cluster follows while it is a standby. It counts only as the
	// group is founded, and as the default of `holdfast standby add`.
	Mode string `yaml:"mode,omitempty"`
	// Access is only for the kind Kafka, which has no Brokers.
	Access     `yaml:",inline"`
	Brokers    []Broker    `yaml:"brokers,omitempty"`
	Mirrors    []Mirror    `yaml:"mirrors,omitempty"`
	Gateways   []Gateway   `yaml:"gateways,omitempty"`
	Controller *Controller `yaml:"controller,omitempty"`
	Etcd       *EtcdMember `yaml:"etcd,omitempty"`
	// ObjectStore is nil if topics cannot be tiered.
	ObjectStore *ObjectStore `yaml:"object_store,omitempty"`
}

// The modes of a region.
const (
	Sync  = "sync"
	Async = "async"
)

// Node is what every process has.
type Node struct {
	// Name is unique in the file. A server is told its name, and finds the rest here.
	Name string `yaml:"name"`
	// Zone defaults to the region's name.
	Zone string `yaml:"zone,omitempty"`
	// HTTP is the host:port of /metrics and /healthz.
	HTTP string `yaml:"http"`
	// Listen is the host that the server binds, such as 0.0.0.0, if not that of each of its addresses.
	// HTTPListen and its like give one address a whole host:port to bind. See [Topology.Bind].
	Listen     string `yaml:"listen,omitempty"`
	HTTPListen string `yaml:"http_listen,omitempty"`
	// Region is filled in from the enclosing region.
	Region string `yaml:"-"`
}

// Broker is a Kafka-protocol broker.
type Broker struct {
	Node `yaml:",inline"`
	// ID is what clients see. It is unique across regions.
	ID int32 `yaml:"id"`
	// Address is the host:port for Kafka clients.
	Address       string `yaml:"address"`
	AddressListen string `yaml:"address_listen,omitempty"`
	// Link is the host:port for other brokers, mirror workers and probes.
	Link       string `yaml:"link"`
	LinkListen string `yaml:"link_listen,omitempty"`
	// DataDir is read relative to the file, and is absolute once loaded.
	DataDir string `yaml:"data_dir"`
}

// Mirror is a mirror worker. It works while its region is a standby.
type Mirror struct {
	Node `yaml:",inline"`
}

// Controller is a site's failover controller.
type Controller struct {
	Node `yaml:",inline"`
	// Link is the host:port that the other controllers probe.
	Link       string `yaml:"link"`
	LinkListen string `yaml:"link_listen,omitempty"`
}

// EtcdMember is a member of the embedded etcd.
type EtcdMember struct {
	Node `yaml:",inline"`
	// Client and Peer are host:port.
	Client       string `yaml:"client"`
	Peer         string `yaml:"peer"`
	ClientListen string `yaml:"client_listen,omitempty"`
	PeerListen   string `yaml:"peer_listen,omitempty"`
	// DataDir is read relative to the file, and is absolute once loaded.
	DataDir string `yaml:"data_dir"`
}
