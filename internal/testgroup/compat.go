package testgroup

import "os"

// GatewaysAsked is how many gateways the suites of other people's clients go through: two under
// `make compat GATEWAY=1`, and otherwise none.
func GatewaysAsked() int {
	if os.Getenv("HOLDFAST_TEST_GATEWAY") == "1" {
		return 2
	}
	return 0
}

// Entrances are what clients connect to: the gateways if there are any, or else the brokers.
func (g *Group) Entrances() []string {
	if gateways := g.Gateways(); len(gateways) > 0 {
		return gateways
	}
	return g.Bootstrap()
}
