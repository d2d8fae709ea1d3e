//go:build compat

package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// What ListOffsets takes in place of a time.
const (
	latest       = -1
	earliest     = -2
	newestRecord = -3
)

const plenty = 1 << 20

func (l *logs) fetching(least int16) *kmsg.FetchRequest {
	req := versioned(l.sequence, kmsg.NewPtrFetchRequest(), least)
	req.ReplicaID, req.MaxBytes, req.IsolationLevel = -1, plenty, int8(l.IntN(2))
	return req
}

func want(req *kmsg.FetchRequest, p *partition, offset int64) *kmsg.FetchRequestTopicPartition {
	if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != p.topic {
		add(&req.Topics).Topic = p.topic
	}
	w := add(&req.Topics[len(req.Topics)-1].Partitions)
	w.Partition, w.FetchOffset, w.PartitionMaxBytes = p.index, offset, plenty
	return w
}

func (l *logs) fetch() {
	req := l.fetching(0)
	p := l.anyPartition()
	w := want(req, p, l.Int64N(p.end+1))
	// A limit cuts at the same batch only where the batches have the same sizes.
	limit := int32(1)
	if !l.marked {
		limit = l.Int32N(600)
	}
	l.twist(2, twists{
		"beyond the end":  func() { w.FetchOffset = p.end + 100 },
		"negative offset": func() { w.FetchOffset = -1 },
		"known epoch":     func() { w.CurrentLeaderEpoch = 0 },
		"future epoch":    func() { w.CurrentLeaderEpoch = 3 },
		"partition limit": func() { w.PartitionMaxBytes = limit },
		"response limit":  func() { req.MaxBytes = limit },
		"brief wait":      func() { req.MinBytes, req.MaxWaitMillis = plenty, 5 },
		"every partition": func() {
			if throughGateway {
				l.holdfast.close() // It puts first whichever partition has waited longest on the connection.
			}
			req.Topics, req.MaxBytes = nil, pick[int32](l.sequence, 1, plenty)
			for _, p := range l.partitions {
				want(req, p, l.Int64N(p.end+1)).PartitionMaxBytes = pick(l.sequence, limit, plenty)
			}
		},
	})
	l.check(req)
}

// readAll compares the whole of every log, at both isolation levels.
func (l *logs) readAll() {
	for _, p := range l.partitions {
		list := l.listing(p, earliest)
		start := send[*kmsg.ListOffsetsResponse](l.sequence, list).Topics[0].Partitions[0].Offset
		for level := range int8(2) {
			req := l.fetching(10)
			req.IsolationLevel = level
			want(req, p, start)
			l.check(req)
		}
	}
}

// session is the fetch session that a sequence has open, if its id is not 0.
type session struct {
	id, epoch int32
	isolation int8
}

func (l *logs) fetchInSession() {
	req := l.fetching(10)
	if l.session.id == 0 {
		l.session.isolation = req.IsolationLevel
	}
	req.SessionID, req.SessionEpoch, req.IsolationLevel = l.session.id, l.session.epoch, l.session.isolation
	for _, p := range l.partitions {
		if l.oneIn(3) {
			want(req, p, pick(l.sequence, p.end, p.end, l.Int64N(p.end+1)))
		} else if l.session.id != 0 && l.oneIn(8) {
			req.ForgottenTopics = append(req.ForgottenTopics, kmsg.FetchRequestForgottenTopic{Topic: p.topic, Partitions: []int32{p.index}})
		}
	}
	if throughGateway {
		l.remark("no session")
		if l.twist(5, twists{"unknown session": func() { req.SessionID, req.SessionEpoch = 12345, 1 }}); len(req.Topics) > 0 {
			l.check(req)
		}
		l.remarks = nil
		return
	}
	l.twist(5, twists{
		"unknown session": func() { req.SessionID, req.SessionEpoch = 12345, 1 },
		"wrong epoch":     func() { req.SessionEpoch += 5 },
		"close":           func() { req.SessionEpoch, req.ForgottenTopics = -1, nil },
		"reopen":          func() { req.SessionEpoch, req.ForgottenTopics = 0, nil },
	})
	if r := send[*kmsg.FetchResponse](l.sequence, req); r.ErrorCode == 0 {
		l.session.id, l.session.epoch = r.SessionID, req.SessionEpoch+1
		if r.SessionID == 0 {
			l.session = session{}
		}
	}
}

func (l *logs) listing(p *partition, timestamp int64) *kmsg.ListOffsetsRequest {
	req := versioned(l.sequence, kmsg.NewPtrListOffsetsRequest(), 0)
	req.IsolationLevel = int8(l.IntN(2))
	t := add(&req.Topics)
	w := add(&t.Partitions)
	t.Topic, w.Partition, w.Timestamp = p.topic, p.index, timestamp
	return req
}

func (l *logs) listOffsets() {
	p := l.anyPartition()
	req := l.listing(p, pick(l.sequence, latest, earliest, l.someTime(), l.someTime()))
	t := &req.Topics[0]
	w := &t.Partitions[0]
	odd := twists{
		"time zero":     func() { w.Timestamp = 0 },
		"future time":   func() { w.Timestamp = 1 << 50 },
		"unknown query": func() { w.Timestamp = -9 },
		"tiered query":  func() { w.Timestamp = -4 - l.Int64N(3) },
		"future epoch":  func() { w.CurrentLeaderEpoch = 3 },
		"named twice":   func() { t.Partitions = append(t.Partitions, *w) },
	}
	// Which of a clock's batches is the newest depends on whether two came in one millisecond.
	if !p.clocked && !l.marked && !p.trimmed {
		odd["newest record"] = func() { w.Timestamp, req.Version = newestRecord, pick(l.sequence, req.Version, 7, 7) }
	}
	if len(l.remarks) == 0 {
		l.twist(3, odd)
	}
	l.check(req)
}

func (l *logs) offsetForLeaderEpoch() {
	req := versioned(l.sequence, kmsg.NewPtrOffsetForLeaderEpochRequest(), 0)
	req.ReplicaID = -1
	p := l.anyPartition()
	t := add(&req.Topics)
	w := add(&t.Partitions)
	t.Topic, w.Partition = p.topic, p.index
	w.LeaderEpoch, w.CurrentLeaderEpoch = pick[int32](l.sequence, 0, 0, -1, 3), pick[int32](l.sequence, -1, 0, 3)
	if throughGateway && w.LeaderEpoch > 0 {
		l.remark("future epoch")
	}
	l.check(req)
}
