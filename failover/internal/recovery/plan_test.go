package recovery

import (
	"testing"

	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/regions"
)

func TestThePlanSaysThatAcksWaitByWhoIsInTheGroupAndNotInTheFile(t *testing.T) {
	east, west := regions.Region{Name: "east", Brokers: make([]regions.Broker, 1)}, regions.Region{Name: "west", Brokers: make([]regions.Broker, 1)}
	for name, c := range map[string]struct {
		listed  []regions.Region
		removed bool
	}{
		"a lost standby has left the file":    {[]regions.Region{west}, false},
		"a removed standby is still in there": {[]regions.Region{east, west}, true},
	} {
		topology := &regions.Topology{Regions: c.listed}
		topology.Policy.OnStandbyLoss = regions.Block
		base := &decide.Backup{Reign: decide.Reign{Active: "west", Regions: []decide.Region{{Name: "east", Removed: c.removed}, {Name: "west"}}}}
		plan, err := describe(&reach.Group{Topology: topology}, Request{To: "west"}, &decide.Recovery{Target: "west", Base: base}, 101)
		if err != nil || plan.Blocked == c.removed {
			t.Errorf("%s: blocked is %t, with error %v", name, plan.Blocked, err)
		}
	}
}
