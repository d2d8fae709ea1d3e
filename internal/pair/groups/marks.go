package groups

import (
	"context"
	"maps"
	"strings"

	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/stream"
)

// marksTable is on the Notes page, by a topic's name in this cluster, a space and a group.
var marksTable = ledger.Table[topicMarks]("group-marks")

// topicMarks are one group's in one topic. They hold only for these ids.
type topicMarks struct {
	SourceID   stream.TopicID `json:"source_id"`
	TargetID   stream.TopicID `json:"target_id"`
	Partitions map[int32]mark `json:"partitions"`
}

type marksKey struct{ topic, group string }

func (k marksKey) String() string { return k.topic + " " + k.group }

// marks are a ledger's. Only the steward writes them, so it reads them once.
type marks struct {
	all map[marksKey]*topicMarks
	// changed are not yet stored. Their values are ours to change; the rest are shared with the ledger.
	changed map[marksKey]bool
}

func readMarks(l *ledger.Ledger) (marks, error) {
	m := marks{map[marksKey]*topicMarks{}, map[marksKey]bool{}}
	stored, err := marksTable.All(l)
	for name, value := range stored {
		topic, group, _ := strings.Cut(name, " ")
		m.all[marksKey{topic, group}] = value
	}
	return m, err
}

func (m marks) get(k marksKey, index int32, source, target stream.TopicID) mark {
	if t := m.all[k]; t != nil && t.SourceID == source && t.TargetID == target {
		return t.Partitions[index]
	}
	return mark{}
}

func (m marks) set(group string, r *route, to mark) {
	k := marksKey{r.target.Topic, group}
	if m.get(k, r.target.Index, r.sourceID, r.targetID) == to {
		return
	}
	switch t := m.all[k]; {
	case t == nil || t.SourceID != r.sourceID || t.TargetID != r.targetID:
		m.all[k] = &topicMarks{r.sourceID, r.targetID, map[int32]mark{}}
	case !m.changed[k]:
		m.all[k] = &topicMarks{r.sourceID, r.targetID, maps.Clone(t.Partitions)}
	}
	m.all[k].Partitions[r.target.Index], m.changed[k] = to, true
}

func (m marks) forget(k marksKey) {
	delete(m.all, k)
	m.changed[k] = true
}

// store writes what has changed, if anything has.
func (m marks) store(ctx context.Context, pen *ledger.Pen) error {
	if len(m.changed) == 0 {
		return nil
	}
	var records [][]ledger.Record
	for k := range m.changed {
		record := marksTable.Delete(k.String())
		if t := m.all[k]; t != nil {
			record = marksTable.Put(k.String(), *t)
		}
		records = append(records, []ledger.Record{record})
	}
	clear(m.changed)
	return pen.WriteGroups(ctx, records...)
}
