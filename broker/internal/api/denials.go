package api

import (
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/acl"
)

const (
	// In each denialPeriod the log has a denial once, and at most so many of one principal, and of all.
	denialPeriod                          = time.Minute
	maxDenialsOfPrincipal, maxDenialLines = 10, 100
	// maxLoggedName is as much of a client's name for a resource as is kept.
	maxLoggedName = 256
)

type denial struct {
	principal, host string
	op              kmsg.ACLOperation
	resource        acl.Pattern
}

// denials logs what the ACLs refuse, without letting a client fill the log, or crowd out the others.
type denials struct {
	mu     sync.Mutex
	since  time.Time
	logged map[denial]bool
	lines  map[string]int // by principal
	// unlogged counts those that were left out since the last line.
	unlogged int
}

func (ds *denials) note(logger *slog.Logger, now time.Time, d denial) {
	if len(d.resource.Name) > maxLoggedName {
		d.resource.Name = strings.Clone(d.resource.Name[:maxLoggedName])
	}
	if unlogged, due := ds.admit(now, d); due {
		logger.Warn("denied a request", "principal", d.principal, "host", d.host, "operation", d.op.String(),
			"resource_type", d.resource.Kind.String(), "resource", d.resource.Name, "unlogged", unlogged)
	}
}

func (ds *denials) admit(now time.Time, d denial) (unlogged int, due bool) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if ds.logged == nil || now.Sub(ds.since) >= denialPeriod {
		ds.since, ds.logged, ds.lines = now, map[denial]bool{}, map[string]int{}
	}
	if ds.logged[d] || ds.lines[d.principal] == maxDenialsOfPrincipal || len(ds.logged) == maxDenialLines {
		ds.unlogged++
		return 0, false
	}
	ds.logged[d] = true
	ds.lines[d.principal]++
	unlogged, ds.unlogged = ds.unlogged, 0
	return unlogged, true
}
