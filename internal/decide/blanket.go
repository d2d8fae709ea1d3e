package decide

// Blanket drops a whole standby in one write, so that no partition waits out its own timeout. It does
// not land during a drain towards that standby.
func Blanket(v View, region string) Write {
	var w Write
	w.once(v)
	drain := Guard{Key: DrainKey}
	if v.Drain().To != region {
		drain = v.Same(DrainKey)
	}
	w.guard(Guard{Key: BlanketKey(region)}, drain)
	w.put(BlanketKey(region), Exception{Reason: ReasonLost})
	w.tell(EventDropped, "standby", region, "reason", ReasonLost, "see", "holdfast runbook standby-loss")
	return w
}

// Itemize takes the next step in trading a standby's blanket exceptions, its own and its topics',
// for one a partition, which each partition's leader can then remove (invariant 5). A blanket goes
// last, and no admission lands while it stands, so no partition is uncovered on the way.
func Itemize(v View, region string) []Write {
	if v.Blanketed(region) {
		writes, last := itemize(v, region, BlanketKey(region), v.Topics()...)
		if last {
			writes[0].tell(EventItemized, "standby", region)
		}
		return writes
	}
	var writes []Write
	for _, t := range v.Topics() {
		if key := topicBlanketKey(region, t.ID); v.Get(key).Revision != 0 {
			more, _ := itemize(v, region, key, t)
			writes = append(writes, more...)
		}
	}
	return writes
}

func itemize(v View, region string, blanket Key, topics ...*Topic) (writes []Write, last bool) {
	// A demotion replaces the exceptions that were there, or [View.Rejoining] would miss it.
	demoted := Exception{Reason: ReasonDemoted}
	due := func(has Record) bool {
		return has.Revision == 0 || (v.Get(blanket).Value == demoted && has.Value != demoted)
	}
	for _, t := range topics {
		for i := range int32(t.Partitions()) {
			if key := ExceptionKey(region, v.Copy(region, t, i).ID); t.Protection != None && due(v.Get(key)) {
				var w Write
				w.guard(v.Same(blanket), v.Same(TopicKey(t.Name)))
				w.put(key, v.Get(blanket).Value)
				writes = append(writes, w)
			}
		}
	}
	if len(writes) > 0 {
		return writes, false
	}
	var w Write
	w.guard(v.Same(blanket), Guard{Key: TopicsPrefix, Test: NoPutSince, Revision: v.Revision()})
	w.delete(blanket)
	return []Write{w}, true
}
