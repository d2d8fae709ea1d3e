package failover_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/testgroup"
)

func TestABrokerIsReadyOnlyOnceItIsBackInTheISR(t *testing.T) {
	t.Parallel()
	g := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 3})
	s, broker := shift{t, g}, g.Topology.Brokers()[2]
	says := func(text string) {
		t.Helper()
		s.until(func() error {
			body, err := serve.Open(t.Context(), nil, broker.HTTP, serve.HealthPath, nil)
			if err != nil {
				return err
			}
			body.Close()
			if status, answer := s.call(g.Topology, broker.HTTP, http.MethodGet, serve.ReadyPath, ""); !strings.Contains(answer, text) || (status == http.StatusOK) != (text == "ok") {
				return fmt.Errorf("/readyz gives %d %s", status, answer)
			}
			return nil
		})
	}
	says("ok")

	// With the others down, it has nobody to catch up from.
	g.Wipe(broker.Name)
	g.Await("its leaving the ISR", func(s failover.Status) bool { return s.Regions[0].UnderReplicated > 0 && s.Serving })
	g.Stop("east-broker-1", "east-broker-2")
	g.Run(broker.Name)
	says("do not have it in their ISR yet")
	g.Run("east-broker-1", "east-broker-2")
	says("ok")
	if n := g.Await("a status", func(s failover.Status) bool { return s.Term > 0 }).Nodes[2].Replicas; n.InISR != n.All {
		t.Errorf("it is ready with %+v", n)
	}
}
