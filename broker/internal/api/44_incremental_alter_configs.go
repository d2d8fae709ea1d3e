package api

// IncrementalAlterConfigs, v0 to v1.
//
// Every broker serves it, for topics and for any broker's throttles. A topic's changes are made together or not at all. The
// answer comes once etcd has them, and other brokers see them a moment later.

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/metadata"
)

func (s *Server) handleIncrementalAlterConfigs(ctx context.Context, c *call, req *kmsg.IncrementalAlterConfigsRequest) reply {
	if c.tooManyNames(len(req.Resources)) {
		return nil
	}
	all := make([]alteration, len(req.Resources))
	for i, r := range req.Resources {
		all[i] = alteration{resource: resource{r.ResourceType, r.ResourceName}, edits: r.Configs}
	}
	resp := kmsg.NewPtrIncrementalAlterConfigsResponse()
	for i, err := range s.alterAll(ctx, c, all, req.ValidateOnly) {
		resp.Resources = append(resp.Resources, kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: all[i].kind, ResourceName: all[i].name, ErrorCode: errorCode(err), ErrorMessage: errorMessage(err),
		})
	}
	return ready(resp)
}

type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

type configEdit = kmsg.IncrementalAlterConfigsRequestResourceConfig

// alteration is what a request asks of one resource.
type alteration struct {
	resource
	// replace deletes every setting before the edits.
	replace bool
	edits   []configEdit
}

func (s *Server) alterAll(ctx context.Context, c *call, all []alteration, validateOnly bool) []error {
	named := make(map[resource]int)
	for _, a := range all {
		named[a.resource]++
	}
	ctx, cancel := c.changeContext(ctx, 0) // The request has no timeout of its own.
	defer cancel()
	errs := make([]error, len(all))
	for i, a := range all {
		switch errs[i] = cmp.Or(c.needOnConfigs(kmsg.ACLOperationAlterConfigs, a.resource), a.check(named[a.resource] > 1)); {
		case errs[i] != nil:
		case a.kind == kmsg.ConfigResourceTypeBroker:
			errs[i] = changeError(s.alterBroker(ctx, a, validateOnly), validateOnly)
		default:
			edit := func(t *decide.Topic, configs map[string]string) error {
				return cmp.Or(a.apply(t, configs), s.checkTiering(t.Configs, configs))
			}
			errs[i] = changeError(s.cfg.Metadata.AlterTopic(ctx, a.name, validateOnly, edit), validateOnly)
		}
	}
	return errs
}

// changeError gives a code to the outcome of a change to an existing topic.
func changeError(err error, validateOnly bool) error {
	switch _, coded := errors.AsType[*kerr.Error](err); {
	case err == nil || coded:
		return err
	case errors.Is(err, metadata.ErrNoTopic):
		return kerr.UnknownTopicOrPartition
	case validateOnly:
		return refuse(kerr.RequestTimedOut, "etcd did not answer (%v)", err)
	default:
		return refuse(kerr.RequestTimedOut, "etcd did not confirm the change, which may or may not have been made (%v)", err)
	}
}

// check is for the request's form.
func (a alteration) check(repeated bool) error {
	switch {
	case a.kind != kmsg.ConfigResourceTypeTopic && a.kind != kmsg.ConfigResourceTypeBroker:
		return refuse(kerr.InvalidRequest, "only topics and brokers can be altered")
	case repeated:
		return refuse(kerr.InvalidRequest, "the request names the resource more than once")
	}
	seen := make(map[string]bool)
	for _, e := range a.edits {
		switch {
		case seen[e.Name]:
			return refuse(kerr.InvalidRequest, "the request changes %.100q more than once", e.Name)
		case e.Op < kmsg.IncrementalAlterConfigOpSet || e.Op > kmsg.IncrementalAlterConfigOpSubtract:
			return refuse(kerr.InvalidRequest, "%d is not an operation; use SET, DELETE, APPEND or SUBTRACT", e.Op)
		case e.Value == nil && e.Op != kmsg.IncrementalAlterConfigOpDelete:
			return refuse(kerr.InvalidRequest, "%.100q has no value; give one or leave it out", e.Name)
		}
		seen[e.Name] = true
	}
	return nil
}

// apply edits configs, which is a copy of the topic's.
func (a alteration) apply(t *decide.Topic, configs map[string]string) error {
	if a.replace {
		for _, c := range topicConfigs {
			delete(configs, c.name) // Those that clients cannot see stay.
		}
	}
	for _, e := range a.edits {
		c, err := findConfig(e.Name)
		if err != nil {
			return err
		}
		switch e.Op {
		case kmsg.IncrementalAlterConfigOpDelete:
			delete(configs, e.Name)
		case kmsg.IncrementalAlterConfigOpSet:
			configs[e.Name], err = parseConfig(e.Name, e.Value)
		default:
			configs[e.Name], err = c.editList(t, e)
		}
		if err != nil {
			return err
		}
	}
	for _, c := range topicConfigs {
		if isInternal(t.Name) && !c.harmless && configs[c.name] != t.Configs[c.name] {
			return refuse(kerr.InvalidConfig, "%s is internal, and its %s is fixed; only its segments and the timing of its compaction can be altered", t.Name, c.name)
		}
	}
	return checkTogether(configs)
}

// editList is APPEND and SUBTRACT. Both begin with the default if the topic has no value.
func (c *topicConfig) editList(t *decide.Topic, e configEdit) (string, error) {
	if c.kind != kmsg.ConfigTypeList {
		return "", refuse(kerr.InvalidConfig, "%s is not a list, so it can only be set or deleted", c.name)
	}
	old, _ := c.of(t)
	list, given := splitList(old), splitList(*e.Value)
	if e.Op == kmsg.IncrementalAlterConfigOpAppend {
		list = append(list, given...)
	} else {
		list = slices.DeleteFunc(list, func(word string) bool { return slices.Contains(given, word) })
	}
	return parseConfig(c.name, new(strings.Join(list, ",")))
}
