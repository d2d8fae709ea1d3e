package member

import (
	"reflect"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/regions"
)

func TestDecide(t *testing.T) {
	node := func(name string) regions.EtcdMember {
		return regions.EtcdMember{Node: regions.Node{Name: name, HTTP: name + ":1"}, Client: name + ":2", Peer: name + ":3"}
	}
	empty := func(ticket string) report { return report{Ticket: ticket, Empty: true} }
	withMe := roster{"a": "mine", "b": "2", "c": "3"}
	withoutMe := roster{"a": "lost", "b": "2", "c": "3"}
	for name, c := range map[string]struct {
		self    string
		reports map[string]report
		want    plan
	}{
		"all empty":              {"a", map[string]report{"b": empty("2"), "c": empty("3")}, plan{found: withMe}},
		"all empty, not founder": {"d", map[string]report{"b": empty("2"), "c": empty("3")}, plan{waitFor: "b to found"}},
		"one silent":             {"a", map[string]report{"b": empty("2")}, plan{waitFor: "c (c:1) to answer"}},
		"one has data":           {"a", map[string]report{"b": empty("2"), "c": {}}, plan{waitFor: "c to start"}},
		"in the roster":          {"a", map[string]report{"b": {Roster: withMe, Running: true}}, plan{found: withMe}},
		"in a starting roster":   {"a", map[string]report{"b": {Running: true}, "c": {Roster: withMe}}, plan{waitFor: "c to start"}},
		"wiped":                  {"a", map[string]report{"b": {Roster: withoutMe, Running: true}, "c": empty("4")}, plan{replace: []string{"b:2"}}},
	} {
		got := decide(node(c.self), "mine", []regions.EtcdMember{node("b"), node("c")}, c.reports)
		if c.want.waitFor != "" && strings.HasPrefix(got.waitFor, c.want.waitFor) {
			got.waitFor = c.want.waitFor
		}
		if !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
