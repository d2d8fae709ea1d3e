package decide

// CanaryTopic holds the records of the controllers' probes. They are nobody's data, so they count toward
// no lag or loss, and are never salvaged. Their offsets are no more reused than any others.
const CanaryTopic = "__holdfast_canary"

// Guarded reports whether a topic is mirrored, and its records are somebody's.
func (t *Topic) Guarded() bool { return t.Protection != None && t.Name != CanaryTopic }

// AtRisk lists the mirrored topics of which a standby may lack acknowledged records: the async ones
// and, while a standby has any exception, the sync ones too.
func (v View) AtRisk() []*Topic {
	active, excepted := v.Reign().Active, make(map[string]bool)
	var topics []*Topic
	for _, t := range v.Topics() {
		for region := range t.Replicas {
			if region == active || t.Protection == None {
				continue
			}
			if _, asked := excepted[region]; !asked {
				_, excepted[region] = v.AnyException(region)
			}
			if t.Protection == Async || excepted[region] {
				topics = append(topics, t)
				break
			}
		}
	}
	return topics
}

// AnyException returns one of a standby's exceptions, if it has any.
func (v View) AnyException(standby string) (Exception, bool) {
	for r := range v.Under(exceptionsOf(standby)) {
		return r.Value.(Exception), true
	}
	return Exception{}, false
}
