// Package failpoint lets a drill cause the faults that need root or exact timing from outside: a
// full disk, a failed sync, a crash between two steps.
//
// It is off unless HOLDFAST_FAILPOINTS names a folder. A point is armed while its file is there.
package failpoint

import (
	"os"
	"path/filepath"
	"syscall"
)

// Variable is the environment variable that names the folder.
const Variable = "HOLDFAST_FAILPOINTS"

// A broker's points.
const (
	// DiskFull refuses whatever would take more space.
	DiskFull = "disk-full"
	// SyncFails fails every sync.
	SyncFails = "sync-fails"
)

// A controller's points. Each fires once.
const (
	AfterTakeOver   = "after-take-over"
	BeforeMarkDown  = "before-mark-down"
	AfterMarkDown   = "after-mark-down"
	BeforePromotion = "before-promotion"
	AfterPromotion  = "after-promotion"
	WhileItemizing  = "while-itemizing"
)

// PromotionSteps lists a controller's points in the order in which a failover reaches them. The
// first needs the elected controller to have died, and the last the old active to return.
var PromotionSteps = []string{AfterTakeOver, BeforeMarkDown, AfterMarkDown, BeforePromotion, AfterPromotion, WhileItemizing}

var folder = os.Getenv(Variable)

// Enabled reports whether any point can be armed in this process.
func Enabled() bool { return folder != "" }

// Path is the file that arms one server's point.
func Path(dir, node, name string) string { return filepath.Join(dir, node+"."+name) }

// Armed reports whether a server's point is armed now.
func Armed(node, name string) bool {
	if !Enabled() {
		return false
	}
	_, err := os.Stat(Path(folder, node, name))
	return err == nil
}

// Crash disarms the point and ends the process with SIGKILL, if the point is armed.
func Crash(node, name string) {
	if Enabled() && os.Remove(Path(folder, node, name)) == nil {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL) // A process may always signal itself.
		select {}
	}
}
