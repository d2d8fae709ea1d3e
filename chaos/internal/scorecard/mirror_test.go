package scorecard

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/bench"
	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/chaos/internal/peers"
	"github.com/holdfast/holdfast/chaos/internal/wan"
	"github.com/holdfast/holdfast/internal/lab"
)

const scratchTopics = lab.BenchPrefix + ".*"

// mirrorMakerTuning is what made it quickest. More tasks with larger buffers run out of heap.
var mirrorMakerTuning = []string{
	"east->west.topics=" + scratchTopics,
	"tasks.max=2",
	"west.producer.batch.size=524288",
	"west.producer.buffer.memory=67108864",
	"west.producer.max.request.size=8388608",
	"east.consumer.max.partition.fetch.bytes=4194304",
	"east.consumer.max.poll.records=5000",
	"east.consumer.receive.buffer.bytes=-1",
}

// BenchmarkMirror copies a backlog from one node of Apache Kafka to another. The mirror is beside the
// target, and 30 ms from the source.
func BenchmarkMirror(b *testing.B) {
	f := begin(b, "mirror")
	node := peers.Options{InEarnest: true, Settings: []string{"log.segment.delete.delay.ms=0"}}
	clusters := peers.StartClusters(b, node, node)
	source, target := clusters[0].Nodes[0], clusters[1].Nodes[0].Address(peers.Open)
	far := delayed(b, source, 30*time.Millisecond)
	measure := func(mirror []string) bench.Result {
		rest(b)
		return start(b, holdfast(b, append([]string{
			"bench", "mirror", "-o", "json", "--backlog-mb", "6000", "--from", source.Address(peers.Open), "--to", target, "--",
		}, mirror...)...))()
	}

	ours := []string{executable(b), "mirror", "--from", far, "--to", target, "--topics", scratchTopics}
	measure(ours) // It warms the brokers. MirrorMaker 2 comes last, since a worker will not start beside its traces.
	for range runs {
		f.add("holdfast", measure(ours))
	}
	// MirrorMaker 2 decompresses every batch, and stores it so unless it is told to compress it again.
	for _, codec := range []string{"lz4", "none"} {
		settings := append([]string{"east.bootstrap.servers=" + far, "west.producer.compression.type=" + codec}, mirrorMakerTuning...)
		for range runs {
			f.add("mirrormaker-"+codec, measure(peers.MirrorMakerInEarnest(b, clusters[0], clusters[1], settings...)))
		}
	}
	f.publish()
}

// delayed returns an address of the node that is a round trip away.
func delayed(b *testing.B, node *peers.Server, rtt time.Duration) string {
	port, reservation, err := deploy.ReservePorts()
	must(b, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() {
		ended <- wan.Run(ctx, wan.Plan{Config: wan.Config{
			Version: wan.Version, HTTP: fmt.Sprint("127.0.0.1:", port), RTT: rtt, Sites: []string{"east", "west"},
			Routes: []wan.Route{{Listen: node.Address(peers.Proxied), Target: node.Behind(), From: "west", To: "east"}},
		}}, nil)
	}()
	b.Cleanup(func() {
		cancel()
		must(b, <-ended)
		reservation.Close()
	})
	return node.Address(peers.Proxied)
}
