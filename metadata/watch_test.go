package metadata

import (
	"context"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
)

func TestAWatchThatEtcdsClientNeverClosesEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	watch := make(chan clientv3.WatchResponse, 1)
	watch <- clientv3.WatchResponse{CompactRevision: 7}
	var got []int64
	for response := range until(ctx, watch) {
		got = append(got, response.CompactRevision)
		cancel()
	}
	if len(got) != 1 || got[0] != 7 {
		t.Fatalf("the watch gave %v, not its one response", got)
	}
}
