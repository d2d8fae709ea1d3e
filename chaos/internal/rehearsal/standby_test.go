package rehearsal

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/lab"
)

// standbyLoss begins with on_standby_loss: block, and leaves it as continue.
func standbyLoss(o *operator) {
	o.do("holdfast topic create payments")
	o.write("payments", 10)
	standby := o.Processes.In(west)
	o.must(standby.Kill())
	o.must(standby.Wipe())
	o.await("acks have stopped", func(s failover.Status) bool { return s.AcksStopped != nil && *s.AcksStopped })

	o.run("status", failed).says("ACKS STOPPED", "NOT PROTECTED", "NOT POSSIBLE", "holdfast runbook standby-loss")
	path := filepath.Join(o.Dir, lab.ConfigFile)
	config, err := os.ReadFile(path)
	o.must(err)
	o.must(os.WriteFile(path, []byte(strings.Replace(string(config), "on_standby_loss: block", "on_standby_loss: continue", 1)), 0o644))
	for _, p := range append(o.Processes.With(deploy.Controller).Running(), o.Processes.In(east).With(deploy.Broker)...) {
		o.must(deploy.Processes{p}.StopCleanly())
		o.must(o.Spawn(deploy.Processes{p}))
		o.await(p.Name+" is back", func(s failover.Status) bool {
			return s.Serving && s.Regions[0].UnderReplicated == 0 && isUp(s, p.Name)
		})
	}
	o.write("payments", 10)
	o.awaitLogged(o.Processes, "standby dropped")
	o.run("history", done)
	o.values["REGION"] = west
	o.run("standby remove", done).says(west)

	o.must(o.Spawn(standby))
	o.repeat("status", done, "serving and protected")
	o.run("verify", done)
	o.wantRecords("payments")
	o.wantActive(east, 1)
}

func isUp(s failover.Status, name string) bool {
	return slices.ContainsFunc(s.Nodes, func(n failover.NodeStatus) bool { return n.Name == name && n.Up })
}

func mirrorLag(o *operator) {
	o.values = map[string]string{"TOPIC": "clicks", "RECORDS": "100"}
	o.do("holdfast topic create clicks --set holdfast.protection=async --set holdfast.max.stranded=10")
	o.write("clicks", 5)
	o.await("west has confirmed them", func(s failover.Status) bool {
		return s.WouldLose != nil && s.WouldLose.Records != nil && *s.WouldLose.Records == 0
	})
	workers := o.Processes.In(west).With(deploy.Mirror)
	o.must(workers.Kill())
	o.write("clicks", 10)

	o.run("status", failed).says("MIRROR LAG", "UNLINKED", "HELD UP", "10 records", "holdfast runbook mirror-lag")
	o.run("topic describe", done).says("async")
	o.run("topic alter", done)
	o.run("topic alter", done)
	o.awaitSettings("clicks", "holdfast.max.stranded=100 holdfast.priority=0 holdfast.protection=async")
	// Under the old bound these would be acknowledged only by dropping the standby.
	o.write("clicks", 50)
	if s := o.await("etcd answers", func(failover.Status) bool { return true }); !s.Protected {
		o.Errorf("the standby was dropped: %q", s.Problems)
	}

	o.must(o.Spawn(workers))
	o.repeat("status", done, "serving and protected")
	o.run("verify", done)
	o.run("topic alter", done)
	o.awaitSettings("clicks", "holdfast.protection=async")
	o.wantRecords("clicks")
}

// awaitSettings waits because the broker that is asked may not be the one that made the change.
func (o *operator) awaitSettings(topic, want string) {
	o.Helper()
	o.await(topic+" has just the settings "+want, func(failover.Status) bool {
		var described struct {
			Settings []struct {
				Name, Value string
				Default     bool
			}
		}
		o.shell("holdfast topic describe -o json " + topic).decode(&described)
		var chosen []string
		for _, s := range described.Settings {
			if !s.Default {
				chosen = append(chosen, s.Name+"="+s.Value)
			}
		}
		return strings.Join(chosen, " ") == want
	})
}
