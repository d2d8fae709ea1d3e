package decide

// CreateTopic adds a topic of a name that v lacks. Its partitions start in sync, for they have no
// exception, and it writes no key for them: their first elections do (invariant 12).
func CreateTopic(v View, t *Topic) Write {
	var w Write
	w.once(v)
	// This covers the name, and keeps the count of partitions that the caller checked.
	w.guard(Guard{Key: TopicsPrefix, Test: NoPutSince, Revision: v.Revision()})
	w.put(TopicKey(t.Name), t)
	w.tell("topic created", "topic", t.Name, "partitions", t.Partitions())
	return w
}

// DeleteTopic removes a topic of v, with every record of its partitions.
func DeleteTopic(v View, t *Topic) Write {
	var w Write
	w.guard(v.Same(ReignKey), v.Same(TopicKey(t.Name)))
	w.delete(TopicKey(t.Name))
	id := Key(t.ID.String())
	for region := range t.Replicas {
		w.Changes = append(w.Changes,
			Change{Key: partitionsOf(region) + id, Prefix: true},
			Change{Key: exceptionsOf(region) + id, Prefix: true})
	}
	w.tell("topic deleted", "topic", t.Name)
	return w
}
