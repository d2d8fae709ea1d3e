package salvage

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/valid"
	"github.com/holdfast/holdfast/metadata"
)

// The controllers' routes, by which a command that is no member's writes to etcd.
const (
	discardPath  = "/v1/salvage/discard"
	replayedPath = "/v1/salvage/replayed"
)

// rangesPerRequest is as many as a controller amends well within a request's time.
const rangesPerRequest = discardsPerWrite

type discardRequest struct {
	Ranges []stranded.Range `json:"ranges"`
	Reason string           `json:"reason,omitempty"`
}

// replayNote is what a replay tells etcd: that it begins, what it did with some ranges, or its total.
type replayNote struct {
	Topic     string      `json:"topic"`
	Partition *int32      `json:"partition,omitempty"`
	Term      stream.Term `json:"term,omitempty"`
	Reason    string      `json:"reason,omitempty"`
	// During is the term in which the records were written.
	During stream.Term           `json:"during"`
	Ranges []stranded.RangeTally `json:"ranges,omitempty"`
	Total  *stranded.Tally       `json:"total,omitempty"`
}

// Routes are for a controller. The records of a replay never pass through it.
func (g Group) Routes() serve.Routes {
	return serve.Routes{
		"POST " + discardPath: metadata.OnCall(g.Topology, func(ctx context.Context, who string, q discardRequest) (any, error) {
			v, err := g.begin(ctx, q.Reason, len(q.Ranges))
			if err != nil {
				return nil, err
			}
			for i, r := range q.Ranges {
				topic := v.TopicByID(r.TopicID)
				if topic == nil || r.TopicID != q.Ranges[0].TopicID {
					return nil, fmt.Errorf("the ranges must be of one topic that exists, and that of %.255q is not; see holdfast salvage list", r.Topic)
				}
				q.Ranges[i].Topic = topic.Name
			}
			discarded, err := g.Discard(ctx, q.Ranges, stranded.Operator{Who: who, Why: q.Reason})
			return append([]stranded.Range{}, discarded...), err
		}),
		"POST " + replayedPath: metadata.OnCall(g.Topology, func(ctx context.Context, who string, n replayNote) (any, error) {
			if n.Topic == "" {
				return nil, serve.Refuse(http.StatusBadRequest, "name the topic")
			}
			if _, err := g.begin(ctx, n.Reason, len(n.Ranges)); err != nil {
				return nil, err
			}
			return struct{}{}, g.note(ctx, who, n)
		}),
	}
}

// begin checks a request, and returns a view that has all that the caller's had.
func (g Group) begin(ctx context.Context, reason string, ranges int) (*metadata.View, error) {
	if ranges > rangesPerRequest {
		return nil, serve.Refuse(http.StatusBadRequest, "send at most %d ranges at once, not %d", rangesPerRequest, ranges)
	}
	if err := valid.Reason(reason); err != nil {
		return nil, err
	}
	return g.Store.CaughtUp(ctx)
}

// note writes to etcd, or has a controller do so in the name of this process's certificate.
func (g Group) note(ctx context.Context, who string, n replayNote) error {
	if g.Store.Relayed() {
		return g.Store.Request(ctx, replayedPath, n, new(struct{}))
	}
	sel, by := stranded.Selection{Topic: n.Topic, Partition: n.Partition, Term: n.Term}, stranded.Operator{Who: who, Why: n.Reason}
	ranges := selectRanges(sel, g.Store.View())
	switch t := n.Total; {
	case len(ranges) == 0:
		return fmt.Errorf("no stranded records of %s are known; see holdfast salvage list", sel)
	case t != nil:
		return g.record(ctx, by.Entry(stranded.ActionReplay, decide.Done, fmt.Sprintf("put back %d, held back %d, back already %d: %s", t.Write, t.HeldBack, t.Back, sel)))
	case len(n.Ranges) == 0:
		return g.record(ctx, by.Entry(stranded.ActionReplay, stranded.Begun, sel.String()))
	}
	for _, t := range n.Ranges {
		i := slices.IndexFunc(ranges, func(s decide.Stranded) bool { return s.Index == t.Partition && s.Epoch == t.Epoch && s.From == t.From })
		if i < 0 || min(t.Write, t.Back, t.HeldBack) < 0 {
			return fmt.Errorf("partition %d has no stranded range from offset %d that those counts could be of", t.Partition, t.From)
		}
		err := g.amend(ctx, n.During, ranges[i], func(s *decide.Stranded) bool {
			if s.Replayed == nil || s.Replayed.Records != t.Write+t.Back || s.Replayed.HeldBack != t.HeldBack {
				s.Replayed = &decide.Replayed{At: time.Now().UTC(), Records: t.Write + t.Back, HeldBack: t.HeldBack}
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}
