package failover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

// Status is a cluster group's state at one moment.
type Status struct {
	Group string `json:"group"`
	// Active is empty, and Term 0, when etcd could not be read.
	Active string `json:"active"`
	Term   int    `json:"term"`
	// Protected means that a standby has every acknowledged message and could take over now.
	Protected bool `json:"protected"`
	// Bootstrap lists the Kafka addresses of all regions' brokers, separated by commas.
	Bootstrap string `json:"bootstrap"`
	// Controller is the elected one.
	Controller string `json:"controller"`
	// Serving means that every partition of the active cluster has a leader and enough replicas.
	Serving bool `json:"serving"`
	// Healthy means that there are no Problems.
	Healthy  bool           `json:"healthy"`
	Problems []string       `json:"problems"`
	Regions  []RegionStatus `json:"regions"`
	Nodes    []NodeStatus   `json:"nodes"`
	Etcd     []EtcdStatus   `json:"etcd"`
}

// RegionStatus counts a region's partitions, and those of them that are in trouble.
type RegionStatus struct {
	Name string `json:"name"`
	// Role is "active", "standby" or "witness".
	Role            string `json:"role"`
	Partitions      int    `json:"partitions"`
	Leaderless      int    `json:"leaderless"`
	UnderReplicated int    `json:"under_replicated"`
	OutOfSync       int    `json:"out_of_sync"`
}

// NodeStatus says whether one server answers.
type NodeStatus struct {
	Name string `json:"name"`
	// Role is "broker", "mirror" or "controller".
	Role   string `json:"role"`
	Region string `json:"region"`
	Zone   string `json:"zone"`
	Up     bool   `json:"up"`
}

// EtcdStatus describes one member of etcd. An external one is named by its endpoint.
type EtcdStatus struct {
	Name     string `json:"name"`
	Endpoint string `json:"endpoint"`
	Healthy  bool   `json:"healthy"`
	Leader   bool   `json:"leader"`
}

// askLimit is how long each of Status's two rounds of questions may take.
const askLimit = 1500 * time.Millisecond

var errNotFounded = errors.New("no controller has founded the group yet; start one")

// Status reads etcd and asks every server. When etcd cannot be read it returns the reason, and a
// Status with what the servers said.
func (c *Client) Status(ctx context.Context) (Status, error) {
	s := Status{Group: c.topology.Group, Problems: []string{}, Regions: []RegionStatus{}}
	var addresses []string
	for _, b := range c.topology.Brokers() {
		addresses = append(addresses, b.Address)
	}
	s.Bootstrap = strings.Join(addresses, ",")

	reading, cancel := context.WithTimeout(ctx, askLimit)
	err := c.store.Refresh(reading)
	cancel()
	v := c.store.View()
	if err == nil && v.Term() == 0 {
		err = errNotFounded
	}
	if err != nil {
		s.problem("%v", err)
		v = nil
	}
	up := c.survey(ctx, v, &s)
	if v != nil {
		c.judge(v, func(id stream.BrokerID) bool { return up[id] && v.Live(id) }, &s)
	}
	s.Healthy = len(s.Problems) == 0
	return s, err
}

func (s *Status) problem(format string, args ...any) {
	s.Problems = append(s.Problems, fmt.Sprintf(format, args...))
}

func (c *Client) judge(v *metadata.View, alive decide.Alive, s *Status) {
	s.Active, s.Term, s.Controller = v.Active(), int(v.Term()), v.Elected()
	if !slices.ContainsFunc(s.Nodes, func(n NodeStatus) bool { return n.Name == s.Controller && n.Up }) {
		s.problem("no running controller is elected, so nothing fails over")
	}
	ready := v.Topic(metadata.OffsetsTopic) != nil
	if !ready {
		s.problem("the controller has not created %s yet", metadata.OffsetsTopic)
	}
	for _, region := range c.topology.Regions {
		r := RegionStatus{Name: region.Name, Role: "witness"}
		if len(region.Brokers) > 0 {
			stuck := r.count(v, alive)
			if region.Name == s.Active {
				r.Role, s.Serving = "active", ready && stuck == 0
			} else if r.Role = "standby"; ready {
				if err := decide.Protects(v.View, region.Name, alive); err != nil {
					s.problem("%s cannot take over: %v", region.Name, err)
				} else {
					s.Protected = true
				}
			}
			if stuck > 0 {
				s.problem("%s: %d of %d partitions cannot take writes", r.Name, stuck, r.Partitions)
			} else if r.UnderReplicated > 0 {
				s.problem("%s: %d of %d partitions have a replica out of the ISR", r.Name, r.UnderReplicated, r.Partitions)
			}
		}
		s.Regions = append(s.Regions, r)
	}
}

// count fills in the counts, and returns how many partitions cannot commit.
func (r *RegionStatus) count(v *metadata.View, alive decide.Alive) (stuck int) {
	for c := range v.Copies(r.Name) {
		r.Partitions++
		if !v.Led(c, alive) {
			r.Leaderless++
		}
		if len(v.Intact(c, alive)) < len(c.Replicas) {
			r.UnderReplicated++
		}
		if v.OutOfSync(r.Name, c.ID) {
			r.OutOfSync++
		}
		if !v.Serving(c, alive) {
			stuck++
		}
	}
	return stuck
}
