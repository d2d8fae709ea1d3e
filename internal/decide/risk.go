package decide

import "slices"

// CanaryTopic holds the records of the controllers' probes. They are nobody's data, so they count toward
// no lag or loss, and are never salvaged. Their offsets are no more reused than any others.
const CanaryTopic = "__holdfast_canary"

// Guarded reports whether a topic is mirrored, and its records are somebody's.
func (t *Topic) Guarded() bool { return t.Protection != None && t.Name != CanaryTopic }

// AtRisk lists the mirrored topics of which a standby may lack acknowledged records: the async ones
// and, while a standby is async or has any exception, the sync ones too.
func (v View) AtRisk() []*Topic {
	standbys := v.Standbys()
	behind := slices.ContainsFunc(standbys, func(standby string) bool {
		_, excepted := v.AnyException(standby)
		return excepted || v.AsyncStandby(standby)
	})
	return slices.DeleteFunc(slices.Clone(v.Topics()), func(t *Topic) bool {
		return len(standbys) == 0 || t.Protection == None || (t.Protection == Sync && !behind)
	})
}

// AnyException returns one of a standby's exceptions, if it has any.
func (v View) AnyException(standby string) (Exception, bool) {
	for r := range v.Under(exceptionsOf(standby)) {
		return r.Value.(Exception), true
	}
	return Exception{}, false
}
