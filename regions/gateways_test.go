package regions

import (
	"slices"
	"testing"
	"time"
)

const balanced = smallest + `    gateways:
      - {name: g1, address: "kafka.example:9092", address_listen: ":9192", http: ":9103"}
      - {name: g2, address: "Kafka.example:9092", address_listen: ":9292", http: ":9104"}
`

func TestGatewaysBehindALoadBalancerShareItsAddress(t *testing.T) {
	topology := parse(t, balanced)
	g2, err := topology.Gateway("g2")
	if err != nil || g2.Region != "east" || g2.Address != topology.Gateways()[0].Address || topology.Bind("g2", g2.Address) != "127.0.0.1:9292" {
		t.Errorf("got %+v, %v", g2, err)
	}
	if s, _ := find("server", "g2", topology.Servers()); s.Role != "gateway" || !slices.Contains(s.Hosts(), "kafka.example") {
		t.Errorf("a %s's certificate would name %v", s.Role, s.Hosts())
	}
}

func TestGatewaysThatAreRefused(t *testing.T) {
	refuses(t, balanced+`      - {name: g3, address: ":9092", address_listen: ":9392", http: ":9105"}`, "17: address 127.0.0.1:9092 is already used")
	refuses(t, balanced+`      - {name: g3, address: "kafka.example:9092", address_listen: ":9192", http: ":9105"}`, "17: g3 would listen on 127.0.0.1:9192")
	refuses(t, balanced+"  - name: west\n    gateways: [{name: g3, address: \"kafka.example:9092\", address_listen: \":9392\", http: \":9105\"}]",
		"18: address kafka.example:9092 is already used")
	refuses(t, smallest+"policy: {gateway: {linger: 1s}}", "14: gateway.linger 1s is out of range")
	refuses(t, smallest+"policy: {gateway: {linger: -1ms}}", "14: gateway.linger -1ms is out of range")
	refuses(t, "version: 1\ngroup: g\nregions:\n  - {name: a, kind: kafka, bootstrap: \"a:1\"}\n"+
		"  - {name: b, kind: kafka, bootstrap: \"b:1\", gateways: [{name: g, address: \":1\", http: \":2\"}]}", `5: region "b" has gateways`)
}

func TestEveryLingerIsWrittenBack(t *testing.T) {
	for text, want := range map[string]time.Duration{"": time.Millisecond, "linger: 0": 0, "linger: 0s": 0, "linger: 250us": 250 * time.Microsecond} {
		data, err := parse(t, smallest+"policy: {gateway: {"+text+"}}").Marshal()
		if got := parse(t, string(data)).Policy.Gateway.Linger; err != nil || got != want {
			t.Errorf("%q is read back as %v (%v), want %v", text, got, err, want)
		}
	}
}
