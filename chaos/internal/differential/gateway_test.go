//go:build compat

package differential

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/regions"
)

// throughGateway puts one before Holdfast's broker. It is then compared with Kafka's one node.
var throughGateway = testgroup.GatewaysAsked() > 0

// ofGateways are the differences that a gateway adds. docs/gateway.md has them.
var ofGateways = []allowance{
	{kmsg.Fetch, "no session", "SessionID", "", "0", "Declines a fetch session"},
	{kmsg.DescribeLogDirs, "", "Dirs[#1]", absent, present, "Lists the folders of every broker"},
	{kmsg.OffsetForLeaderEpoch, "future epoch", "ErrorCode", noError, "UNKNOWN_LEADER_EPOCH", "UNKNOWN_LEADER_EPOCH for an epoch that is yet to come"},
}

// allowances are those that a whole run must need.
func allowances() []allowance {
	if !throughGateway {
		return allowed
	}
	return slices.DeleteFunc(slices.Concat(allowed, ofGateways), func(a allowance) bool { return a.documented == standbys })
}

func TestAGatewaysAllowancesAreDocumented(t *testing.T) {
	text, err := os.ReadFile("../../../docs/gateway.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, a := range ofGateways {
		if row := "| " + a.api.Name() + " | " + a.documented; !strings.Contains(string(text), row) {
			t.Errorf("docs/gateway.md has no row that begins %q", row)
		}
	}
}

// inKafkasRack gives any gateway the rack of Kafka's node.
func inKafkasRack(t *regions.Topology) {
	for _, r := range t.Regions {
		for i := range r.Gateways {
			r.Gateways[i].Zone = "east"
		}
	}
}

// swapNodes trades the gateway's id and the broker's, wherever a response says whom to ask. So a
// gateway that sends its clients to the broker is caught.
func (d *dictionary) swapNodes(message any) {
	visit("", reflect.ValueOf(message), func(field string, v reflect.Value) {
		if field != "NodeID" && field != "Leader" && field != "ControllerID" || v.Kind() != reflect.Int32 {
			return
		}
		switch int32(v.Int()) {
		case d.gateway:
			v.SetInt(brokerID)
		case brokerID:
			v.SetInt(int64(d.gateway))
		}
	})
}
