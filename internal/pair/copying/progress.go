package copying

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
)

// measuredWithin is how old a lane's look at the source may be, for Behind to count as known.
const measuredWithin = 10 * time.Second

// Progress is how one direction stands, by the target's ledger.
type Progress struct {
	Topics     int `json:"topics"`
	Partitions int `json:"partitions"`
	// Copied counts the records that this worker has copied since it started. All else is of all workers.
	Copied int64 `json:"copied"`
	// Behind counts the source's committed offsets that are still to be read. It is nil while unknown.
	Behind *int64 `json:"behind"`
	Groups int    `json:"groups"`
	// Faults are what has stopped, or does not follow.
	Faults []Fault `json:"faults"`
	// Idle means that the target has been made active for every topic.
	Idle bool `json:"idle"`
}

// Fault is about a partition, a topic, a group or else everything.
type Fault struct {
	Subject string `json:"subject,omitempty"`
	Cause   string `json:"cause"`
	Message string `json:"message"`
}

func (p *Progress) fault(subject, cause, message string) {
	if message != "" {
		p.Faults = append(p.Faults, Fault{subject, cause, message})
	}
}

// progressOf asks no cluster: the worker keeps the ledger synced.
func progressOf(l *ledger.Ledger, copied int64) Progress {
	p := Progress{Copied: copied, Faults: []Fault{}}
	reign, reignErr := l.Reign()
	if p.Idle = reignErr == nil && !reign.Leads(l.Peer); p.Idle {
		return p
	}
	if err := errors.Join(reignErr, p.partitions(l, reign), p.duties(l)); err != nil {
		p.fault("", "ledger", err.Error())
	}
	return p
}

func (p *Progress) partitions(l *ledger.Ledger, reign ledger.Reign) error {
	topics, topicsErr := ledger.Topics.All(l)
	list, err := l.Heads()
	heads := map[kafka.Partition]*ledger.Head{}
	for _, h := range list {
		heads[h.Partition] = h
	}
	var measured [ledger.Lanes]bool
	for page := range ledger.Page(ledger.Lanes) {
		pulse, pulseErr := l.Pulse(page)
		if err = errors.Join(err, pulseErr); pulse == nil {
			continue
		}
		measured[page] = pulse.Problem == "" && time.Since(pulse.SourceSeen) < measuredWithin
		if !slices.ContainsFunc(p.Faults, func(f Fault) bool { return f.Message == pulse.Problem }) {
			p.fault("", "copying", pulse.Problem)
		}
	}
	behind, known := int64(0), slices.Contains(measured[:], true)
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		t := topics[name]
		if reign.Seat(l.Self, name).Active != l.Peer {
			continue
		}
		p.Topics, p.Partitions, known = p.Topics+1, p.Partitions+int(t.Partitions), known && t.Ready
		p.fault(name, "topic", t.Problem)
		for index := range t.Partitions {
			partition := kafka.Partition{Topic: name, Index: index}
			h := heads[partition]
			if known = known && h != nil && h.Series != 0 && measured[ledger.LaneOf(partition)]; h == nil {
				continue
			}
			if behind += int64(max(0, h.SourceEnd-h.Done.Source)); h.Fault != nil {
				p.fault(partition.String(), string(h.Fault.Cause), h.Fault.Message)
			}
		}
	}
	if known {
		p.Behind = &behind
	}
	return errors.Join(topicsErr, err)
}

func (p *Progress) duties(l *ledger.Ledger) error {
	topics, topicsErr := ledger.TopicsDuty.Get(l, "")
	if topics != nil {
		p.fault("", "topics", topics.Problem)
		for _, name := range topics.Clashing {
			p.fault(name, "clash", "it is left out, because another topic is renamed to its name; rename it too, or exclude it")
		}
	}
	acls, aclsErr := ledger.ACLsDuty.Get(l, "")
	if acls != nil {
		p.fault("", "acls", acls.Problem)
	}
	groups, groupsErr := l.Groups()
	if groups != nil {
		p.Groups = groups.Groups
		p.fault("", "groups", groups.Problem)
		for _, e := range groups.Exceptions {
			p.fault(fmt.Sprintf("group %q", e.Group), string(e.Reason), e.Message)
		}
	}
	return errors.Join(topicsErr, aclsErr, groupsErr)
}
