package regions

import "github.com/holdfast/holdfast/internal/vitals"

// Vitals is how the named server tells of itself, in its metrics and to `holdfast doctor`.
func (t *Topology) Vitals(name string) vitals.Server {
	s, _ := find("server", name, t.Servers()) // It is running, so it is there.
	return vitals.Server{
		Group: t.Group, Name: name, Role: s.Role, Region: s.Region, DataDir: s.DataDir,
		Self: t.Identity(), List: t.ListDigest, Unapplied: t.unapplied,
	}
}
