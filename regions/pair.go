package regions

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/valid"
)

// The values of Region.Kind.
const (
	Holdfast = "holdfast"
	Kafka    = "kafka"
)

// Paired reports whether a cluster is Apache Kafka. Both are then reached as ordinary Kafka clusters.
func (t *Topology) Paired() bool {
	return slices.ContainsFunc(t.Regions, func(r Region) bool { return r.Kind == Kafka })
}

// Sides lists the regions that have a cluster of either kind, in the file's order. A pair has two.
func (t *Topology) Sides() []Region {
	return slices.DeleteFunc(slices.Clone(t.Regions), func(r Region) bool { return r.Kind != Kafka && len(r.Brokers) == 0 })
}

// Pair reads the credentials of a pair's clusters. The origin is the first in the file.
func (t *Topology) Pair() (origin, other kafka.Endpoint, s scope.Scope, err error) {
	sides := t.Sides()
	if !t.Paired() || len(sides) != pairSides {
		return origin, other, s, valid.Errorf("this is only for two clusters of which one or both are `kind: kafka`; see docs/apache-kafka.md")
	}
	origin, originErr := t.endpoint(sides[0])
	other, otherErr := t.endpoint(sides[1])
	s, err = t.Mirroring.scope()
	return origin, other, s, errors.Join(originErr, otherErr, err)
}

func (t *Topology) endpoint(r Region) (kafka.Endpoint, error) {
	e := kafka.Endpoint{Name: r.Name, Bootstrap: r.Bootstrap, Unnamed: r.Name == fromRegion || r.Name == toRegion}
	for _, b := range r.Brokers {
		e.Bootstrap = append(e.Bootstrap, b.Address)
	}
	if id := t.Identity(); id != nil && r.Kind != Kafka {
		self, err := id.Self()
		e.Options, e.Principal = t.KafkaOptions(), self.Principal
		return e, err
	}
	credentials, err := r.Credentials()
	if err != nil {
		return e, valid.Errorf("the credentials of %q: %v", r.Name, err)
	}
	if e.Options, e.Principal = credentials.Options(), r.Principal; e.Principal == "" {
		e.Principal = credentials.Principal()
	}
	return e, nil
}

func (v *validator) kind(r *Region) {
	if v.origins[&r.Kind].given {
		v.choice(&r.Kind, "kind", Holdfast, Kafka)
	}
	switch {
	case v.origins[&r.Kind].broken:
	case r.Kind == Kafka && len(r.Brokers) > 0:
		v.report(&r.Brokers, "region %q is `kind: kafka`, and brokers are for Holdfast's own; list their addresses under `bootstrap:`", r.Name)
	case r.Kind == Kafka:
		v.access(&r.Access, fmt.Sprintf("region %q", r.Name))
	case len(r.Bootstrap) > 0 || r.Properties != "" || r.TLS != nil || r.SASL != nil || r.Principal != "":
		v.report(&r.Kind, "region %q has bootstrap addresses or credentials, which are for Apache Kafka; add `kind: kafka`, or remove them", r.Name)
	}
}

func (v *validator) pair(t *Topology) {
	sides, line := t.Sides(), v.origins[&t.Regions].line
	misread := v.misread(t, func(r *Region) any { return &r.Brokers }) || v.misread(t, func(r *Region) any { return &r.Kind })
	if len(sides) != pairSides && !misread {
		v.reportLine(line, "a group with `kind: kafka` has exactly two clusters, and this has %d; list the source first and then the target, in a file for each pair", len(sides))
	}
	for i := range t.Regions {
		if r := &t.Regions[i]; len(r.Mirrors) > 0 && r.Kind != Kafka && len(r.Brokers) == 0 && !misread {
			v.report(&r.Mirrors, "region %q has mirror workers but no cluster to mirror to; move them to a region with one", r.Name)
		}
		if r := &t.Regions[i]; len(r.Gateways) > 0 {
			v.report(&r.Gateways, "region %q has gateways, which cannot stand in front of `kind: kafka`, since offsets differ between its clusters; remove them", r.Name)
		}
	}
	v.mirroring(&t.Mirroring)
	from := &t.Policy.Failover.FromKafka
	v.choice(from, "failover.from_kafka", Manual, Automatic)
	if t.Policy.OnStandbyLoss != "" && !strings.EqualFold(t.Policy.OnStandbyLoss, Continue) {
		v.report(&t.Policy.OnStandbyLoss, "on_standby_loss cannot hold back writes here, since mirroring with Apache Kafka is asynchronous; remove it")
	}

	const remedy = "add `controller:` and `etcd:` to the regions, or remove it"
	switch controllers := len(t.Controllers()); {
	case len(t.Clusters()) > 0 || controllers > 0:
		v.controllers(t)
		v.etcd(t)
	case v.misread(t, func(r *Region) any { return &r.Controller }):
	case *from == Automatic:
		v.report(from, "`from_kafka: automatic` needs controllers, which decide the failover; %s", remedy)
	case len(t.Webhooks) > 0:
		v.report(&t.Webhooks, "a webhook needs a controller, which calls it; %s", remedy)
	}
}

func (v *validator) unpaired(t *Topology) {
	for _, at := range []any{&t.Mirroring, &t.Policy.Failover.FromKafka} {
		if o := v.origins[at]; o.given {
			v.report(at, "%s is only for a group with a `kind: kafka` region; remove it, since Holdfast's own clusters mirror everything", o.key)
		}
	}
}
