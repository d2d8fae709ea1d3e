package fence

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/settings"
)

const allowEveryone = "allow.everyone.if.no.acl.found"

// Split is a cluster's ACLs.
type Split struct {
	// Fence has those that this package added, and Others the rest.
	Fence, Others acl.Set
}

// ACLs lists a cluster's, of every kind. Where we may not read the ledger, it knows a full fence by its shape.
func ACLs(ctx context.Context, l *ledger.Ledger) (Split, error) {
	split, _, err := list(ctx, l)
	if !errors.Is(err, kerr.TopicAuthorizationFailed) {
		return split, err
	}
	all, err := acl.List(ctx, l.Cluster, kmsg.ACLResourceTypeAny)
	split = Split{acl.Set{}, all}
	for p := range all {
		if p.Kind == kmsg.ACLResourceTypeTopic && p.Single() && all.Has(denial(p.Name)) {
			split.claim(append(allButWrite(p.Name), denial(p.Name), acl.Allow(acl.Everyone, kmsg.ACLOperationDescribe, p)))
		}
	}
	return split, err
}

// list reads the record on both sides of the listing, since a fence may be applied or lifted meanwhile.
func list(ctx context.Context, l *ledger.Ledger) (Split, map[string]*guard, error) {
	before, err := read(ctx, l)
	if err != nil {
		return Split{}, nil, err
	}
	all, err := acl.List(ctx, l.Cluster, kmsg.ACLResourceTypeAny)
	if err != nil {
		return Split{}, before, err
	}
	after, err := read(ctx, l)
	split := Split{acl.Set{}, all}
	for _, recorded := range []map[string]*guard{before, after} {
		for _, g := range recorded {
			split.claim(g.ACLs)
		}
	}
	return split, after, err
}

func (s Split) claim(bindings []acl.Binding) {
	for _, b := range bindings {
		if s.Others.Has(b) {
			s.Others.Remove(b)
			s.Fence.Add(b)
		}
	}
}

// survey is a cluster as it was before a change of its fence.
type survey struct {
	*ledger.Ledger
	Split
	recorded map[string]*guard
	// holdfast is set for a Holdfast cluster without ACLs. One that has them is fenced as Kafka is, since the
	// setting would also stop workers that come by SASL.
	holdfast bool
	// set has, for each topic that a Holdfast cluster has, whether its setting fences it.
	set map[string]bool
}

func look(ctx context.Context, l *ledger.Ledger, topics []string) (*survey, error) {
	s := &survey{Ledger: l, set: map[string]bool{}}
	var err error
	if s.Split, s.recorded, err = list(ctx, l); !errors.Is(err, ErrNoAuthorizer) {
		return s, err
	}
	// Only a topic's settings tell Holdfast from Kafka, so some topic must be asked about.
	asked := topics
	if len(asked) == 0 {
		asked = []string{l.Topic()}
	}
	for topic, d := range settings.Describe(ctx, l.Client, asked, settings.Fenced) {
		switch {
		case errors.Is(d.Err, kerr.UnknownTopicOrPartition):
		case d.Err != nil:
			return nil, fmt.Errorf("read the settings of %s in %s: %w", topic, l.Name, d.Err)
		case !d.Set.OfHoldfast():
			return nil, err
		default:
			s.set[topic] = d.Set[settings.Fenced].Text == "true"
		}
	}
	s.holdfast = true
	return s, nil
}

func (s *survey) bare(topic string) bool { return len(s.Others.Covering(acl.Topic(topic))) == 0 }

// policy is who may use a topic that has no ACL. The first ACL of a fence would shut them out.
type policy int

const (
	superUsers policy = iota + 1
	everyone
	// hidden is either of those.
	hidden
)

