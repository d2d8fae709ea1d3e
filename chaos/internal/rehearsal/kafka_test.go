package rehearsal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/internal/acl"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/lab"
	"github.com/holdfast/holdfast/internal/pair/copying"
	"github.com/holdfast/holdfast/internal/testkafka"
)

const badUsage = 2

var orders = kafka.Partition{Topic: "orders"}

type kafkaSite struct {
	*testkafka.Cluster
	testkafka.Outage
}

// startPair runs two kfake clusters with authorizers, and a worker in each direction.
func startPair(t *testing.T, binary string) *site {
	s := &site{Deployment: &deploy.Deployment{Dir: t.TempDir()}, binary: binary, kafka: map[string]*kafkaSite{}}
	file := "version: 1\ngroup: shop\nregions:\n"
	for _, name := range []string{east, west} {
		k := new(kafkaSite)
		k.Cluster = testkafka.StartGuarded(t, name, k.Option(), kfake.NumBrokers(1))
		s.kafka[name] = k
		file += fmt.Sprintf("  - {name: %s, kind: kafka, bootstrap: %q, sasl: {mechanism: PLAIN, user: admin, password_file: password}}\n", name, k.Bootstrap[0])
	}
	for name, text := range map[string]string{lab.ConfigFile: file, "password": "admin-secret"} {
		if err := os.WriteFile(filepath.Join(s.Dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s.kafka[east].Create(orders.Topic, 2)
	s.kafka[east].Grant(acl.Allow("User:alice", kmsg.ACLOperationWrite, acl.Topic(orders.Topic)))
	s.kafka[east].Produce(testkafka.Numbered(orders, 0, 10)...)
	s.kafka[east].Commit("billing", orders, 4)
	for from, to := range map[string]string{east: west, west: east} {
		testkafka.Go(t, func(ctx context.Context, logger *slog.Logger) error {
			return copying.Run(ctx, copying.Config{
				Source: s.kafka[from].Endpoint, Target: s.kafka[to].Endpoint, Name: to + "-mirror", Logger: logger, Standing: true, FromOrigin: from == east,
			})
		})
	}
	return s
}

// wantOnlyOpen checks that an application can write in one region, and is refused in the other.
func (o *operator) wantOnlyOpen(region string) {
	o.Helper()
	for name, k := range o.kafka {
		if err := k.User("alice").Offer(orders.Topic); (name == region && err != nil) || (name != region && !errors.Is(err, kerr.TopicAuthorizationFailed)) {
			o.Errorf("%s is active, and %s answers a producer with %v", region, name, err)
		}
	}
}

func kafkaSwitchover(o *operator) {
	o.values["ACTIVE"], o.values["STANDBY"], o.values["WHY"] = east, west, "maintenance"
	o.repeat("status", done, "east is active in term 1, serving and mirrored", "asynchronous", "do not retry", "waits for a person")
	o.expect("holdfast switchover --to north", badUsage).says("east or west")
	o.expect("holdfast switchover --to west --topics '('", badUsage).says("--topics")
	o.expect("holdfast switchover --to west --topics ''", badUsage).says("--topics is empty")
	o.expect("holdfast switchover --to west", failed).says("--yes")
	o.run("switchover", done).says("1 topic and 1 group", "fence east", "dry run")
	o.agree("switchover").says("groups landed", "west is active in term 2", o.kafka[west].Bootstrap[0])
	o.wantOnlyOpen(west)
	o.run("history", done).says("switchover from east to west: done, term 2", "maintenance", "No mirrored record was stranded")
	o.repeat("status", done, "west is active in term 2")
	o.do("holdfast switchover --to west -o json").says(`"state": "already-active"`)
	o.agree("switchover")
	o.wantOnlyOpen(east)
}

func kafkaFailover(o *operator) {
	o.values["ACTIVE"], o.values["STANDBY"], o.values["WHY"] = east, west, "fire"
	testkafka.Await(o, func() error {
		if out := o.shell("holdfast status"); out.status != done {
			return errors.New(out.stdout)
		}
		return nil
	})
	o.expect("holdfast failover --to west --yes", failed).says("still serves", "switchover")
	o.kafka[east].Begin()
	o.repeat("status", failed, "NOT SERVING", "at least 0 records as of", "holdfast failover --to west")
	o.expect("holdfast failover --to west --yes", failed).says("--accept-data-loss")
	o.run("failover", done).says("Would be stranded in east", "as of", "dry run")
	o.agree("failover").says("west is active in term 4", "Stranded in east: at least")
	o.run("history", done).says("failover from east to west: done, term 4", "only one cluster's history")
	o.kafka[east].End()
	o.repeat("status", done, "west is active in term 4")
	o.wantOnlyOpen(west)
}

// kafkaFault has someone write to east, which is the standby by now.
func kafkaFault(o *operator) {
	o.values["TOPIC"] = orders.Topic
	o.kafka[east].Produce(testkafka.Numbered(orders, 100, 101)...)
	o.kafka[west].Produce(testkafka.Numbered(orders, 200, 201)...)
	o.repeat("status", failed, "foreign", "holdfast mirror accept")
	o.agree("mirror accept").says("foreign", "salvaged")
	o.repeat("status", done)
}
