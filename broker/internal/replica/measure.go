package replica

import "github.com/holdfast/holdfast/internal/measure"

// Measure describes every partition that this broker leads.
func (m *Manager) Measure() measure.Broker {
	var all measure.Broker
	for _, r := range m.all() {
		if p, leads := r.measure(); leads {
			all.Partitions = append(all.Partitions, p)
		}
	}
	return all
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
			Bytes: r.log.BytesFrom(lag.Confirmed), Age: lag.Age, AtLeast: lag.AtLeast, Linked: lag.Linked, Slowing: lag.Slowing,
		})
	}
	return p, true
}
