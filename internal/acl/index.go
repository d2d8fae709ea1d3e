package acl

import (
	"iter"
	"net/netip"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Index decides as Kafka's StandardAuthorizer does. It never changes. A decision costs a few look-ups, and
// one more for each length of prefix that the principal's ACLs have.
type Index struct{ holdings map[holder]*holding }

// holder is whom some ACLs are for, and on which kind of resource.
type holder struct {
	principal, host string
	kind            kmsg.ACLResourceType
}

// holding is one holder's ACLs, by their names.
type holding struct {
	literal, prefixed map[string]verdict
	// lengths are those of the prefixes, in order.
	lengths []int
}

type verdict struct{ allowed, denied Operations }

func (v verdict) plus(w verdict) verdict { return verdict{v.allowed | w.allowed, v.denied | w.denied} }

// NewIndex takes ACLs that have passed [Binding.Check].
func NewIndex(all iter.Seq[Binding]) *Index {
	x := &Index{map[holder]*holding{}}
	for b := range all {
		who := holder{b.Principal, b.Host, b.Kind}
		if b.Host != Wildcard {
			// Java spells an IPv6 address in full, and Go does not.
			if address, err := netip.ParseAddr(b.Host); err == nil {
				who.host = address.Unmap().WithZone("").String()
			}
		}
		if x.holdings[who] == nil {
			x.holdings[who] = &holding{literal: map[string]verdict{}, prefixed: map[string]verdict{}}
		}
		x.holdings[who].add(b)
	}
	return x
}

func (h *holding) add(b Binding) {
	ops := Operations(1) << b.Operation
	if b.Operation == kmsg.ACLOperationAll {
		ops = ^Operations(0)
	}
	v, names := verdict{allowed: ops.withImplied()}, h.literal
	if b.Deny {
		v = verdict{denied: ops}
	}
	if b.Prefixed {
		names = h.prefixed
		if i, found := slices.BinarySearch(h.lengths, len(b.Name)); !found {
			h.lengths = slices.Insert(h.lengths, i, len(b.Name))
		}
	}
	names[b.Name] = names[b.Name].plus(v)
}

// applying are the holdings that bind a caller. Those that do not exist are nil.
type applying [4]*holding

func (x *Index) applying(principal, host string, kind kmsg.ACLResourceType) applying {
	host, _, _ = strings.Cut(host, "%")
	return applying{
		x.holdings[holder{principal, Wildcard, kind}], x.holdings[holder{principal, host, kind}],
		x.holdings[holder{Everyone, Wildcard, kind}], x.holdings[holder{Everyone, host, kind}],
	}
}

// on sums the ACLs that cover all that a pattern matches.
func (a applying) on(name string, prefixed bool) (sum verdict) {
	for _, h := range a {
		if h == nil {
			continue
		}
		if sum = sum.plus(h.literal[Wildcard]); !prefixed {
			sum = sum.plus(h.literal[name])
		}
		for _, n := range h.lengths {
			if n > len(name) {
				break
			}
			sum = sum.plus(h.prefixed[name[:n]])
		}
	}
	return sum
}

// Allowed is what a principal may do to one resource, from a host that is spelled as package net does.
func (x *Index) Allowed(principal, host string, resource Pattern) Operations {
	v := x.applying(principal, host, resource.Kind).on(resource.Name, false)
	return v.allowed &^ v.denied
}

// AllowsSome reports whether there could be a resource of a kind to which a principal may do something.
func (x *Index) AllowsSome(principal, host string, op kmsg.ACLOperation, kind kmsg.ACLResourceType) bool {
	a := x.applying(principal, host, kind)
	some := func(names map[string]verdict, prefixed bool) bool {
		for name, v := range names {
			if v.allowed.Has(op) && !a.on(name, prefixed).denied.Has(op) {
				return true
			}
		}
		return false
	}
	return slices.ContainsFunc(a[:], func(h *holding) bool { return h != nil && (some(h.literal, false) || some(h.prefixed, true)) })
}
