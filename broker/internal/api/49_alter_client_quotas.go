package api

// AlterClientQuotas, v0 and v1.
//
// Every broker serves it. Each entity changes wholly or not at all. Only users and client ids have quotas,
// and only on bytes: anything else is refused, since it would not be enforced.

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/decide"
)

// quotaChangeWait stands in for the timeout that the request lacks.
const quotaChangeWait = 15 * time.Second

func (s *Server) handleAlterClientQuotas(ctx context.Context, c *call, req *kmsg.AlterClientQuotasRequest) reply {
	if c.tooManyNames(len(req.Entries)) {
		return nil
	}
	ctx, cancel := context.WithDeadline(ctx, c.arrived.Add(quotaChangeWait))
	defer cancel()
	allowed, named := c.may(kmsg.ACLOperationAlterConfigs, theCluster), map[decide.Entity]int{}
	for _, entry := range req.Entries {
		if e, err := entityOf(entry.Entity); err == nil {
			named[e]++
		}
	}
	resp := kmsg.NewPtrAlterClientQuotasResponse()
	for _, entry := range req.Entries {
		e, badEntity := entityOf(entry.Entity)
		rates, badRates := ratesOf(entry.Ops)
		err := cmp.Or(badEntity, badRates)
		switch {
		case !allowed:
			err = refuse(kerr.ClusterAuthorizationFailed, "altering quotas needs AlterConfigs on the cluster")
		case err != nil:
		case named[e] > 1:
			err = refuse(kerr.InvalidRequest, "the request names the entity more than once")
		default:
			err = changeError(s.cfg.Metadata.AlterQuota(ctx, e, req.ValidateOnly, rates), req.ValidateOnly)
			if !req.ValidateOnly {
				c.logChange("altering a quota", err, "quota", decide.QuotaKey(e))
			}
		}
		answer := kmsg.AlterClientQuotasResponseEntry{ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)}
		for _, p := range entry.Entity {
			answer.Entity = append(answer.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: p.Type, Name: p.Name})
		}
		resp.Entries = append(resp.Entries, answer)
	}
	return ready(resp)
}

func entityOf(parts []kmsg.AlterClientQuotasRequestEntryEntity) (e decide.Entity, _ error) {
	if len(parts) == 0 {
		return e, refuse(kerr.InvalidRequest, "the entity is empty; give a user, a client-id or both")
	}
	for _, p := range parts {
		half := &e.User
		if p.Type == clientEntity {
			half = &e.Client
		}
		switch {
		case p.Type != userEntity && p.Type != clientEntity:
			return e, refuse(kerr.InvalidRequest, "Holdfast has no quotas for the entity type %.64q; use user or client-id", p.Type)
		case *half != decide.Unnamed:
			return e, refuse(kerr.InvalidRequest, "the entity has more than one %s", p.Type)
		case p.Name == nil:
			*half = decide.DefaultName
		case *p.Name == "" || len(*p.Name) > decide.MaxQuotaNameBytes || !utf8.ValidString(*p.Name):
			return e, refuse(kerr.InvalidRequest, "a quota's %s is 1 to %d bytes of UTF-8, or null for the default", p.Type, decide.MaxQuotaNameBytes)
		default:
			*half = decide.Named(*p.Name)
		}
	}
	return e, nil
}

// ratesOf gives 0 for a rate that is removed.
func ratesOf(ops []kmsg.AlterClientQuotasRequestEntryOp) (map[decide.Flow]int64, error) {
	rates := map[decide.Flow]int64{}
	for _, op := range ops {
		i := slices.Index(rateKeys, op.Key)
		if i < 0 {
			return nil, refuse(kerr.InvalidRequest, "Holdfast has no quota %.64q; use producer_byte_rate or consumer_byte_rate", op.Key)
		}
		flow := decide.Flow(i)
		switch _, repeated := rates[flow]; {
		case repeated:
			return nil, refuse(kerr.InvalidRequest, "%s is given more than once", op.Key)
		case op.Remove:
			rates[flow] = 0
		case op.Value < 1 || op.Value > math.MaxInt64 || op.Value != math.Trunc(op.Value):
			return nil, refuse(kerr.InvalidRequest, "%s is %v; give a whole number of bytes a second, from 1 up, or remove it", op.Key, op.Value)
		case op.Value == math.MaxInt64:
			rates[flow] = math.MaxInt64 // Java's way to say "no limit", which is one too high as a float.
		default:
			rates[flow] = int64(op.Value)
		}
	}
	return rates, nil
}
