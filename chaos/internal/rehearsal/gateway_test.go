package rehearsal

import "github.com/holdfast/holdfast/chaos/internal/deploy"

// gatewayLoss loses a site's only gateway.
func gatewayLoss(o *operator) {
	gateway := o.Processes.With(deploy.Gateway)
	name := gateway[0].Name
	o.values["NAME"] = name
	o.must(gateway.Kill())
	o.repeat("status", failed, "serving and protected", "0/1 up", name)
	o.run("doctor", failed).says(name)

	// A server does not return, so the deployment runs the line, and owns the process.
	if line := o.next("gateway"); line != "holdfast gateway --name "+name {
		o.Fatalf("the page starts the gateway with %q", line)
	}
	o.must(o.Spawn(gateway))
	o.awaitHealth()
}
