package rehearsal

import (
	"time"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/internal/trust"
)

// expiredCertificate has the operator's expire, and that of a member of etcd that is then restarted.
func expiredCertificate(o *operator) {
	member := o.Processes.In(west).With(deploy.Etcd)[:1]
	o.values["NAME"] = member[0].Name
	o.must(member.Kill())
	for _, s := range o.Operator().Servers() {
		if s.Name == member[0].Name {
			o.must(o.Certificates().IssueServer(s.Name, s.Hosts(), -time.Minute))
		}
	}
	o.expect("holdfast etcd --name "+member[0].Name, badUsage).says("certificate has expired")
	o.run("certificate list", done).says("it expired on")
	o.run("doctor", failed).says(member[0].Name, "expired")
	o.must(o.Certificates().IssueUser(trust.Admin, -time.Minute))
	o.expect("holdfast status", badUsage).says("expired")

	o.run("certificate issue", done)
	o.do("holdfast certificate issue " + trust.Admin)
	o.must(o.Spawn(member))
	o.repeat("status", done)
}
