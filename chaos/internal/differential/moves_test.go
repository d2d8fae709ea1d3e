//go:build compat

package differential

import "github.com/twmb/franz-go/pkg/kmsg"

// playMoves asks for reassignments. With one broker no replica can move, so it compares the refusals, and that
// neither those nor a request for the present replicas change anything.
func playMoves(s *sequence) {
	t := &topics{sequence: s}
	s.createPlain(s.name("a"), 2)
	s.play(20, move{4, t.reassign}, move{1, t.listReassignments})
	t.changed(s.name("a"))
}

func (t *topics) reassign() {
	req := versioned(t.sequence, kmsg.NewPtrAlterPartitionAssignmentsRequest(), 0)
	req.TimeoutMillis, req.AllowReplicationFactorChange = longWait, true
	c := add(&req.Topics)
	c.Topic = t.name("a")
	add(&c.Partitions).Replicas = []int32{brokerID}
	p := add(&c.Partitions)
	p.Partition, p.Replicas = 1, []int32{brokerID}
	t.twist(1, twists{
		"in place":          func() {},
		"same size":         func() { req.AllowReplicationFactorChange = req.Version == 0 },
		"cancel":            func() { p.Replicas = nil },
		"no replicas":       func() { p.Replicas = []int32{} },
		"unknown broker":    func() { p.Replicas = pick(t.sequence, []int32{99}, []int32{-1}, []int32{brokerID, 99}) },
		"standby's broker":  func() { p.Replicas = []int32{standbyID} },
		"broker twice":      func() { p.Replicas = []int32{brokerID, brokerID} },
		"unknown partition": func() { p.Partition = pick[int32](t.sequence, 2, -1) },
		"unknown topic":     func() { c.Topic = t.name("b") },
	})
	t.check(req)
}
