package fence

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/ledger"
)

// promoted reports the topics that are active in a ledger's cluster, as of its last Sync.
func promoted(l *ledger.Ledger) func(topic string) bool {
	return func(topic string) bool {
		reign, err := l.Reign()
		return err != nil || reign.Seat(l.Self, topic).Active == l.Self
	}
}

// Shut is Apply for a standby. It leaves no fence on a topic that is promoted meanwhile.
func Shut(ctx context.Context, l *ledger.Ledger, who string, topics []string) error {
	s, err := look(ctx, l, topics)
	if err != nil {
		return err
	}
	want, err := s.shut(ctx, topics)
	if err != nil {
		return err
	}
	return s.change(ctx, who, want, promoted(l))
}

// Admit opens the fence of a standby's topics just enough for us to write, and follows later changes of who may.
// It leaves a topic shut, and out of its result, if no ACL would let us write to it even without a fence.
func Admit(ctx context.Context, l *ledger.Ledger, who string, topics []string) (map[string]ledger.Reach, error) {
	s, err := look(ctx, l, topics)
	if err != nil {
		return nil, err
	}
	reaches, want := map[string]ledger.Reach{}, map[string]guard{}
	shut := topics
	if !s.holdfast {
		shut = slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return !s.Fence.Has(denial(topic)) && !s.Others.Has(denial(topic)) })
		// Only a super user may write through a denial. Whether we are one is unknown for a topic that has none.
		writable, err := acl.Writable(ctx, l.Cluster, shut)
		if err != nil {
			return nil, err
		}
		shut = nil
		for _, topic := range topics {
			// A setting is the fence of a Holdfast cluster from before it had security.
			if writable[topic] || s.record(topic).Setting || slices.Contains(s.record(topic).minus(guard{ACLs: s.Fence[acl.Topic(topic)]}).ACLs, denial(topic)) {
				shut = append(shut, topic)
			} else if g, reach := s.narrow(topic); reach != "" {
				want[topic], reaches[topic] = g, reach
			}
		}
	}
	full, err := s.shut(ctx, shut)
	if err != nil {
		return nil, err
	}
	for topic, g := range full {
		want[topic], reaches[topic] = g, ledger.FencedFully
	}
	return reaches, s.change(ctx, who, want, promoted(l))
}

// narrow is the guard that stops as many as it can of the others who may write.
func (s *survey) narrow(topic string) (g guard, reach ledger.Reach) {
	p := acl.Topic(topic)
	switch {
	case s.Principal == "":
		return g, ledger.Unfenced
	case s.bare(topic) && !slices.ContainsFunc(allButWrite(topic), func(b acl.Binding) bool { return !s.Fence.Has(b) }):
		return guard{ACLs: append(allButWrite(topic), acl.Allow(s.Principal, kmsg.ACLOperationWrite, p))}, ledger.FencedByName
	case !s.Others.Grants(s.Principal, kmsg.ACLOperationWrite, p):
		return g, ""
	}
	reach = ledger.FencedByName
	for _, b := range s.Others.Covering(p) {
		switch deny := acl.Deny(b.Principal, kmsg.ACLOperationWrite, p); {
		case b.Deny || !b.Concerns(kmsg.ACLOperationWrite) || b.Principal == s.Principal:
		case b.Principal == acl.Everyone:
			reach = ledger.Unfenced
		case !s.Others.Has(deny):
			g = g.plus(guard{ACLs: []acl.Binding{deny}})
		}
	}
	return g, reach
}
