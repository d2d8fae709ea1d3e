package rehearsal

import (
	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/failpoint"
)

func diskFull(o *operator) {
	o.values["TOPIC"] = "scratch"
	o.do("holdfast topic create scratch && holdfast topic create ledger")
	o.write("scratch", 10)
	o.write("ledger", 10)
	full := o.Processes.In(east).With(deploy.Broker)[:1]
	o.must(full[0].Arm(failpoint.DiskFull))
	o.write("ledger", 10)
	o.awaitLogged(full, "the disk is full")
	o.awaitLogged(full, "holdfast runbook disk-full")
	o.await("the broker is out of the ISR", func(s failover.Status) bool { return !s.Healthy })

	o.run("status", failed).says("ISR")
	o.run("topic list", done).says("scratch", "ledger")
	o.run("doctor", done).says("store")
	o.run("topic alter", done)
	o.agree("topic delete")
	o.expect("holdfast topic describe scratch", failed)
	o.must(full[0].Disarm(failpoint.DiskFull))
	o.repeat("status", done)
	o.wantRecords("ledger")
	o.wantActive(east, 1)
}
