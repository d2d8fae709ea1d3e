package api

// DescribeClientQuotas, v0 and v1.
//
// Every broker serves it, from its view. A filter on ip matches nothing, since no such quota can be set.

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/decide"
)

// The types of entity.
const userEntity, clientEntity, ipEntity = "user", "client-id", "ip"

// rateKeys has Kafka's name for the rate of each flow.
var rateKeys = []string{decide.Produced: "producer_byte_rate", decide.Fetched: "consumer_byte_rate"}

func (s *Server) handleDescribeClientQuotas(_ context.Context, c *call, req *kmsg.DescribeClientQuotasRequest) reply {
	err := checkQuotaFilter(req.Components)
	if !c.may(kmsg.ACLOperationDescribeConfigs, theCluster) {
		err = refuse(kerr.ClusterAuthorizationFailed, "describing quotas needs DescribeConfigs on the cluster")
	}
	if err != nil {
		return ready(&kmsg.DescribeClientQuotasResponse{ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)})
	}
	return func() kmsg.Response {
		resp := &kmsg.DescribeClientQuotasResponse{Entries: []kmsg.DescribeClientQuotasResponseEntry{}}
		for _, q := range s.cfg.Metadata.View().Quotas() {
			if entry := describeQuota(q); passesQuotaFilter(req, entry.Entity) {
				resp.Entries = append(resp.Entries, entry)
			}
		}
		return resp
	}
}

func checkQuotaFilter(components []kmsg.DescribeClientQuotasRequestComponent) error {
	named := map[string]bool{}
	for _, c := range components {
		switch {
		case c.EntityType == "" || named[c.EntityType]:
			return refuse(kerr.InvalidRequest, "each part of a filter needs an entity type of its own")
		case c.EntityType != userEntity && c.EntityType != clientEntity && c.EntityType != ipEntity:
			return refuse(kerr.UnsupportedVersion, "there is no entity type %.64q; use user or client-id", c.EntityType)
		case c.EntityType == ipEntity && len(components) > 1:
			return refuse(kerr.InvalidRequest, "a filter on ip can have no other part")
		case c.MatchType < kmsg.QuotasMatchTypeExact || c.MatchType > kmsg.QuotasMatchTypeAny:
			return refuse(kerr.InvalidRequest, "there is no match type %d", c.MatchType)
		case (c.MatchType == kmsg.QuotasMatchTypeExact) != (c.Match != nil):
			return refuse(kerr.InvalidRequest, "an exact match needs a name, and no other may have one")
		}
		named[c.EntityType] = true
	}
	return nil
}

type entityPart = kmsg.DescribeClientQuotasResponseEntryEntity

func passesQuotaFilter(req *kmsg.DescribeClientQuotasRequest, entity []entityPart) bool {
	for _, c := range req.Components {
		if !slices.ContainsFunc(entity, func(p entityPart) bool {
			switch {
			case p.Type != c.EntityType:
				return false
			case c.MatchType == kmsg.QuotasMatchTypeExact:
				return p.Name != nil && *p.Name == *c.Match
			}
			return p.Name == nil || c.MatchType == kmsg.QuotasMatchTypeAny
		}) {
			return false
		}
	}
	return !req.Strict || len(entity) == len(req.Components)
}

func describeQuota(q decide.Quota) (entry kmsg.DescribeClientQuotasResponseEntry) {
	part := func(kind string, n decide.QuotaName) {
		if name, named := n.Name(); named {
			entry.Entity = append(entry.Entity, entityPart{Type: kind, Name: &name})
		} else if n == decide.DefaultName {
			entry.Entity = append(entry.Entity, entityPart{Type: kind})
		}
	}
	part(userEntity, q.User)
	part(clientEntity, q.Client)
	for flow, rate := range q.Rates {
		if rate != 0 {
			entry.Values = append(entry.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: rateKeys[flow], Value: float64(rate)})
		}
	}
	return entry
}
