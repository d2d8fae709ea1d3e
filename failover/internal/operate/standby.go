package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/holdfast/holdfast/failover/internal/reach"
	"github.com/holdfast/holdfast/failover/internal/status"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/valid"
	"github.com/holdfast/holdfast/metadata"
	"github.com/holdfast/holdfast/regions"
)

const standbyPath = "/v1/standby"

// The actions of a [StandbyChange].
const (
	AddStandby    = "add"
	RemoveStandby = "remove"
	SetStandby    = "set"
)

// StandbyChange asks for a region to be added to the group or removed from it, or for its mode to be set.
type StandbyChange struct {
	Action string `json:"action"`
	Region string `json:"region"`
	// Mode is regions.Sync or regions.Async. To add without one takes the configuration's.
	Mode   string `json:"mode,omitempty"`
	Reason string `json:"reason,omitempty"`
	DryRun bool   `json:"dry_run,omitempty"`
	// Since, if set, is the plan's Seq. The change is refused if a promotion or another such change has followed.
	Since *int64 `json:"since,omitempty"`
}

// StandbyPlan is what a change would do, or has done.
type StandbyPlan struct {
	Action string `json:"action"`
	Region string `json:"region"`
	Mode   string `json:"mode,omitempty"`
	Active string `json:"active"`
	// Needed is false if the group was already as asked, and Changed is set once the change is in etcd.
	Needed   bool     `json:"needed"`
	Changed  bool     `json:"changed"`
	Warnings []string `json:"warnings"`
	// Seq is that of the history's last entry, as the plan was made.
	Seq int64 `json:"seq"`
}

func (q StandbyChange) check() error {
	switch {
	case !slices.Contains([]string{AddStandby, RemoveStandby, SetStandby}, q.Action):
		return serve.Refuse(http.StatusBadRequest, "action is %.100q; use add, remove or set", q.Action)
	case q.Region == "":
		return serve.Refuse(http.StatusBadRequest, `name the standby with "region"`)
	case q.Action == RemoveStandby && q.Mode != "":
		return serve.Refuse(http.StatusBadRequest, "a removal takes no mode")
	case q.Mode != regions.Sync && q.Mode != regions.Async && (q.Mode != "" || q.Action == SetStandby):
		return serve.Refuse(http.StatusBadRequest, "mode is %.100q; use sync or async", q.Mode)
	}
	return valid.Reason(q.Reason)
}

// ChangeStandby plans a change and, unless it is a dry run, makes it. The controllers then do the rest.
func ChangeStandby(ctx context.Context, g *reach.Group, who string, q StandbyChange) (plan StandbyPlan, err error) {
	if err := q.check(); err != nil {
		return plan, err
	}
	if g.Store.Relayed() && !q.DryRun {
		err = g.Store.Request(ctx, standbyPath, q, &plan)
		return plan, err
	}
	if plan, err = planStandby(ctx, g, q); err != nil || q.DryRun || !plan.Needed {
		return plan, err
	}
	q.Mode, q.Since = plan.Mode, cmp.Or(q.Since, &plan.Seq)
	entry := decide.Entry{Action: decide.ActionStandby, Who: who, Why: q.Reason, At: time.Now(), Detail: map[string]string{
		AddStandby:    fmt.Sprintf("%s was added, as %s", q.Region, q.Mode),
		RemoveStandby: q.Region + " was removed",
		SetStandby:    fmt.Sprintf("%s was made %s", q.Region, q.Mode),
	}[q.Action]}
	err = g.Watching(ctx, func(ctx context.Context) error {
		return g.WriteUntil(ctx, func(v *metadata.View) (*decide.Write, error) {
			switch w, err := standbyWrite(g, v, q); {
			case errors.Is(err, decide.ErrUnchanged):
				plan.Changed = true
				return nil, nil
			case err != nil:
				return nil, err
			case regroupedSince(v, *q.Since):
				return nil, errors.New("a region has been promoted, added, removed or changed since the plan; see `holdfast history`, and run the command again")
			default:
				return new(decide.Recorded(v.View, w, entry)), nil
			}
		})
	})
	return plan, err
}

func regroupedSince(v *metadata.View, seq int64) bool {
	return slices.ContainsFunc(v.History(), func(e decide.Entry) bool {
		return e.Seq > seq && (e.Action == decide.ActionStandby || e.Stranding != nil)
	})
}

// planStandby gives brokers that were just started, or just removed, a moment to be ready.
func planStandby(ctx context.Context, g *reach.Group, q StandbyChange) (StandbyPlan, error) {
	for deadline := time.Now().Add(reach.WriteLimit / 2); ; {
		v, err := g.Current(ctx)
		if err != nil {
			return StandbyPlan{}, err
		}
		// A region that is lost for good may have left the file before it leaves the group.
		if !v.Belongs(q.Region) && (q.Action != RemoveStandby || !v.Remembers(q.Region)) {
			if err := g.KnownCluster(q.Region); err != nil {
				return StandbyPlan{}, err
			}
		}
		if q.Action == AddStandby {
			q.Mode = cmp.Or(q.Mode, clusterNamed(g, q.Region).Mode, regions.Sync)
		}
		_, err = standbyWrite(g, v, q)
		plan := StandbyPlan{Action: q.Action, Region: q.Region, Mode: q.Mode, Active: v.Active(), Needed: err == nil, Warnings: []string{}, Seq: v.LastSeq()}
		switch {
		case err == nil:
			plan.Warnings = standbyWarnings(g, v, q)
			return plan, nil
		case errors.Is(err, decide.ErrUnchanged):
			return plan, nil
		case !errors.Is(err, decide.ErrNotYet) || time.Now().After(deadline) || !metadata.Pause(ctx, v, metadata.RetryAfter):
			return StandbyPlan{}, err
		}
	}
}

func clusterNamed(g *reach.Group, name string) regions.Region {
	for _, region := range g.Topology.Clusters() {
		if region.Name == name {
			return region
		}
	}
	return regions.Region{Name: name}
}

func standbyWrite(g *reach.Group, v *metadata.View, q StandbyChange) (decide.Write, error) {
	async, block := q.Mode == regions.Async, g.Topology.Policy.OnStandbyLoss == regions.Block
	switch q.Action {
	case RemoveStandby:
		return decide.RemoveStandby(v.View, q.Region, block)
	case SetStandby:
		return decide.SetStandby(v.View, q.Region, async, block)
	}
	return decide.AddStandby(v.View, reach.Cluster(clusterNamed(g, q.Region)), async)
}

func standbyWarnings(g *reach.Group, v *metadata.View, q StandbyChange) []string {
	warnings := []string{}
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	if q.Region == v.Active() {
		warn("%s is active, so this counts only once it is a standby", q.Region)
		return warnings
	}
	others := slices.DeleteFunc(v.Standbys(), func(standby string) bool { return standby == q.Region })
	protects := func(standby string) bool { return decide.Protects(v.View, standby, v.Live) == nil }
	switch blocks := g.Topology.Policy.OnStandbyLoss == regions.Block; {
	case slices.ContainsFunc(others, protects):
	case blocks:
		warn("on_standby_loss is block, and no other standby protects the group, so acks stop until one is in sync")
	case q.Mode != regions.Sync:
		warn("no other standby protects the group, so nothing fails over by itself")
	}
	if q.Action == RemoveStandby && status.MayHoldStranded(v.View, q.Region) {
		warn("%s may hold stranded records; they are salvaged only if its brokers run again, with their disks, and are in the configuration", q.Region)
	}
	return warnings
}
