package operate

import (
	"context"
	"net/http"
	"time"

	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/valid"
	"github.com/holdfast/holdfast/metadata"
)

// The on-call routes that change something. A command whose certificate is no member's calls them, and the
// controller then runs the code that a member's command runs itself.
const (
	switchoverPath = "/v1/switchover"
	failoverPath   = "/v1/failover"
	pausePath      = "/v1/pause"
	resumePath     = "/v1/resume"
)

// Routes are for a group whose store is running.
func Routes(g *reach.Group) serve.Routes {
	move := func(forced bool) serve.Route {
		return metadata.OnCall(g.Topology, func(ctx context.Context, who string, q moveRequest) (any, error) {
			return serveMove(ctx, g, forced, who, q)
		})
	}
	return serve.Routes{
		"POST " + switchoverPath: move(false),
		"POST " + failoverPath:   move(true),
		"POST " + standbyPath: metadata.OnCall(g.Topology, func(ctx context.Context, who string, q StandbyChange) (any, error) {
			return ChangeStandby(ctx, g, who, q)
		}),
		"POST " + pausePath: metadata.OnCall(g.Topology, func(ctx context.Context, who string, q pauseRequest) (any, error) {
			if q.Reason == "" {
				return nil, serve.Refuse(http.StatusBadRequest, "give a reason, for whoever finds the pause")
			}
			if err := valid.Reason(q.Reason); err != nil {
				return nil, err
			}
			return beginPause(ctx, g, who, q)
		}),
		"POST " + resumePath: metadata.OnCall(g.Topology, func(ctx context.Context, who string, q pauseRequest) (any, error) {
			if err := valid.Reason(q.Reason); err != nil {
				return nil, err
			}
			return endPause(ctx, g, who, q)
		}),
	}
}

type moveRequest struct {
	To             string  `json:"to"`
	ExpectActive   string  `json:"expect_active,omitempty"`
	AcceptDataLoss bool    `json:"accept_data_loss,omitempty"`
	Reason         string  `json:"reason,omitempty"`
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty"`
	DryRun         bool    `json:"dry_run,omitempty"`
	// ID, if set, is the operation's. A request with the ID of one that has ended begins no other.
	ID int64 `json:"id,omitempty"`
	// Agreed is the plan that a person was shown. It can only narrow the controller's own.
	Agreed *agreement `json:"agreed,omitempty"`
}

type agreement struct {
	Term     stream.Term     `json:"term"`
	Accepted decide.Accepted `json:"accepted"`
}

type moveAnswer struct {
	// Plan is nil if the operation of that ID has ended or promoted already.
	Plan *Plan `json:"plan"`
	// Operation is 0 if there is none to follow.
	Operation int64 `json:"operation"`
}

func (q moveRequest) check(forced bool) error {
	switch {
	case q.To == "":
		return serve.Refuse(http.StatusBadRequest, `name the region to make active with "to"`)
	case q.TimeoutSeconds < MinMoveTimeout.Seconds() || q.TimeoutSeconds > MaxMoveTimeout.Seconds():
		return serve.Refuse(http.StatusBadRequest, "timeout_seconds is out of range; choose from %v to %v", MinMoveTimeout.Seconds(), MaxMoveTimeout.Seconds())
	case q.ID < 0 || q.ID > maxOperationID:
		return serve.Refuse(http.StatusBadRequest, "id is out of range; choose from 1 to %d", int64(maxOperationID))
	case q.AcceptDataLoss && !forced:
		return serve.Refuse(http.StatusBadRequest, "a switchover loses nothing, so it takes no accept_data_loss")
	}
	return valid.Reason(q.Reason)
}

// serveMove returns once the operation is in etcd. The elected controller carries it out.
func serveMove(ctx context.Context, g *reach.Group, forced bool, who string, q moveRequest) (a moveAnswer, err error) {
	if q.TimeoutSeconds == 0 {
		q.TimeoutSeconds = DefaultMoveTimeout.Seconds()
	}
	if err := q.check(forced); err != nil {
		return a, err
	}
	plan, err := PlanMove(ctx, g, Move{
		Forced: forced, To: q.To, ExpectActive: q.ExpectActive, AcceptDataLoss: q.AcceptDataLoss,
		Who: who, Why: q.Reason, Timeout: time.Duration(q.TimeoutSeconds * float64(time.Second)),
	})
	if _, ended := g.Store.View().EntryOf(q.ID); ended && q.ID != 0 {
		return moveAnswer{Operation: q.ID}, nil
	}
	if err != nil && (!q.DryRun || plan.State != PlanNeedsConsent) {
		return a, err
	}
	if a = (moveAnswer{Plan: &plan, Operation: plan.operation.ID}); q.DryRun || plan.State != PlanReady {
		return a, nil
	}
	op := plan.operation
	if q.Agreed != nil {
		op.Term, op.Accepted = q.Agreed.Term, op.Accepted.Within(q.Agreed.Accepted)
	}
	if q.ID == 0 {
		q.ID = newOperationID()
	}
	a.Operation, err = submit(ctx, g, op, q.ID)
	return a, err
}

// requestMove is submit, by way of a controller.
func requestMove(ctx context.Context, g *reach.Group, p Plan, id int64) (int64, error) {
	op, path := p.operation, switchoverPath
	if op.Action == decide.ActionFailover {
		path = failoverPath
	}
	var a moveAnswer
	err := g.Store.Request(ctx, path, moveRequest{
		To: op.To, AcceptDataLoss: p.acceptsLoss, Reason: op.Why, TimeoutSeconds: op.Timeout.Seconds(),
		ID: id, Agreed: &agreement{op.Term, op.Accepted},
	}, &a)
	return a.Operation, err
}

type pauseRequest struct {
	Reason string `json:"reason,omitempty"`
	// Since, if set, is the seq of the last entry that the caller had seen. A request that comes late, or
	// twice, then changes nothing after a later resume.
	Since *int64 `json:"since,omitempty"`
}

func (q pauseRequest) overtaken(v *metadata.View) bool {
	for _, e := range v.History() {
		if q.Since != nil && e.Seq > *q.Since && e.Action == decide.ActionResume {
			return true
		}
	}
	return false
}

// requestPause is pause or resume, by way of a controller.
func requestPause(ctx context.Context, g *reach.Group, path, why string) (result PauseResult, err error) {
	v, err := g.Current(ctx)
	if err != nil {
		return result, err
	}
	err = g.Store.Request(ctx, path, pauseRequest{Reason: why, Since: new(v.LastSeq())}, &result)
	return result, err
}
