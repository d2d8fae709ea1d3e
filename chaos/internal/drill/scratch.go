package drill

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/chaos/internal/workload"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	moving "github.com/holdfast/holdfast/internal/move"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/regions"
)

const (
	// scratchRandom is how many characters make each run's name its own, so that no run can delete another's topic.
	scratchRandom = 8
)

var scratchStem = regexp.MustCompile(`^[A-Za-z0-9._-]{1,200}$`)

// Scratch is the plan of a drill on a pair that someone runs: the topic and the group that it will make, move and delete.
type Scratch struct {
	// Name is the group's, and the topic's in the origin.
	Name            string
	Active, Standby workload.Cluster
	// Term is the pair's before the drill, and Webhooks counts those that will be told of its moves.
	Term, Webhooks int

	file     string
	topology *regions.Topology
}

// PlanScratch changes nothing. It refuses a pair in which the drill could not move its topic there and back.
func PlanScratch(ctx context.Context, file, stem string) (*Scratch, error) {
	if !scratchStem.MatchString(stem) {
		return nil, fmt.Errorf("%w: %.50q cannot begin a topic's name; give --scratch up to 200 letters, digits, dots, underscores and hyphens", regions.ErrInvalid, stem)
	}
	topology, err := regions.Load(file)
	if err != nil {
		return nil, err
	}
	origin, other, in, err := topology.Pair()
	if err != nil {
		return nil, err
	}
	s := &Scratch{Name: stem + "-" + strings.ToLower(rand.Text()[:scratchRandom]), Webhooks: len(topology.Webhooks), file: file, topology: topology}
	if err := inScope(s.Name, in); err != nil {
		return nil, err
	}
	pair, err := ledger.Connect(ctx, origin, other)
	if err != nil {
		return nil, err
	}
	defer pair.Close()
	sight := moving.Look(ctx, pair)
	if err := cmp.Or(errors.Join(sight.Source.Err(), sight.Target.Err()), sight.Founded()); err != nil {
		return nil, err
	}
	sight = sight.From(sight.Reign.All.Active)
	s.Term, s.Active, s.Standby = int(sight.Reign.Term()), s.in(sight.Source, sight.Reign), s.in(sight.Target, sight.Reign)
	for _, way := range []moving.Sight{sight, sight.Reversed()} {
		flow, err := way.Measure(ctx, in, func(string) bool { return false })
		switch {
		case err != nil:
			return nil, err
		case way.Target.Operation != nil:
			return nil, moving.BusyError(way.Target.Operation, way.Target.Name)
		case !flow.Alive(ledger.Notes):
			return nil, fmt.Errorf("no worker copies from %s to %s, and the drill needs both directions; start one of %[2]s's `mirrors:` with `holdfast mirror --name NAME`",
				way.Source.Name, way.Target.Name)
		}
	}
	if err := errors.Join(mayRehearse(ctx, sight.Source.Cluster, s.Active.Topic, s.Name), mayRehearse(ctx, sight.Target.Cluster, s.Standby.Topic, s.Name)); err != nil {
		return nil, fmt.Errorf("%w\nthe drill needs Create, Read, Write and Delete on its topic, and Read and Delete on its group; grant them on the prefix %s", err, stem)
	}
	return s, nil
}

// mayRehearse asks about a topic and a group that do not exist. A worker needs no right to delete, but without
// that the drill would leave them behind.
func mayRehearse(ctx context.Context, c *kafka.Cluster, topic, group string) error {
	answers, err := c.Admin.ValidateCreateTopics(ctx, 1, -1, nil, topic)
	if err = cmp.Or(err, answers.Error()); err != nil {
		return fmt.Errorf("%s would not create topic %s: %w", c.Name, topic, err)
	}
	req := kmsg.NewPtrMetadataRequest()
	req.IncludeTopicAuthorizedOperations, req.Topics = true, []kmsg.MetadataRequestTopic{{Topic: &topic}}
	resp, err := req.RequestWith(ctx, c.Client)
	if err != nil {
		return fmt.Errorf("ask %s for our rights: %w", c.Name, err)
	}
	for _, t := range resp.Topics {
		for _, op := range []kmsg.ACLOperation{kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDelete} {
			// A negative value means that the cluster does not tell.
			if t.AuthorizedOperations >= 0 && t.AuthorizedOperations&(1<<op) == 0 {
				return fmt.Errorf("%s does not allow us %v on topic %s", c.Name, op, topic)
			}
		}
	}
	// No request tells the rights on a group that is not there, but for this one's refusal.
	if _, err := c.Admin.DeleteGroup(ctx, group); errors.Is(err, kerr.GroupAuthorizationFailed) {
		return fmt.Errorf("%s does not allow us DELETE on group %s", c.Name, group)
	}
	return nil
}

func inScope(name string, in scope.Scope) error {
	for _, c := range []struct {
		what  string
		taken bool
	}{{"topic", in.TakesTopic(name)}, {"group", in.TakesGroup(name)}} {
		if !c.taken {
			return fmt.Errorf("%w: the drill's %s would be named %s, which this pair does not mirror; choose with --scratch a beginning that the patterns for topics and groups under `mirroring:` both take, or add one to them",
				regions.ErrInvalid, c.what, name)
		}
	}
	return nil
}

func (s *Scratch) in(side *moving.Side, r ledger.Reign) workload.Cluster {
	if side.Self == r.Origin {
		return workload.Cluster{Endpoint: side.Endpoint, Topic: s.Name}
	}
	return workload.Cluster{Endpoint: side.Endpoint, Topic: r.Names.Away(s.Name)}
}
