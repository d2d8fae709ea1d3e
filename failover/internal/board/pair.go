package board

import (
	"context"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/failover/internal/page"
	"github.com/holdfast/holdfast/failover/internal/pair"
	"github.com/holdfast/holdfast/failover/internal/tally"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/move"
	"github.com/holdfast/holdfast/regions"
)

// namesPerRemark keeps a list of topics, workers or warnings to one line.
const namesPerRemark = 3

func pairOverview(t *regions.Topology, s pair.Status) page.Overview {
	o := page.Overview{Group: s.Group, At: s.At, Headline: pairHeadline(s), Problems: s.Problems, Regions: pairMap(t, s)}
	active := say(page.Plain, "%s, term %d", s.Active, s.Term)
	if s.Active == "" {
		active = say(page.Warning, "unknown")
	} else if s.Stale {
		active = say(page.Warning, "possibly still %s", active.Text)
	}
	lost := say(page.Warning, "unknown")
	if e := s.WouldLose; e != nil && e.Records != nil {
		lost = say(page.Plain, "%s", records(*e.Records))
	} else if e != nil && e.AtLeast > 0 {
		lost = say(page.Warning, "at least %s", records(e.AtLeast))
	}
	policy := "off"
	if s.Failover.FromKafka == regions.Automatic && s.Failover.StrandAsync != regions.Never {
		policy = "on"
	}
	o.Facts = []page.Fact{{Label: "Active region", Remark: active}, readinessFact(s.Failover.Readiness), {Label: "A failover would lose", Remark: lost}, automaticFact(s.Pause, policy)}
	if len(s.Moved) > 0 {
		o.Facts = append(o.Facts, page.Fact{Label: "Moved alone", Remark: say(page.Plain, "%s, to %s", tally.HowMany(len(s.Moved), "topic"), s.Moved[0].Active)})
	}
	if len(s.Warnings) > 0 {
		o.Facts = append(o.Facts, page.Fact{Label: "Warnings", Remark: say(page.Warning, "%s", tally.Some(s.Warnings, namesPerRemark))})
	}
	for _, f := range s.Mirror {
		o.Links = append(o.Links, page.Link{From: f.From, To: f.To, State: flowRemark(f)})
	}
	if slices.ContainsFunc(s.Regions, func(r pair.Region) bool { return r.Name == s.Active && r.Kind == regions.Kafka }) {
		o.Unplotted = map[string]string{"p99": "not known of Apache Kafka"}
	}
	conclude(&o, s.Next, s.Pause, s.Operation, s.Salvage)
	return o
}

func pairHeadline(s pair.Status) page.Remark {
	switch {
	case s.Active == "":
		return say(page.Bad, "Unknown: %s", s.Failover.Reason)
	case s.Operation != nil:
		return movingHeadline(s.Operation)
	case !s.Serving:
		return say(page.Bad, "Not serving: %s has partitions that cannot take writes", s.Active)
	case !s.Protected:
		return say(page.Warning, "Not protected: %s is serving, but not all is being copied to %s", s.Active, s.Failover.Target)
	}
	return say(page.Good, "Protected: %s can take over, and would lose only what is not yet copied", s.Failover.Target)
}

func pairMap(t *regions.Topology, s pair.Status) []page.Region {
	var elected string
	if s.Holdfast != nil {
		elected = s.Holdfast.Controller
	}
	all := sites(t, s.Nodes, s.Etcd, elected)
	for _, r := range s.Regions {
		box := &all[slices.IndexFunc(all, func(box page.Region) bool { return box.Name == r.Name })]
		kind := "Holdfast"
		if r.Kind == regions.Kafka {
			kind = "Apache Kafka"
		}
		if box.Role, box.Notes = r.Role, []page.Remark{say(page.Good, "%s answers", kind)}; !r.Up {
			box.Notes[0] = say(page.Bad, "%s does not answer", kind)
		}
		for _, f := range s.Mirror {
			if f.To == r.Name && len(f.Workers) > 0 {
				box.Notes = append(box.Notes, say(page.Good, "copied by %s", tally.Some(f.Workers, namesPerRemark)))
			}
		}
	}
	return all
}

func flowRemark(f pair.Flow) page.Remark {
	switch {
	case f.Workers != nil && len(f.Workers) == 0:
		return say(page.Bad, "no worker")
	case f.Faulted > 0:
		return say(page.Bad, "%d of %d stopped", f.Faulted, f.Partitions)
	case f.Records == nil:
		return say(page.Warning, "not measured")
	case f.Waiting > 0 || len(f.Unheld) > 0:
		return say(page.Warning, "not all is copied")
	}
	return say(page.Good, "%s behind", records(*f.Records))
}

func (b *Board) pairEvents() (all []page.Event) {
	last := b.watch.Latest()
	if last == nil {
		return nil
	}
	for _, e := range last.History {
		event := page.Event{Entry: e.Entry}
		if e.Lost != nil {
			event.Cost = fmt.Sprintf("Stranded in %s: at least %s. Salvage finds the rest once it is back.", e.From, records(e.Lost.AtLeast))
		} else if e.Stranding != nil {
			event.Cost = nothingStranded
		}
		if len(e.Topics) > 0 {
			event.Cost = fmt.Sprintf("Only %s. %s", tally.Some(e.Topics, namesPerRemark), event.Cost)
		}
		all = append(all, event)
	}
	return all
}

// listPairTopics has the mirrored ones, by their names where they are active.
func (b *Board) listPairTopics(context.Context) (l page.Listing[page.Topic]) {
	survey := b.watch.Surveyed()
	if survey == nil || len(survey.Flows) == 0 {
		l.Problems = []string{"no ledger has been read, so the topics are unknown"}
		return l
	}
	l.At = survey.Status.At
	for _, f := range survey.Flows {
		topics := make(map[string][]move.Progress)
		for _, p := range f.Partitions {
			topics[p.Topic] = append(topics[p.Topic], p)
		}
		for name, partitions := range topics {
			l.Rows = append(l.Rows, page.Topic{Name: name, Protection: string(decide.Async), Partitions: len(partitions), State: progressRemark(partitions)})
		}
	}
	sortTopics(l.Rows)
	return l
}

func progressRemark(partitions []move.Progress) page.Remark {
	f := pair.Flow{Partitions: len(partitions), Records: new(int64(0))}
	for _, p := range partitions {
		f.Waiting += tally.One(p.Head == nil)
		f.Faulted += tally.One(p.Head != nil && p.Head.Fault != nil)
		if p.Unasked != nil {
			f.Records = nil
		} else if f.Records != nil {
			*f.Records += p.Behind()
		}
	}
	return flowRemark(f)
}
