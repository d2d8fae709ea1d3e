//go:build compat

package rights

import (
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/chaos/internal/peers"
	"github.com/holdfast/holdfast/internal/testgroup"
)

func TestKafkaGivesTheSameRefusals(t *testing.T) {
	ours := startHoldfast(t, testgroup.Options{Regions: 1}).cluster(t).served
	node := peers.StartClusters(t, peers.Options{Guarded: true})[0].Nodes[0]
	by := func(l peers.Listener) func(*testing.T) conn {
		return func(t *testing.T) conn {
			socket, err := net.Dial("tcp", node.Address(l))
			return open(t, socket, err)
		}
	}
	c := &cluster{admin: by(peers.Open), stranger: by(peers.SASL), principal: peers.Alice.Principal(), served: ours, verbose: true}
	c.user = func(t *testing.T) conn {
		alice := c.stranger(t)
		achieve[kmsg.Response](alice, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
		achieve[kmsg.Response](alice, &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("\x00alice\x00" + peers.Alice.Password())})
		return alice
	}
	theirs := servedBy(c.admin(t))
	for key, k := range ours {
		k.MinVersion, k.MaxVersion = max(k.MinVersion, theirs[key].MinVersion), min(k.MaxVersion, theirs[key].MaxVersion)
		ours[key] = k
	}
	c.play(t)
}
