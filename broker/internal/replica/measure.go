package replica

import (
	"slices"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/measure"
	"github.com/holdfast/holdfast/internal/stream"
)

// Measure describes every partition that this broker leads.
func (m *Manager) Measure() measure.Broker {
	var all measure.Broker
	for _, r := range m.all() {
		if p, leads := r.measure(); leads {
			p.Bytes, p.Unmoved = r.weigh()
			all.Partitions = append(all.Partitions, p)
		}
	}
	return all
}

// MeasureBriefly describes those of them that are in scope.
func (m *Manager) MeasureBriefly(scope measure.Scope) measure.Brief {
	v := m.cfg.Metadata.View()
	topics := v.Topics
	if scope == measure.AtRisk {
		topics = v.AtRisk
	}
	brief := measure.Brief{Term: v.Term()}
	for _, t := range topics() {
		for i := range int32(t.Partitions()) {
			if p, leads := m.MeasureOne(stream.Partition{Topic: t.ID, Index: i}); leads {
				brief.Add(p)
			}
		}
	}
	return brief
}

// MeasureOne describes a partition, if this broker leads it.
func (m *Manager) MeasureOne(id stream.Partition) (measure.Partition, bool) {
	if r := m.existing(id); r != nil {
		return r.measure()
	}
	return measure.Partition{}, false
}

func (r *replica) measure() (measure.Partition, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.observeLocked(); r.leader == nil || r.leader.state.Opening() {
		return measure.Partition{}, false
	}
	state := r.leader.state
	p := measure.Partition{
		Topic: r.id.Topic, Index: r.id.Index, Term: r.view.Term(), Fence: r.copy.Fence, Active: r.leader.active,
		Start: r.log.Start(), Visible: r.leader.announced, Committed: state.Committed(), End: state.End(),
		Settled: state.Settled(), Gaps: r.log.Gaps(),
	}
	for _, region := range state.Standbys() {
		lag := state.Lag(region, r.m.now())
		p.Standbys = append(p.Standbys, measure.Standby{
			Region: region, Known: lag.Known, Confirmed: lag.Confirmed,
			Records: p.Gaps.Records(lag.Confirmed, p.Committed), Exposed: p.Gaps.Records(lag.Confirmed, p.Visible),
			Bytes: r.bytesFromLocked(lag.Confirmed), Age: lag.Age, AtLeast: lag.AtLeast, Linked: lag.Linked, Slowing: lag.Slowing,
		})
	}
	return p, true
}

// Backlog is the bytes that standbys have not confirmed, of the mirrored partitions that this broker leads.
func (m *Manager) Backlog() (bytes int64) {
	for _, r := range m.all() {
		r.mu.Lock()
		if r.leader != nil && r.copy.Topic.Protection != decide.None {
			for _, region := range r.leader.state.Standbys() {
				bytes += r.bytesFromLocked(r.leader.state.Lag(region, m.now()).Confirmed)
			}
		}
		r.mu.Unlock()
	}
	return bytes
}

// Size is the bytes in the segments of a partition, if this broker has a replica of it.
func (m *Manager) Size(id stream.Partition) (bytes int64, here bool) {
	r := m.find(id)
	if r == nil {
		return 0, false
	}
	return r.size(), true
}

func (r *replica) size() (bytes int64) {
	for _, segment := range r.log.Outlines() {
		bytes += segment.Bytes
	}
	return bytes
}

// weigh gives the replica's size, and how much it has yet to send to those that a move adds.
func (r *replica) weigh() (size, unmoved int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if size = r.size(); r.leader != nil {
		for _, f := range r.leader.feeds {
			if f.fillingLocked() && slices.Contains(r.copy.Goal(), f.follower) {
				unmoved += min(r.log.BytesFrom(f.next), size)
			}
		}
	}
	return size, unmoved
}

// Unfinished counts the leaders that have not yet acknowledged all that they had as the broker began to leave.
func (m *Manager) Unfinished() (n int) {
	for _, r := range m.all() {
		r.mu.Lock()
		if r.observeLocked(); r.leader != nil && !r.leader.state.Finished() {
			n++
		}
		r.mu.Unlock()
	}
	return n
}
