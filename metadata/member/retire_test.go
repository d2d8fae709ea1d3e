package member

import (
	"context"
	"fmt"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
)

func TestOneFileRetiresNobody(t *testing.T) {
	var all []*membership.Member
	for _, name := range []string{"self", "b", "c", "d", "leaver"} {
		all = append(all, &membership.Member{Attributes: membership.Attributes{Name: name}})
	}
	keeps := report{Listed: []string{"leaver"}}
	for name, c := range map[string]struct {
		reports map[string]report
		want    bool
	}{
		"a majority agrees":     {map[string]report{"b": {}, "c": {}}, true},
		"one still lists it":    {map[string]report{"b": {}, "c": {}, "d": keeps}, false},
		"too few answer":        {map[string]report{"b": {}}, false},
		"a stranger is no vote": {map[string]report{"b": {}, "new": {}}, false},
	} {
		if got := mayRetire(all[4], all, c.reports); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestASecureClusterGrowsToFiveAndShrinks(t *testing.T) {
	c := newCluster(t, 5)
	c.secure()
	five := c.topology
	three := five.Without("etcd-3", "etcd-4")
	c.topology = three.Following("")
	awaitVoters := func(want int) {
		c.through(0, func(ctx context.Context, client *clientv3.Client) error {
			list, err := client.MemberList(ctx)
			if err == nil && (len(list.Members) != want || strings.Contains(fmt.Sprint(list.Members), "isLearner")) {
				err = fmt.Errorf("the members are %v", list.Members)
			}
			return err
		})
	}
	c.start(0, 1, 2)
	c.put(0, "of three")

	c.must(c.topology.TakeUp(five))
	c.start(3, 4)
	c.expect(3, "of three")
	c.expect(4, "of three")
	awaitVoters(5)
	c.stop(1, 2)
	c.put(4, "of five")
	c.start(1, 2)

	c.stop(3, 4)
	c.must(c.topology.TakeUp(three))
	awaitVoters(3)
	c.expect(1, "of five")
	c.stop(2)
	c.put(1, "of three again")
}
