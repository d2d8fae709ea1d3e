package rehearsal

import (
	"slices"
	"testing"
	"time"

	"github.com/holdfast/holdfast/regions"
	"github.com/holdfast/holdfast/runbooks"
)

// A story is one deployment, and the pages that are followed on it in turn. Each case brings about
// its page's trouble in the deployment that the one before has left.
type story struct {
	name   string
	policy regions.Policy
	// paired makes it two Kafka clusters.
	paired   bool
	secure   bool
	gateways int
	cases    []pageCase
}

type pageCase struct {
	page   string
	follow func(*operator)
}

// hasty shortens the wait for a standby's drop.
var hasty = regions.StandbyPolicy{Timeout: 3 * time.Second}

var stories = []story{
	{name: "etcd is lost", secure: true, cases: []pageCase{
		{"expired-certificate", expiredCertificate},
		{"etcd-total-loss", etcdTotalLoss},
		{"etcd-quorum-loss", etcdQuorumLoss},
	}},
	// The canary writes to a sync topic, so it would get west dropped while mirror-lag has no workers.
	{name: "east stays up", gateways: 1, policy: regions.Policy{OnStandbyLoss: regions.Block, Standby: hasty, Canary: regions.CanaryPolicy{Disabled: true}}, cases: []pageCase{
		{"not-scraped", notScraped},
		{"gateway-loss", gatewayLoss},
		{"disk-full", diskFull},
		{"standby-loss", standbyLoss},
		{"mirror-lag", mirrorLag},
		{"switchover", switchover},
	}},
	{name: "east is lost twice", policy: regions.Policy{Standby: hasty, Salvage: regions.SalvagePolicy{ResendWait: time.Second}}, cases: []pageCase{
		{"canary", failingCanary},
		{"zone-loss", zoneLoss},
		{"failback", failback},
		{"forced-failover", forcedFailover},
		{"salvage", salvage},
	}},
	{name: "both are Kafka", paired: true, cases: []pageCase{
		{"kafka-switchover", kafkaSwitchover},
		{"kafka-failover", kafkaFailover},
		{"kafka-fault", kafkaFault},
	}},
}

func TestEveryRunbookHasACase(t *testing.T) {
	for _, p := range runbooks.All() {
		if !slices.ContainsFunc(stories, func(s story) bool {
			return slices.ContainsFunc(s.cases, func(c pageCase) bool { return c.page == p.Name })
		}) {
			t.Errorf("no story follows runbook %s", p.Name)
		}
	}
}

func TestRunbooks(t *testing.T) {
	if testing.Short() {
		t.Skip("runs whole deployments")
	}
	binary := build(t)
	for _, s := range stories {
		t.Run(s.name, func(t *testing.T) {
			var site *site
			if s.paired {
				site = startPair(t, binary)
			} else {
				site = start(t, binary, s)
			}
			for _, c := range s.cases {
				if !t.Run(c.page, func(t *testing.T) { site.follow(t, c) }) {
					return
				}
			}
		})
	}
}