// policy only reads. Kafka shows whether the setting is there, but as a rule not its value.
func (s *survey) policy(ctx context.Context) (policy, error) {
	all := acl.Set{}
	for _, set := range []acl.Set{s.Fence, s.Others} {
		for p, bindings := range set {
			all[p] = append(all[p], bindings...)
		}
	}
	if may, err := acl.MayUseBare(ctx, s.Cluster, all); !may {
		return superUsers, err
	}
	brokers, err := s.Admin.BrokerMetadata(ctx)
	if err != nil || len(brokers.Brokers) == 0 {
		return 0, fmt.Errorf("list the brokers of %s: %w", s.Name, errors.Join(err, kerr.BrokerNotAvailable))
	}
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: strconv.Itoa(int(brokers.Brokers[0].NodeID)), ConfigNames: []string{allowEveryone},
	}}
	resp, err := req.RequestWith(ctx, s.Client)
	if err != nil {
		return 0, fmt.Errorf("read the settings of a broker of %s: %w", s.Name, err)
	}
	for _, r := range resp.Resources {
		switch err := kerr.ErrorForCode(r.ErrorCode); {
		case errors.Is(err, kerr.ClusterAuthorizationFailed):
			// So we are no super user, and yet may use what has no ACL.
			return everyone, nil
		case err != nil:
			return 0, fmt.Errorf("read the settings of a broker of %s: %w", s.Name, err)
		case len(r.Configs) == 0:
		case r.Configs[0].Value == nil:
			return hidden, nil
		case strings.EqualFold(*r.Configs[0].Value, "true"):
			return everyone, nil
		}
	}
	return superUsers, nil
}

// guess is what everyone is allowed on a bare topic while the policy is hidden. As a rule that shows nobody a
// record. But a cluster that grants no topic to anyone must allow everyone, or serve none but super users.
func (s *survey) guess() kmsg.ACLOperation {
	for b := range s.Others.All {
		if b.Kind == kmsg.ACLResourceTypeTopic && !b.Deny && !strings.HasPrefix(b.Name, scope.OwnPrefix) {
			return kmsg.ACLOperationDescribe
		}
	}
	return kmsg.ACLOperationRead
}

func denial(topic string) acl.Binding {
	return acl.Deny(acl.Everyone, kmsg.ACLOperationWrite, acl.Topic(topic))
}

// allButWrite gives back what everyone could do with a bare topic. These operations imply the rest.
func allButWrite(topic string) (bindings []acl.Binding) {
	for _, op := range []kmsg.ACLOperation{
		kmsg.ACLOperationRead, kmsg.ACLOperationAlterConfigs, kmsg.ACLOperationAlter, kmsg.ACLOperationCreate, kmsg.ACLOperationDelete,
	} {
		bindings = append(bindings, acl.Allow(acl.Everyone, op, acl.Topic(topic)))
	}
	return bindings
}

// shut is the full fence of each topic, less what the cluster has of its own.
func (s *survey) shut(ctx context.Context, topics []string) (map[string]guard, error) {
	want := make(map[string]guard, len(topics))
	if s.holdfast {
		for _, topic := range topics {
			if set, exists := s.set[topic]; exists {
				want[topic] = guard{Setting: !set || s.record(topic).Setting}
			}
		}
		return want, nil
	}
	var known policy
	guess := s.guess()
	for _, topic := range topics {
		var g guard
		switch had := s.record(topic); {
		case !s.bare(topic):
		case slices.Contains(had.ACLs, denial(topic)):
			// The policy was worked out when this was recorded.
			g = had
		default:
			if known == 0 {
				var err error
				if known, err = s.probePolicy(ctx); err != nil {
					return nil, err
				}
			}
			switch known {
			case everyone:
				g.ACLs = allButWrite(topic)
			case hidden:
				g.ACLs = []acl.Binding{acl.Allow(acl.Everyone, guess, acl.Topic(topic))}
			}
		}
		if !s.Others.Has(denial(topic)) {
			g = g.plus(guard{ACLs: []acl.Binding{denial(topic)}})
		}
		want[topic] = g
	}
	return want, nil
}

// probePolicy leaves the policy hidden only from a super user.
func (s *survey) probePolicy(ctx context.Context) (policy, error) {
	known, err := s.policy(ctx)
	if known != hidden {
		return known, err
	}
	if super, err := acl.Super(ctx, s.Cluster); super || err != nil {
		return hidden, err
	}
	return everyone, nil
}
