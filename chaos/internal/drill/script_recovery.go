package drill

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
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

	member := r.servers.In(west).With(deploy.Etcd)[0].Name
	r.followAct("etcd-quorum-loss", member, strings.NewReplacer("REGION", west, "MEMBER", member))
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
// They go by the named certificate.
func (r *run) followAct(runbook, certificate string, placeholders *strings.Replacer) {
	page, _ := runbooks.Find(runbook)
	_, section, _ := strings.Cut(page.Text, "\n## Act\n")
	section, _, _ = strings.Cut(section, "\n## ")
	ran := false
	for line := range strings.Lines(placeholders.Replace(section)) {
		words, isCommand := strings.CutPrefix(line, "    holdfast ")
		if !isCommand {
			continue
		}
		args := slices.Concat(strings.Fields(words), []string{"--yes"}, r.commandFlags(certificate))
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
