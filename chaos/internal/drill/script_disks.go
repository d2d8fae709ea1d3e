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
	// A broker does not always lead what it has damaged, so each of the active's has a turn.
	for _, broker := range shuffled(r.rng, append(r.brokers(east), pick(r.rng, r.brokers(west)))) {
		r.flipByte(broker)
		r.expectFreshRead()
		r.restore()
	}
	r.tearTail(pick(r.rng, r.brokers(pick(r.rng, []string{east, west}))))
	r.mend()
	r.expectFreshRead()
}
