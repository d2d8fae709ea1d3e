package rehearsal

import (
	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/failover"
)

func etcdTotalLoss(o *operator) {
	o.values["REGION"], o.values["FILE"] = east, "saved.snapshot"
	o.certificate = o.Certificates().Certificate(o.Processes.In(east).With(deploy.Broker)[0].Name)
	o.do("holdfast topic create accounts")
	o.write("accounts", 10)
	o.do("holdfast etcd snapshot saved.snapshot")
	o.expect("holdfast recover --to west --accept-data-loss --yes", failed).says("switchover", "failover")
	members := o.Processes.With(deploy.Etcd)
	o.must(members.Kill())
	o.must(members.Wipe())
	o.must(o.Spawn(members))
	o.awaitLogged(o.Processes.With(deploy.Broker), "has lost this group's metadata")
	o.write("accounts", 10)

	o.run("status", failed)
	o.run("recover", done).says("east was active in term 1", "dry run")
	o.expect("holdfast recover --to east --yes", failed).says("--accept-data-loss")
	o.agree("recover").says("east is serving")
	o.repeat("status", done)
	o.run("topic list", done).says("accounts")
	o.run("etcd restore", done).says("0 lacking", "Nothing comes back")
	o.wantRecords("accounts")
	o.wantActive(east, 101)
}

// etcdQuorumLoss follows etcdTotalLoss, so it is also a second recovery.
func etcdQuorumLoss(o *operator) {
	o.values["REGION"], o.values["MEMBER"] = west, o.Processes.In(west).With(deploy.Etcd)[0].Name
	o.certificate = o.Certificates().Certificate(o.values["MEMBER"])
	o.expect("holdfast etcd reset --yes --name "+o.values["MEMBER"], failed).says("has a quorum")
	lost := o.Processes.Outside(west)
	o.must(lost.Kill())

	o.run("status", failed).says("quorum")
	o.run("recover", done).says("every protected message", "holdfast etcd reset --name "+o.values["MEMBER"])
	o.agree("etcd reset")
	recovery := o.next("recover") + " --yes"
	o.expect(recovery, done).says("west is serving")
	o.do(recovery).says("Nothing to do")
	o.run("status", failed).says(west, "201")
	o.wantRecords("accounts")

	o.must(lost.With(deploy.Etcd).Wipe())
	o.must(o.Spawn(lost))
	o.repeat("status", done)
	o.await("east is the standby", func(s failover.Status) bool { return s.Protected && s.Active == west && s.Term == 201 })
}
