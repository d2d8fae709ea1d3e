package decide

import (
	"slices"

	"github.com/holdfast/holdfast/internal/stream"
)

// Guarded reports whether a topic is mirrored, and its records are somebody's.
func (t *Topic) Guarded() bool { return t.Protection != None && t.Name != stream.CanaryTopic }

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
