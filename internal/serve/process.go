package serve

import (
	"context"
	"net/http"
	"net/http/pprof"

	"github.com/holdfast/holdfast/internal/trust"
)

// ProfilePath has Go's profiles, if [Process.Profiles] is set.
const ProfilePath = "/debug/pprof/"

// maxProfiles is how many may be taken at once.
const maxProfiles = 2

// Process is what the command line tells [HTTP], whichever role it serves.
type Process struct {
	Version string
	// Profiles serves [ProfilePath] to operators.
	Profiles bool
}

type processKey struct{}

// In returns a context in which servers are part of the process.
func (p Process) In(ctx context.Context) context.Context {
	return context.WithValue(ctx, processKey{}, p)
}

func processOf(ctx context.Context) Process {
	p, _ := ctx.Value(processKey{}).(Process)
	return p
}

// routes leave out pprof's cmdline, which may hold a secret.
func (p Process) routes() Routes {
	if !p.Profiles {
		return nil
	}
	profiles := http.NewServeMux()
	profiles.HandleFunc(ProfilePath, pprof.Index)
	profiles.HandleFunc(ProfilePath+"profile", pprof.Profile)
	profiles.HandleFunc(ProfilePath+"trace", pprof.Trace)
	return Routes{"GET " + ProfilePath: For(trust.Operator, AtMost(maxProfiles, http.StatusServiceUnavailable, profiles))}
}
