// Package acl reads and changes the ACLs of a Kafka cluster, and works out what they allow.
package acl

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// Everyone is the principal that matches all.
	Everyone = "User:*"
	// Wildcard is the host, and the literal name, that matches all.
	Wildcard = "*"
)

// Pattern is the resources that an ACL is about.
type Pattern struct {
	Kind     kmsg.ACLResourceType `json:"kind"`
	Name     string               `json:"name"`
	Prefixed bool                 `json:"prefixed,omitempty"`
}

// Topic is the pattern of one topic.
func Topic(name string) Pattern { return Pattern{Kind: kmsg.ACLResourceTypeTopic, Name: name} }

// Group is the pattern of one consumer group.
func Group(id string) Pattern { return Pattern{Kind: kmsg.ACLResourceTypeGroup, Name: id} }

// TransactionalID is the pattern of one transactional id.
func TransactionalID(id string) Pattern {
	return Pattern{Kind: kmsg.ACLResourceTypeTransactionalId, Name: id}
}

// Cluster is the pattern of the cluster, whatever its name.
var Cluster = Pattern{Kind: kmsg.ACLResourceTypeCluster, Name: "kafka-cluster"}

// Single reports whether the pattern matches only one name.
func (p Pattern) Single() bool { return !p.Prefixed && p.Name != Wildcard }

// Covers reports whether the pattern matches all that another does.
func (p Pattern) Covers(q Pattern) bool {
	if p.Prefixed {
		return p.Kind == q.Kind && (q.Prefixed || q.Single()) && strings.HasPrefix(q.Name, p.Name)
	}
	return p == q || (p.Kind == q.Kind && p.Name == Wildcard)
}

func (p Pattern) String() string {
	kind := strings.ReplaceAll(strings.ToLower(p.Kind.String()), "_", " ")
	if p.Prefixed {
		return fmt.Sprintf("%s prefix %q", kind, p.Name)
	}
	return fmt.Sprintf("%s %q", kind, p.Name)
}

// Binding is one ACL.
type Binding struct {
	Pattern
	Principal string            `json:"principal"`
	Host      string            `json:"host"`
	Operation kmsg.ACLOperation `json:"operation"`
	Deny      bool              `json:"deny,omitempty"`
}

// Allow holds for every host.
func Allow(principal string, op kmsg.ACLOperation, p Pattern) Binding {
	return Binding{p, principal, Wildcard, op, false}
}

// Deny holds for every host.
func Deny(principal string, op kmsg.ACLOperation, p Pattern) Binding {
	return Binding{p, principal, Wildcard, op, true}
}

// Concerns reports whether the ACL speaks of the operation itself, and not only of one that implies it.
func (b Binding) Concerns(op kmsg.ACLOperation) bool {
	return b.Operation == op || b.Operation == kmsg.ACLOperationAll
}

func (b Binding) String() string {
	return fmt.Sprintf("%s %s to %q from %q on %s", strings.ToLower(b.Permission().String()), b.Operation, b.Principal, b.Host, b.Pattern)
}

// Compare orders ACLs by their patterns, and then by the rest.
func Compare(a, b Binding) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), strings.Compare(a.Name, b.Name), cmp.Compare(a.PatternType(), b.PatternType()),
		strings.Compare(a.Principal, b.Principal), strings.Compare(a.Host, b.Host),
		cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Permission(), b.Permission()))
}

// DenialsFirst is the order in which to create ACLs, so that none allows too much for a moment.
func DenialsFirst(a, b Binding) int {
	return cmp.Or(cmp.Compare(a.Permission(), b.Permission()), Compare(a, b))
}

// Set is some ACLs, by their patterns.
type Set map[Pattern][]Binding

// Has is quick while a pattern has few ACLs.
func (s Set) Has(b Binding) bool { return slices.Contains(s[b.Pattern], b) }

// Add ignores those that the set has.
func (s Set) Add(bindings ...Binding) {
	for _, b := range bindings {
		if !s.Has(b) {
			s[b.Pattern] = append(s[b.Pattern], b)
		}
	}
}

// Remove ignores those that the set lacks.
func (s Set) Remove(bindings ...Binding) {
	for _, b := range bindings {
		if s[b.Pattern] = slices.DeleteFunc(s[b.Pattern], func(other Binding) bool { return other == b }); len(s[b.Pattern]) == 0 {
			delete(s, b.Pattern)
		}
	}
}

// All yields each ACL, in no order.
func (s Set) All(yield func(Binding) bool) {
	for _, bindings := range s {
		for _, b := range bindings {
			if !yield(b) {
				return
			}
		}
	}
}

// Covering lists the ACLs that apply to all that a pattern matches. A resource with none is bare: only super
// users may use it or, with allow.everyone.if.no.acl.found, everyone.
func (s Set) Covering(p Pattern) []Binding {
	found := slices.Clone(s[Pattern{Kind: p.Kind, Name: Wildcard}])
	if p.Single() {
		found = append(found, s[p]...)
	}
	for n := len(p.Name); n > 0 && (p.Prefixed || p.Single()); n-- {
		found = append(found, s[Pattern{p.Kind, p.Name[:n], true}]...)
	}
	return found
}

// Grants reports whether an ACL allows the principal an operation on all that a pattern matches, from some host.
func (s Set) Grants(principal string, op kmsg.ACLOperation, p Pattern) bool {
	return slices.ContainsFunc(s.Covering(p), func(b Binding) bool {
		return !b.Deny && b.Concerns(op) && (b.Principal == principal || b.Principal == Everyone)
	})
}
