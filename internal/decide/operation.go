package decide

import (
	"time"

	"github.com/holdfast/holdfast/internal/stream"
)

// Operation is a promotion that a person has asked for, and that the elected controller carries out.
// There is at most one. The write that deletes it leaves its outcome in the history.
type Operation struct {
	// ID is random and not 0. A switchover's drain has the same.
	ID int64 `json:"id"`
	// Action is ActionSwitchover or ActionFailover.
	Action string `json:"action"`
	Who    string `json:"who"`
	Why    string `json:"why,omitempty"`
	// From was active in Term, when it was planned.
	From string      `json:"from"`
	To   string      `json:"to"`
	Term stream.Term `json:"term"`
	// Timeout is how long it may take to promote, from when a controller takes it up.
	Timeout  time.Duration `json:"timeout"`
	Accepted Accepted      `json:"accepted"`
	// Steps begins with StepRequested, and its last says how far the operation is.
	Steps []Step `json:"steps"`
}

// Accepted is the loss in the plan that the operator agreed to. It cannot list 50,000 partitions, so
// it dates the plan instead.
type Accepted struct {
	Loss     Loss            `json:"loss"`
	Revision stream.Revision `json:"revision"`
	// Reserved sums the old active's reservations, which only rise. If Growing is set, the plan said
	// that they would.
	Reserved stream.Offset `json:"reserved"`
	Growing  bool          `json:"growing,omitempty"`
	// AsyncStandby is set if the plan was for one.
	AsyncStandby bool `json:"async_standby,omitempty"`
}

// Within narrows a fresh plan's loss to that of an earlier one, so that it allows nothing that either forbids.
func (a Accepted) Within(earlier Accepted) Accepted {
	if a.Loss == LossOutOfSync && earlier.Loss != LossOutOfSync {
		a.Loss = LossAsync
	}
	if a.Revision = min(a.Revision, earlier.Revision); !earlier.Growing {
		a.Reserved, a.Growing = min(a.Reserved, earlier.Reserved), false
	}
	a.AsyncStandby = a.AsyncStandby && earlier.AsyncStandby
	return a
}

// The steps of a promotion.
const (
	StepRequested = "requested"
	// StepDraining and StepBegun are a controller's first, of a switchover and of a failover.
	StepDraining = "draining"
	StepBegun    = "begun"
	// StepLost is the first of an automatic failover.
	StepLost      = "found lost"
	StepPromoted  = "promoted"
	StepProved    = "write acknowledged"
	StepAbandoned = "abandoned"
)

// Operation reports whether one is in progress.
func (v View) Operation() (Operation, bool) {
	op, ok := v.Get(OperationKey).Value.(Operation)
	return op, ok
}

// Last is the operation's latest step.
func (op Operation) Last() Step {
	if len(op.Steps) == 0 {
		return Step{}
	}
	return op.Steps[len(op.Steps)-1]
}
