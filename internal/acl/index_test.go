package acl

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// allowedByScan is the rule as Kafka's manual gives it.
func allowedByScan(all []Binding, principal, host string, op kmsg.ACLOperation, resource Pattern) (allowed bool) {
	impliers := map[kmsg.ACLOperation][]kmsg.ACLOperation{
		kmsg.ACLOperationDescribe:        {kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDelete, kmsg.ACLOperationAlter},
		kmsg.ACLOperationDescribeConfigs: {kmsg.ACLOperationAlterConfigs},
	}
	for _, b := range all {
		switch {
		case !b.Covers(resource), b.Principal != principal && b.Principal != Everyone, b.Host != host && b.Host != Wildcard:
		case b.Deny && b.Concerns(op):
			return false
		case !b.Deny && (b.Concerns(op) || slices.Contains(impliers[op], b.Operation)):
			allowed = true
		}
	}
	return allowed
}

func TestTheIndexAgreesWithAScan(t *testing.T) {
	names := []string{"a", "ab", "abc", "b", "ba", Wildcard}
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 0))
		pick := func(from ...string) string { return from[r.IntN(len(from))] }
		all := make([]Binding, r.IntN(30))
		for i := range all {
			all[i] = Binding{
				Pattern{kmsg.ACLResourceTypeTopic + kmsg.ACLResourceType(r.IntN(2)), pick(names...), r.IntN(2) == 0},
				pick("User:a", "User:b", Everyone), pick("10.0.0.1", "10.0.0.2", Wildcard), kmsg.ACLOperationAll + kmsg.ACLOperation(r.IntN(11)), r.IntN(4) == 0,
			}
		}
		x, writable := NewIndex(slices.Values(all)), false
		// The names that end in z stand for all that only a prefix or the wildcard matches.
		for _, name := range []string{"a", "ab", "abc", "b", "ba", "az", "abz", "abcz", "bz", "baz", "*z", "z"} {
			got := x.Allowed("User:a", "10.0.0.1", Topic(name))
			writable = writable || got.Has(kmsg.ACLOperationWrite)
			for op := kmsg.ACLOperationRead; op <= kmsg.ACLOperationIdempotentWrite; op++ {
				if want := allowedByScan(all, "User:a", "10.0.0.1", op, Topic(name)); got.Has(op) != want {
					t.Fatalf("seed %d: %s on %s should be %t under %v", seed, op, name, want, all)
				}
			}
		}
		if x.AllowsSome("User:a", "10.0.0.1", kmsg.ACLOperationWrite, kmsg.ACLResourceTypeTopic) != writable {
			t.Fatalf("seed %d: writing to some topic should be %t under %v", seed, writable, all)
		}
	}
}

func TestAnAddressMatchesHoweverItIsSpelled(t *testing.T) {
	for stored, client := range map[string]string{"0:0:0:0:0:0:0:1": "::1", "FE80::1": "fe80::1%eth0", "::ffff:10.0.0.1": "10.0.0.1"} {
		x := NewIndex(slices.Values([]Binding{{Topic("t"), "User:a", stored, kmsg.ACLOperationRead, false}}))
		if x.Allowed("User:a", client, Topic("t")) == 0 || x.Allowed("User:a", "::2", Topic("t")) != 0 {
			t.Errorf("%s does not match %s, and only that", stored, client)
		}
	}
}

// BenchmarkIndex gives one principal all the ACLs, half of them prefixes, which is the slowest case.
func BenchmarkIndex(b *testing.B) {
	for _, n := range []int{10, 10_000, 50_000} {
		var all []Binding
		for i := range n {
			all = append(all, Allow("User:a", kmsg.ACLOperationWrite, Pattern{kmsg.ACLResourceTypeTopic, fmt.Sprint("team.orders.", i), i%2 == 0}))
		}
		x := NewIndex(slices.Values(all))
		b.Run(fmt.Sprint("check/", n), func(b *testing.B) {
			for b.Loop() {
				if !x.Allowed("User:a", "10.0.0.1", Topic("team.orders.4.refunds")).Has(kmsg.ACLOperationWrite) {
					b.Fatal("denied")
				}
			}
		})
		b.Run(fmt.Sprint("build/", n), func(b *testing.B) {
			for b.Loop() {
				NewIndex(slices.Values(all))
			}
		})
	}
}
