package replica

import (
	"testing"
	"time"
)

func TestAFollowersCatchUpYieldsToAwaitedPartitionsButIsNotStarved(t *testing.T) {
	var w followerWindow
	w.sent(classAwaited, linkWindow/2, 0)
	if awaited, catchUp := w.room(classAwaited, 0, 0), w.room(classCatchUp, 0, 0); awaited != linkWindow/2 || catchUp != 0 {
		t.Fatalf("on a busy link there is room for %d awaited bytes, and %d of catch-up", awaited, catchUp)
	}
	w.sent(classAwaited, catchUpShare*minCatchUp, 0)
	w.received(catchUpShare*minCatchUp, 0)
	if first, second := w.room(classCatchUp, 0, 0), w.room(classCatchUp, 0, 0); first != minCatchUp || second != 0 {
		t.Fatalf("catch-up's share is %d, then %d", first, second)
	}
}

func TestABrokerWhoseProposalsAreBlockedIsNotResponsive(t *testing.T) {
	m := New(Config{})
	r := &replica{m: m}
	r.mu.Lock() // As an append does while the disk hangs.
	m.proposals.add(&Leader{r: r})
	if !m.Responsive() {
		t.Fatal("an idle broker is not responsive")
	}
	go m.propose(t.Context())
	for deadline := time.Now().Add(time.Minute); m.Responsive(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the broker still answers its probes")
		}
	}
}
