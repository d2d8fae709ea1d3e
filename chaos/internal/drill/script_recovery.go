package drill

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/runbooks"
)

// recoveredTerm follows term 1 in a recovery.
const recoveredTerm = 101

// lastSite leaves west with one member of etcd and one controller, and follows the runbook.
func lastSite(r *run) {
	r.confirmLeaders(r.chooseLeaders(east))
	// What east has in flight to this worker dies with it, as in zoneLoss.
	worker := r.one(r.servers.In(west).With(deploy.Mirror))
	r.freeze(worker)
	r.sleep(signalDelay)
	r.wipe(r.servers.Outside(west))
	r.expectNoEtcd()
	r.expectSilence(signalDelay)

	r.followAct("etcd-quorum-loss", strings.NewReplacer("REGION", west, "MEMBER", r.servers.In(west).With(deploy.Etcd)[0].Name))
	r.awaitRecovery()
	r.reign = reign{west, recoveredTerm}
	r.expectReign()
	r.expectFreshRead()

	// The one controller must be able to hold elections.
	r.kill(r.one(r.brokers(west)))
	r.awaitRecovery()
	r.awaitShortHanded(west)
	r.restore()
	r.step("etcd has three members again, and %s is the standby", east)
}

// followAct runs the commands of a runbook's Act section as its reader would, answering yes.
func (r *run) followAct(runbook string, placeholders *strings.Replacer) {
	page, _ := runbooks.Find(runbook)
	_, section, _ := strings.Cut(page.Text, "\n## Act\n")
	section, _, _ = strings.Cut(section, "\n## ")
	ran := false
	for line := range strings.Lines(placeholders.Replace(section)) {
		words, isCommand := strings.CutPrefix(line, "    holdfast ")
		if !isCommand {
			continue
		}
		args := append(strings.Fields(words), "--yes", "--config", filepath.Join(r.deployment.Dir, deploy.ConfigFile))
		if out, err := exec.CommandContext(r.ctx, r.config.Executable, args...).CombinedOutput(); err != nil {
			r.must(fmt.Errorf("%s: %w\n%s", strings.TrimSpace(line), err, out))
		}
		ran = true
		r.step("ran %s", strings.TrimSpace(line))
	}
	if !ran {
		r.must(errors.New("runbook " + runbook + " has no command to act with"))
	}
}
