package stream

// Marks are what the two ends of a stream tell each other of a log, beside its end.
type Marks struct {
	// Start is the first offset that clients may read. A sink gives the one that is durable, in its
	// whole ISR if it is a standby's leader.
	Start Offset
	// Held, from a source, is where cleaning stops: all below it is visible, belongs to no open
	// transaction, and is with every standby (invariant 10).
	Held Offset
	// Clean is how far compaction has come: from a sink, in it and all its followers; from a source,
	// in every replica of every region. No replica can then be sent a value that a tombstone below
	// it deletes, or a record that a marker below it decides, so those may go.
	Clean Offset
	// Visible is what a follower may show to consumers. Only the active leader gives it, and only to
	// followers in other zones.
	Visible Offset
	// Offloaded, from a leader to its followers, is how far their object store has the log: they may delete their files
	// below it. From a standby's leader it is 0, or what that must upload before it has room for more offloaded records.
	Offloaded Offset
}

// All lists the marks in the order in which a link carries them.
func (m *Marks) All() [5]*Offset {
	return [...]*Offset{&m.Start, &m.Held, &m.Clean, &m.Visible, &m.Offloaded}
}
