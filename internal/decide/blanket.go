package decide

// Blanket drops a whole standby in one write, so that no partition waits out its own timeout.
func Blanket(v View, region string) Write {
	var w Write
	w.once(v)
	w.guard(Guard{Key: BlanketKey(region)})
	w.put(BlanketKey(region), Exception{Reason: ReasonLost})
	w.tell(EventDropped, "standby", region, "reason", ReasonLost)
	return w
}

// Itemize takes the next step in trading a standby's blanket exception for one a partition, which
// each partition's leader can then remove (invariant 5). The blanket goes last, and no admission
// lands while it stands, so no partition is uncovered on the way.
func Itemize(v View, region string) []Write {
	blanket := v.Get(BlanketKey(region))
	var writes []Write
	for c := range v.Copies(region) {
		if key := ExceptionKey(region, c.ID); v.Get(key).Revision == 0 {
			var w Write
			w.guard(v.Same(blanket.Key), v.Same(TopicKey(c.Topic.Name)))
			w.put(key, blanket.Value)
			writes = append(writes, w)
		}
	}
	if len(writes) > 0 {
		return writes
	}
	var w Write
	w.guard(v.Same(blanket.Key), Guard{Key: TopicsPrefix, Test: NoPutSince, Revision: v.Revision()})
	w.delete(blanket.Key)
	w.tell(EventItemized, "standby", region)
	return []Write{w}
}
