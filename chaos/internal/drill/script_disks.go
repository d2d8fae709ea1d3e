package drill

import "time"

// diskFull has no broker restarted for want of space. Only the one whose fsync fails must end.
func diskFull(r *run) {
	brokers := r.brokers(east)
	producer := r.pin(brokers)
	defer producer.close()

	r.fillDisks(r.one(brokers))
	r.awaitRecovery()
	r.awaitShortHanded(east)
	r.restore()

	r.fillDisks(brokers)
	producer.send()
	producer.expectRefused()
	r.expectSilence(2 * time.Second)
	r.expectFreshRead()
	r.restore()

	failing := r.one(brokers)
	r.failSyncs(failing)
	r.awaitEnded(failing)
	r.awaitLogged(failing, "the disk under")
	r.step("%v has ended, and blames its disk", failing)
	r.awaitRecovery()
	r.awaitShortHanded(east)
}

// corruption damages one replica at a time. The comparison of all replicas that ends every drill shows
// that none of the damage has stayed or spread.
func corruption(r *run) {
	// A wiped standby must copy the whole log from the damaged leader, whose followers stay intact. With a
	// wiped follower instead, the leader's repair would leave one broker of three, and may cause a promotion.
	r.wipe(r.brokers(west))
	r.awaitRecovery()
	r.awaitDropped(west)
	damage := r.flipOnLeader(r.brokers(east))
	r.restore()
	for _, peer := range r.brokers(west) {
		r.expectNoCopy(damage, peer)
	}

	// Only a leader serves clients. The scrubber may get to one flip before the reader, but hardly to all.
	for range 3 {
		r.flipOnLeader(r.brokers(east))
		r.expectFreshRead()
		r.restore()
	}
	// Nobody reads a standby, so this is for the scrubber to find.
	r.flipByte(pick(r.rng, r.brokers(west)))
	r.restore()
	r.tearTail(pick(r.rng, r.brokers(pick(r.rng, []string{east, west}))))
	r.mend()
	r.expectFreshRead()
}
