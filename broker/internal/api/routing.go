package api

import (
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

// endpoint is a broker as clients see it.
type endpoint struct {
	id   stream.BrokerID
	host string
	port int32
	rack string
}

func endpointsOf(t *regions.Topology, _ []endpoint) []endpoint {
	var all []endpoint
	for _, region := range t.Regions {
		for _, b := range region.Brokers {
			// The topology has been validated.
			host, port, _ := net.SplitHostPort(b.Address)
			number, _ := strconv.ParseUint(port, 10, 16)
			all = append(all, endpoint{stream.BrokerID(b.ID), host, int32(number), b.Zone})
		}
	}
	return all
}

// endpoint finds no broker for stream.NoBroker, nor for one that this broker's topology lacks.
func (s *Server) endpoint(id stream.BrokerID) (endpoint, bool) {
	for _, e := range s.endpoints() {
		if e.id == id {
			return e, true
		}
	}
	return endpoint{}, false
}

func (s *Server) self() stream.BrokerID { return stream.BrokerID(s.cfg.Self.ID) }

// leader finds this broker's leadership of a partition. topic is nil if there is none of the name,
// and current is the epoch that the client believes in, or negative if it does not say.
func (s *Server) leader(topic *decide.Topic, index int32, current stream.Epoch) (*replica.Leader, error) {
	if topic == nil || index < 0 || int(index) >= topic.Partitions() {
		return nil, kerr.UnknownTopicOrPartition
	}
	l, err := s.cfg.Replicas.Leader(stream.Partition{Topic: topic.ID, Index: index})
	switch {
	case err != nil:
		return nil, err
	case current >= 0 && current < l.Epoch():
		return nil, kerr.FencedLeaderEpoch
	case current > l.Epoch():
		return nil, kerr.UnknownLeaderEpoch
	}
	return l, nil
}

// regionsPresent counts the clusters of which Metadata lists some broker.
func (s *Server) regionsPresent() (present int) {
	view, list := s.cfg.Metadata.View(), s.cfg.Topology.Changed()
	if known := s.census.Load(); known != nil && known.view == view && known.list == list {
		return known.regionsPresent
	}
	for _, r := range s.cfg.Topology.Clusters() {
		if slices.ContainsFunc(r.Brokers, func(b regions.Broker) bool { return view.Live(stream.BrokerID(b.ID)) }) {
			present++
		}
	}
	s.census.Store(&census{view, list, present})
	return present
}

// census keeps the answer for one view and one list of servers, since every produce and fetch asks.
type census struct {
	view           *metadata.View
	list           <-chan struct{}
	regionsPresent int
}

// regionReturned is true once after a missing region is back, or a new one has come. Its client knows no broker
// there, and would have nobody to ask if this region died before its next routine refresh, minutes away.
// Its bootstrap list may name only this region, or go unused. NOT_LEADER makes it refresh now.
func (c *conn) regionReturned() bool {
	was := c.regionsPresent
	c.regionsPresent = c.server.regionsPresent()
	return c.regionsPresent > was
}

func deposed(l *replica.Leader) bool {
	select {
	case <-l.Done():
		return true
	default:
		return false
	}
}

func isInternal(topic string) bool { return stream.IsInternal(topic) }
