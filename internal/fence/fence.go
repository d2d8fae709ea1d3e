// Package fence stops the producers of topics: with ACLs where there are any, and with a topic setting in a
// Holdfast cluster without security.
// What it adds to a cluster is first recorded in that cluster's ledger, so anyone can lift it after a crash.
package fence

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/ledger"
)

// ErrNoAuthorizer means that a cluster cannot be fenced, so its producers must be stopped by hand.
var ErrNoAuthorizer = acl.ErrNoAuthorizer

// Fence is what stops the producers of some topics. It stops no super user, and an open transaction can still commit.
type Fence struct {
	// Topics has the names in the fenced cluster.
	Topics []string `json:"topics"`
	// Warnings say what else the fence may do.
	Warnings []string `json:"warnings,omitempty"`
}

// Plan only reads. It fails with ErrNoAuthorizer, or if we lack the right to apply the fence. The
// ledger's topic need not exist yet.
func Plan(ctx context.Context, l *ledger.Ledger, topics []string) (Fence, error) {
	s, err := look(ctx, l, topics)
	if err != nil {
		return Fence{}, err
	}
	f := Fence{Topics: slices.Sorted(slices.Values(topics))}
	if s.holdfast {
		return f, nil
	}
	if err := acl.MayChange(ctx, l.Cluster); err != nil {
		return Fence{}, err
	}
	bare := slices.DeleteFunc(slices.Clone(f.Topics), func(topic string) bool { return !s.bare(topic) })
	if len(bare) == 0 {
		return f, nil
	}
	policy, err := s.policy(ctx)
	if policy == hidden {
		f.Warnings = append(f.Warnings, fmt.Sprintf("%s does not tell a super user whether %s is true, so the fence may allow everyone %s, and nothing else, "+
			"on the topics that have no ACL (%d, such as %s); to choose who keeps which rights, give them ACLs first", l.Name, allowEveryone, s.guess(), len(bare), bare[0]))
	}
	return f, err
}

// Apply records the fence in the ledger, which must exist, and returns once every broker enforces it. It is safe to repeat.
func Apply(ctx context.Context, l *ledger.Ledger, who string, f Fence) error {
	s, err := look(ctx, l, f.Topics)
	if err != nil {
		return err
	}
	want, err := s.shut(ctx, f.Topics)
	if err != nil {
		return err
	}
	return s.change(ctx, who, want, nil)
}

// Stands reports whether the full fence still stops the producers of each topic. It only reads.
func Stands(ctx context.Context, l *ledger.Ledger, topics []string) (bool, error) {
	s, err := look(ctx, l, topics)
	if err != nil {
		return false, err
	}
	return !slices.ContainsFunc(topics, func(topic string) bool {
		if s.holdfast {
			set, exists := s.set[topic]
			return exists && !set
		}
		return !s.Fence.Has(denial(topic)) && !s.Others.Has(denial(topic))
	}), nil
}

// Lift removes all that the ledger records for the topics that which takes, whoever added it, and returns once
// every broker lets producers in. It is safe to repeat, and does nothing where nothing is recorded.
func Lift(ctx context.Context, l *ledger.Ledger, who string, which func(topic string) bool) error {
	recorded, err := read(ctx, l)
	if err != nil {
		return err
	}
	surplus := map[string]guard{}
	for topic, g := range recorded {
		if which(topic) {
			surplus[topic] = *g
		}
	}
	return remove(ctx, l, who, surplus)
}

// Topics lists those that the ledger records a fence for, as of its last Sync.
func Topics(l *ledger.Ledger) ([]string, error) {
	recorded, err := guards.All(l)
	return slices.Sorted(maps.Keys(recorded)), err
}

// read syncs the record of the fence. A cluster without a ledger has none.
func read(ctx context.Context, l *ledger.Ledger) (map[string]*guard, error) {
	if err := l.Sync(ctx, ledger.Control); errors.Is(err, ledger.ErrNoLedger) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return guards.All(l)
}
