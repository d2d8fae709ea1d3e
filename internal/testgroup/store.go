package testgroup

import "os"

// StopStore takes a region's object store away, with its objects kept, until RunStore.
func (g *Group) StopStore(region string) {
	g.t.Helper()
	folder := g.Topology.ObjectStore(region).Folder
	if err := os.Rename(folder, folder+".stopped"); err != nil {
		g.t.Fatal(err)
	}
}

// RunStore undoes StopStore.
func (g *Group) RunStore(region string) {
	g.t.Helper()
	folder := g.Topology.ObjectStore(region).Folder
	if err := os.Rename(folder+".stopped", folder); err != nil {
		g.t.Fatal(err)
	}
}
