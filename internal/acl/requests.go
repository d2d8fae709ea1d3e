package acl

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/kafka"
)

// perRequest is far below the 10,000 changes that Kafka makes at once.
const perRequest = 500

// ErrNoAuthorizer means that a cluster has no ACLs, and can have none.
var ErrNoAuthorizer = errors.New("it has no authorizer")

// List has the ACLs of one kind of resource, or of any.
func List(ctx context.Context, c *kafka.Cluster, kind kmsg.ACLResourceType) (Set, error) {
	versions, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, c.Client)
	if err == nil {
		err = kerr.ErrorForCode(versions.ErrorCode)
	}
	if err == nil && !slices.ContainsFunc(versions.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool { return k.ApiKey == kmsg.DescribeACLs.Int16() }) {
		err = ErrNoAuthorizer
	}
	var set Set
	if err == nil {
		set, err = list(ctx, c.Client, kind)
	}
	switch {
	case errors.Is(err, ErrNoAuthorizer), errors.Is(err, kerr.SecurityDisabled):
		return nil, fmt.Errorf("%s: %w", c.Name, ErrNoAuthorizer)
	case errors.Is(err, kerr.ClusterAuthorizationFailed):
		return nil, fmt.Errorf("%s does not list its ACLs; allow Describe on the cluster: %w", c.Name, kerr.ClusterAuthorizationFailed)
	case err != nil:
		return nil, fmt.Errorf("list the ACLs of %s: %w", c.Name, err)
	}
	return set, nil
}

func list(ctx context.Context, broker kmsg.Requestor, kind kmsg.ACLResourceType) (Set, error) {
	req := kmsg.NewPtrDescribeACLsRequest()
	req.ResourceType, req.ResourcePatternType = kind, kmsg.ACLResourcePatternTypeAny
	req.Operation, req.PermissionType = kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
	resp, err := req.RequestWith(ctx, broker)
	if err != nil {
		return nil, err
	}
	set := Set{}
	for _, r := range resp.Resources {
		p := Pattern{r.ResourceType, r.ResourceName, r.ResourcePatternType == kmsg.ACLResourcePatternTypePrefixed}
		for _, a := range r.ACLs {
			set[p] = append(set[p], Binding{p, a.Principal, a.Host, a.Operation, a.PermissionType == kmsg.ACLPermissionTypeDeny})
		}
	}
	return set, kafka.Refusal(resp.ErrorCode, resp.ErrorMessage)
}

// PatternType is Prefixed, as the protocol has it.
func (p Pattern) PatternType() kmsg.ACLResourcePatternType {
	if p.Prefixed {
		return kmsg.ACLResourcePatternTypePrefixed
	}
	return kmsg.ACLResourcePatternTypeLiteral
}

// Permission is Deny, as the protocol has it.
func (b Binding) Permission() kmsg.ACLPermissionType {
	if b.Deny {
		return kmsg.ACLPermissionTypeDeny
	}
	return kmsg.ACLPermissionTypeAllow
}

// Failures says why ACLs were not created or deleted.
type Failures map[Binding]error

// Err is one of them, or nil.
func (f Failures) Err() error {
	for b, err := range f {
		return fmt.Errorf("%s: %w", b, err)
	}
	return nil
}

// Create adds the ACLs in order. Brokers enforce them a moment later.
func Create(ctx context.Context, c *kafka.Cluster, bindings ...Binding) Failures {
	return change(c, bindings, func(some []Binding) (errs []error, _ error) {
		req := kmsg.NewPtrCreateACLsRequest()
		for _, b := range some {
			req.Creations = append(req.Creations, kmsg.CreateACLsRequestCreation{
				ResourceType: b.Kind, ResourceName: b.Name, ResourcePatternType: b.PatternType(),
				Principal: b.Principal, Host: b.Host, Operation: b.Operation, PermissionType: b.Permission(),
			})
		}
		resp, err := req.RequestWith(ctx, c.Client)
		if err != nil {
			return nil, err
		}
		for _, r := range resp.Results {
			errs = append(errs, kafka.Refusal(r.ErrorCode, r.ErrorMessage))
		}
		return errs, nil
	})
}

// Delete removes exactly these ACLs, in order, if they are there.
func Delete(ctx context.Context, c *kafka.Cluster, bindings ...Binding) Failures {
	return change(c, bindings, func(some []Binding) (errs []error, _ error) {
		req := kmsg.NewPtrDeleteACLsRequest()
		for _, b := range some {
			req.Filters = append(req.Filters, kmsg.DeleteACLsRequestFilter{
				ResourceType: b.Kind, ResourceName: &b.Name, ResourcePatternType: b.PatternType(),
				Principal: &b.Principal, Host: &b.Host, Operation: b.Operation, PermissionType: b.Permission(),
			})
		}
		resp, err := req.RequestWith(ctx, c.Client)
		if err != nil {
			return nil, err
		}
		for _, r := range resp.Results {
			err := kafka.Refusal(r.ErrorCode, r.ErrorMessage)
			for _, m := range r.MatchingACLs {
				err = errors.Join(err, kafka.Refusal(m.ErrorCode, m.ErrorMessage))
			}
			errs = append(errs, err)
		}
		return errs, nil
	})
}

// change sends no more after a request that got no answer.
func change(c *kafka.Cluster, bindings []Binding, send func([]Binding) ([]error, error)) Failures {
	failures := Failures{}
	var errs []error
	var unanswered error
	for some := range slices.Chunk(bindings, perRequest) {
		if unanswered == nil {
			if errs, unanswered = send(some); unanswered == nil && len(errs) != len(some) {
				unanswered = fmt.Errorf("%s answered for %d ACLs of %d: %w", c.Name, len(errs), len(some), kerr.RequestTimedOut)
			}
		}
		for i, b := range some {
			switch {
			case unanswered != nil:
				failures[b] = unanswered
			case errors.Is(errs[i], kerr.ClusterAuthorizationFailed):
				failures[b] = denied(c)
			case errs[i] != nil:
				failures[b] = errs[i]
			}
		}
	}
	return failures
}

func denied(c *kafka.Cluster) error {
	return fmt.Errorf("%s does not let its ACLs be changed; allow Alter on the cluster: %w", c.Name, kerr.ClusterAuthorizationFailed)
}

// Await waits until every broker has some ACLs, and lacks others.
func Await(ctx context.Context, c *kafka.Cluster, present, absent []Binding) error {
	if len(present)+len(absent) == 0 {
		return nil
	}
	return c.Everywhere(ctx, func(ctx context.Context, broker kmsg.Requestor) (bool, error) {
		set, err := list(ctx, broker, kmsg.ACLResourceTypeAny)
		return !slices.ContainsFunc(absent, set.Has) && !slices.ContainsFunc(present, func(b Binding) bool { return !set.Has(b) }), err
	})
}
