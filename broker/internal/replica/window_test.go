package replica

import (
	"testing"
	"time"
)

func TestCatchUpYieldsToAwaitedPartitionsButIsNotStarved(t *testing.T) {
	out, f := &outbound{pump: newPump(nil)}, &feed{}
	out.sent(linkWindow / 2)
	if awaited, catchUp := out.roomFor(f, true), out.roomFor(f, false); awaited != linkWindow/2 || catchUp != 0 {
		t.Fatalf("on a busy link there is room for %d awaited bytes, and %d of catch-up", awaited, catchUp)
	}
	out.sent(catchUpShare * minCatchUp)
	out.received(catchUpShare * minCatchUp)
	if len(out.queue) != 1 {
		t.Fatal("a receipt did not wake the parked feed")
	}
	if first, second := out.roomFor(f, false), out.roomFor(f, false); first != minCatchUp || second != 0 {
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
