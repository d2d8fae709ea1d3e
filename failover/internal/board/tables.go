package board

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/holdfast/holdfast/failover/internal/page"
	"github.com/holdfast/holdfast/failover/internal/status"
	"github.com/holdfast/holdfast/failover/internal/tally"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

func (b *Board) listTopics(ctx context.Context) (l page.Listing[page.Topic]) {
	s, err := b.latest.Status.Await(ctx)
	v, known := b.store.View(), err == nil && s.Active != ""
	if l.At = time.Now(); !known {
		l.Problems = []string{"etcd cannot be read, so these are the topics that were last seen"}
	}
	for _, t := range v.Topics() {
		row := page.Topic{Name: t.Name, Protection: string(t.Protection), Partitions: t.Partitions(), State: say(page.Plain, "unknown")}
		if known {
			row.State = topicRemark(v, t, v.Standbys())
		}
		l.Rows = append(l.Rows, row)
	}
	sortTopics(l.Rows)
	return l
}

func topicRemark(v *metadata.View, t *decide.Topic, standbys []string) page.Remark {
	var r status.RegionStatus
	for i := range int32(t.Partitions()) {
		c := v.Copy(v.Active(), t, i)
		r.Leaderless += tally.One(!v.Led(c, v.Live))
		r.UnderReplicated += tally.One(len(v.Intact(c, v.Live)) < c.Factor())
		r.OutOfSync += tally.One(t.Protection != decide.None &&
			slices.ContainsFunc(standbys, func(region string) bool { return v.OutOfSync(region, c.ID) }))
	}
	return append(troubles(r), say(page.Good, "healthy"))[0]
}

// sortTopics puts those in trouble first, and the internal ones after the applications'.
func sortTopics(rows []page.Topic) {
	rank := func(t page.Topic) int {
		return 2*slices.Index([]page.Tone{page.Bad, page.Warning, page.Plain, page.Good}, t.State.Tone) + tally.One(stream.IsInternal(t.Name))
	}
	slices.SortFunc(rows, func(a, b page.Topic) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Name, b.Name)) })
}

func (b *Board) listGroups(ctx context.Context) page.Listing[page.Group] {
	lag, err := b.latest.Lag.Await(ctx)
	if err != nil {
		return page.Listing[page.Group]{Problems: []string{err.Error()}}
	}
	l := page.Listing[page.Group]{At: lag.At, Problems: lag.Problems}
	for _, g := range lag.Groups {
		partitions := make([]page.Partition, len(g.Partitions))
		for i, p := range g.Partitions {
			partitions[i] = page.Partition{Topic: p.Topic, Index: p.Partition, Committed: p.Committed, End: p.End, Lag: p.Records}
		}
		state := g.State
		if g.Region != "" {
			state += " in " + g.Region
		}
		l.Rows = append(l.Rows, page.NewGroup(g.Group, state, g.Records, partitions))
	}
	slices.SortStableFunc(l.Rows, func(a, b page.Group) int { return page.ByLag(a.Lag, b.Lag) })
	return l
}
