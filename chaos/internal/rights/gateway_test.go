//go:build compat

package rights

import (
	"testing"

	"github.com/holdfast/holdfast/internal/testgroup"
)

func TestAGatewayGivesTheSameRefusals(t *testing.T) {
	t.Parallel()
	startHoldfast(t, testgroup.Options{Regions: 1, Gateways: 1}).authorizeEveryRequest(t)
}
