package rehearsal

import "github.com/holdfast/holdfast/chaos/internal/deploy"

// notScraped is the case of a Prometheus that is blind while the group is well.
func notScraped(o *operator) {
	o.repeat("status", done)
	scrape := o.run("monitoring scrape", done)
	for _, p := range o.Processes {
		scrape.says(p.Name, p.HTTP)
	}
}

// failingCanary has a broker that comes and goes.
func failingCanary(o *operator) {
	broker := o.Processes.In(east).With(deploy.Broker)[:1]
	o.must(broker.Kill())
	o.repeat("status", failed, broker[0].Name+" (DOWN)", "Next")
	o.run("history", done)
	o.must(o.Spawn(broker))
	o.awaitHealth()
}
