package decide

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
