package deploy

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/serve"
)

const (
	pollInterval = 50 * time.Millisecond
	// startLimit is how long a deployment has to serve.
	startLimit = 60 * time.Second
	// healthGrace is how much longer a start waits for replicas to catch up, if none was wiped.
	healthGrace = 3 * time.Second
	// answerLimit is how long a process has to answer one /healthz.
	answerLimit = time.Second
)

// Condition says what a status still lacks, or returns nil.
type Condition func(failover.Status) error

// Healthy is the condition that status reports no problem.
func Healthy(s failover.Status) error {
	if !s.Healthy {
		return fmt.Errorf("not healthy: %s", strings.Join(s.Problems, "; "))
	}
	return nil
}

// Status asks the deployment how it is.
func (d *Deployment) Status(ctx context.Context) (failover.Status, error) {
	return d.client.Status(ctx)
}

// Await polls the status until it meets the condition, and returns the last one.
func (d *Deployment) Await(ctx context.Context, limit time.Duration, condition Condition) (failover.Status, error) {
	for deadline := time.Now().Add(limit); ; {
		status, err := d.Status(ctx)
		if err == nil {
			err = condition(status)
		}
		if err == nil {
			return status, nil
		}
		if time.Now().After(deadline) {
			return status, fmt.Errorf("after %v: %w", limit, err)
		}
		if err := pause(ctx); err != nil {
			return status, err
		}
	}
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(pollInterval):
		return nil
	}
}

// occasion is what the disks say about a start.
type occasion int

const (
	firstStart occasion = iota
	restart
	// afterWipe has a copy ahead of it, which takes as long as there is data.
	afterWipe
)

func (d *Deployment) occasion() occasion {
	disks := d.Processes.With(Broker, Etcd)
	empty := disks.Where(func(p *Process) bool {
		entries, err := os.ReadDir(p.DataDir)
		return err != nil || len(entries) == 0
	})
	switch len(empty) {
	case len(disks):
		return firstStart
	case 0:
		return restart
	}
	return afterWipe
}

// awaitStart waits for service, and gives up as soon as a process that was started ends.
func (d *Deployment) awaitStart(ctx context.Context, o occasion) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	for _, p := range d.Started {
		// The goroutine has a copy, because a later start gives the process another child.
		go func(p Process) {
			select {
			case <-p.child.exited:
				cancel(p.exitError())
			case <-ctx.Done():
			}
		}(*p)
	}

	var served time.Time
	var err error
	d.StatusAtStart, err = d.Await(ctx, startLimit, func(s failover.Status) error {
		if !s.Serving || o == firstStart && !s.Protected {
			return fmt.Errorf("not serving and protected: %s", strings.Join(s.Problems, "; "))
		}
		if silent := d.Started.Where(func(p *Process) bool { return !listed(s, p) || !d.answers(ctx, p) }); len(silent) > 0 {
			return fmt.Errorf("no answer from %v", silent)
		}
		if served.IsZero() {
			served = time.Now()
		}
		if o == afterWipe || time.Since(served) > healthGrace {
			return nil
		}
		return Healthy(s)
	})
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("the deployment is not up %w\nits logs are in %s", err, filepath.Join(d.Dir, logFolder))
	}
	return context.Cause(ctx)
}

func listed(s failover.Status, p *Process) bool {
	return p.Role == WAN || // the status knows nothing of it
		slices.ContainsFunc(s.Nodes, func(n failover.NodeStatus) bool { return n.Name == p.Name && n.Up }) ||
		slices.ContainsFunc(s.Etcd, func(m failover.EtcdStatus) bool { return m.Name == p.Name && m.Healthy })
}

// answers asks the process itself, since the status may still list its predecessor.
func (d *Deployment) answers(ctx context.Context, p *Process) bool {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	probe := "/healthz"
	if p.Role == Gateway {
		probe = "/readyz" // The status says nothing of whether it reaches the brokers.
	}
	answer, err := serve.Open(ctx, d.member.Identity(), p.HTTP, probe, nil)
	return err == nil && answer.Close() == nil
}
