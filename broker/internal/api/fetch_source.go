package api

// Which replica answers for one partition of a fetch, and what it says.
//
// A leader sends a client whose rack is another zone to a follower there (KIP-392). A follower that
// cannot serve sends it back in the same way, for some clients would stay through any error.

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/broker/internal/replica"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

// readable is a leader or a follower.
type readable interface {
	Serving() bool
	Bounds() replica.Bounds
	Read(from stream.Offset, maxBytes int) (log.Range, error)
	ReadCommitted(from stream.Offset, maxBytes int) (log.Range, []log.Aborted, error)
	Watch(wake chan<- struct{}) (cancel func())
}

// source is one partition of a fetch.
type source struct {
	wanted
	id        stream.Partition
	committed bool
	// Either replica or err is set.
	replica   readable
	following bool
	err       error
	// nearer is the follower that the client should ask, or negative.
	nearer stream.BrokerID

	answer kmsg.FetchResponseTopicPartition
	// records is nil if there are none to give.
	records *log.Range
	aborted []log.Aborted
}

func (s *Server) sourceOf(view *metadata.View, w wanted, req *kmsg.FetchRequest) source {
	src := source{wanted: w, committed: req.IsolationLevel == readCommitted, nearer: stream.NoBroker}
	topic := view.Topic(w.topic)
	if topic != nil {
		src.id = stream.Partition{Topic: topic.ID, Index: w.index}
	}
	leader, err := s.leader(topic, w.index, w.epoch)
	switch {
	case err == nil:
		if src.replica = leader; req.Rack != "" && req.Rack != s.cfg.Self.Zone {
			src.nearer, _ = leader.FollowerIn(req.Rack, w.from)
		}
	case errors.Is(err, kerr.NotLeaderForPartition) && req.Rack == s.cfg.Self.Zone && s.cfg.Self.Region == view.Active():
		src.replica, src.err = s.follower(view, topic, w)
		src.following = true
	default:
		src.err = err
	}
	return src
}

func (s *Server) follower(view *metadata.View, topic *decide.Topic, w wanted) (readable, error) {
	route := view.Route(topic, w.index)
	switch leader, led := s.endpoint(route.Leader); {
	case !led || leader.rack == s.cfg.Self.Zone:
		return nil, kerr.NotLeaderForPartition
	case w.epoch >= 0 && w.epoch < route.Epoch:
		return nil, kerr.FencedLeaderEpoch
	case w.epoch > route.Epoch:
		return nil, kerr.UnknownLeaderEpoch
	}
	if f, serving := s.cfg.Replicas.Follower(stream.Partition{Topic: topic.ID, Index: w.index}); serving {
		return f, nil
	}
	return nil, replica.ErrAskLeader
}

func (src *source) release() {
	if src.records != nil {
		src.records.Close()
	}
	src.records, src.aborted = nil, nil
}

// read sets the records. The first batch of a response may exceed maxBytes, so that a consumer can
// always get past it (KIP-74). It adds what it read to checked.
func (src *source) read(maxBytes int, first bool, checked *int) (bounds replica.Bounds, err error) {
	if src.err != nil {
		return bounds, src.err
	}
	bounds = src.replica.Bounds()
	switch serving, outside := src.replica.Serving(), src.from < bounds.Start || src.from > bounds.End; {
	case src.following && (!serving || outside):
		return bounds, replica.ErrAskLeader
	case !serving:
		return bounds, kerr.NotLeaderForPartition
	case outside:
		return bounds, kerr.OffsetOutOfRange
	case src.nearer >= 0 || src.from >= bounds.Limit(src.committed) || maxBytes <= 0 && !first:
		return bounds, nil
	}
	var records log.Range
	var aborted []log.Aborted
	if src.committed {
		records, aborted, err = src.replica.ReadCommitted(src.from, max(maxBytes, 1))
	} else {
		records, err = src.replica.Read(src.from, max(maxBytes, 1))
	}
	if err != nil {
		return bounds, err
	}
	if *checked += records.Len(); records.Len() == 0 || records.Len() > maxBytes && !first {
		records.Close()
		return bounds, nil
	}
	// The watermarks may have risen since they were read, and must not be below the records.
	if bounds.Visible = max(bounds.Visible, records.End()); src.committed {
		bounds.Stable = max(bounds.Stable, records.End())
	}
	src.records, src.aborted = &records, aborted
	return bounds, nil
}

// answer puts the outcome of a read in the protocol's terms.
func (s *Server) answer(src *source, bounds replica.Bounds, err error) {
	a := &src.answer
	*a = kmsg.NewFetchResponseTopicPartition()
	a.Partition, a.HighWatermark, a.LastStableOffset, a.LogStartOffset = src.index, -1, -1, -1
	switch {
	case errors.Is(err, replica.ErrAskLeader):
		if leader := s.routeOf(src.wanted).Leader; leader != stream.NoBroker && leader != s.self() {
			a.PreferredReadReplica = int32(leader)
			return
		}
		err = kerr.NotLeaderForPartition
	case err != nil:
	case !bounds.Settled && src.from >= bounds.Visible:
		// An earlier leader may have shown more, so this is not known to be the end of the log.
		err = kerr.NotLeaderForPartition
	case src.following && src.from > bounds.Visible:
		err = kerr.OffsetNotAvailable
	}
	if err != nil {
		a.ErrorCode = errorCode(s.readError(src.topic, src.index, err))
		s.nameLeader(src, err)
		return
	}
	a.HighWatermark, a.LastStableOffset, a.LogStartOffset = int64(bounds.Visible), int64(bounds.Stable), int64(bounds.Start)
	a.PreferredReadReplica = int32(src.nearer)
	if src.committed {
		a.AbortedTransactions = make([]kmsg.FetchResponseTopicPartitionAbortedTransaction, len(src.aborted))
		for i, t := range src.aborted {
			a.AbortedTransactions[i].ProducerID, a.AbortedTransactions[i].FirstOffset = t.ProducerID, int64(t.First)
		}
	}
}

// nameLeader names the leader, if that may be news to the client (KIP-951).
func (s *Server) nameLeader(src *source, err error) {
	fenced := errors.Is(err, kerr.FencedLeaderEpoch)
	if !fenced && (!errors.Is(err, kerr.NotLeaderForPartition) || errors.Is(err, errRegionReturned)) {
		return
	}
	if route := s.routeOf(src.wanted); route.Leader != stream.NoBroker && route.Epoch >= src.epoch && (fenced || route.Leader != s.self()) {
		src.answer.CurrentLeader.LeaderID, src.answer.CurrentLeader.LeaderEpoch = int32(route.Leader), int32(route.Epoch)
	}
}

// routeOf asks the latest view, for a fetch may have waited through an election.
func (s *Server) routeOf(w wanted) metadata.Route {
	view := s.cfg.Metadata.View()
	if topic := view.Topic(w.topic); topic != nil && int(w.index) < topic.Partitions() {
		return view.Route(topic, w.index)
	}
	return metadata.Route{Leader: stream.NoBroker}
}

// hasNews reports whether an incremental answer must include the partition.
func (src *source) hasNews() bool {
	return src.records != nil || src.answer.ErrorCode != 0 || src.answer.PreferredReadReplica >= 0 || src.watermarks() != src.told
}

func (src *source) watermarks() watermarks {
	return watermarks{src.answer.HighWatermark, src.answer.LastStableOffset, src.answer.LogStartOffset}
}
