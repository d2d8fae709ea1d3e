package move_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/testkafka"
	"github.com/holdfast/holdfast/regions"
)

var controllers = []string{"east-controller", "west-controller", "witness-controller"}

type announcement struct {
	Event, Active, Bootstrap string
	Term                     int
	Entry                    *failover.PairEntry
}

// listen adds a webhook, and returns what waits for its next promotion.
func listen(t *testing.T, topology *regions.Topology) func() announcement {
	heard := make(chan announcement, 100)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var a announcement
		if err := json.NewDecoder(r.Body).Decode(&a); err != nil {
			t.Error(err)
		} else if a.Event == "promotion" {
			heard <- a
		}
	}))
	t.Cleanup(server.Close)
	secret := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(secret, []byte("0123456789abcdef"), 0o600))
	topology.Webhooks = []regions.Webhook{{URL: server.URL, SecretFile: secret}}
	return func() (a announcement) {
		select {
		case a = <-heard:
		case <-time.After(testkafka.Patience):
			t.Fatal("no promotion was announced")
		}
		return a
	}
}

// controlled is two Kafka clusters, with a controller at each of three sites.
func controlled(t *testing.T, fromKafka string) (*pair, *testgroup.Group, func() announcement) {
	t.Parallel()
	east, west := guarded(t, "east"), guarded(t, "west")
	var promotion func() announcement
	g := testgroup.Start(t, testgroup.Options{Regions: 2, OnlyEtcd: true, Adjust: func(topology *regions.Topology) {
		for i, s := range []*site{east, west} {
			s.region.Controller = topology.Regions[i].Controller
			topology.Regions[i] = s.region
		}
		topology.Policy.Failover.CoolDown = time.Hour
		topology.Policy.Failover.FromKafka, promotion = fromKafka, listen(t, topology)
	}})
	g.Run(controllers...)
	return pairOf(t, east, west, g.Topology), g, promotion
}

func TestTwoSitesFailOverByThemselvesOnceResumed(t *testing.T) {
	p, g, promotion := controlled(t, regions.Automatic)
	_, err := p.client.Pause(t.Context(), "ann", "works")
	must(t, err)
	p.lose(p.east)
	g.Stop("east-controller")
	g.AwaitLog("automatic failover was paused by ann")
	_, err = p.client.Resume(t.Context(), "ann", "")
	must(t, err)
	if a := promotion(); a.Active != "west" || a.Term != 2 || a.Bootstrap != p.west.Bootstrap[0] || a.Entry.Action != decide.ActionAutomatic || a.Entry.Lost.AsOf == nil {
		t.Errorf("the announcement is %+v", a)
	}
	p.wantOpen(p.west, "orders")
}

func TestOneSiteDoesNotFailOver(t *testing.T) {
	p, g, _ := controlled(t, regions.Automatic)
	g.Stop("east-controller", "witness-controller")
	p.lose(p.east)
	g.AwaitLog("too few other sites miss it")
	p.wantHistory()
}

func TestTheCoolDownHoldsAnAutomaticFailoverBack(t *testing.T) {
	p, g, _ := controlled(t, regions.Automatic)
	p.worker(p.east)
	p.move(switchover(p.west))
	p.awaitCopy()
	g.AwaitScrape("west-controller", "the switchover", func(s testgroup.Scrape) bool {
		return s.Has("holdfast_last_promotion_duration_seconds") && s.Shows(map[string]float64{
			`holdfast_promotions_total{action="switchover"}`: 1, `holdfast_mirror_lag_records{protection="async",standby="east"}`: 0, "holdfast_group_lag_complete": 1,
		})
	})
	p.lose(p.west)
	g.AwaitLog("the cool-down lasts until")
	p.wantHistory("switchover done 2")
}

func TestByDefaultAFailoverWaitsForAPerson(t *testing.T) {
	p, g, _ := controlled(t, regions.Manual)
	p.lose(p.east)
	g.AwaitLog("waits for a person")
	body, err := serve.Open(t.Context(), nil, p.topology.Controllers()[1].HTTP, "/v1/status", nil)
	must(t, err)
	defer body.Close()
	var s failover.PairStatus
	must(t, json.NewDecoder(body).Decode(&s))
	if wantWords(t, s.Next.Text, "waits for you"); s.Active != "east" || s.Term != 1 || s.Serving {
		t.Errorf("the status is %+v", s)
	}
	g.AwaitScrape("west-controller", "the loss", func(s testgroup.Scrape) bool {
		return !s.Has("holdfast_exposure_records") && s.Shows(map[string]float64{`holdfast_active{region="east"}`: 1, `holdfast_cluster_up{region="east"}`: 0, "holdfast_serving": 0})
	})
}

func TestAControllerRollsBackWhereNoWorkerRuns(t *testing.T) {
	p, g, _ := controlled(t, regions.Manual)
	p.crash(switchover(p.west), decide.StepDraining)
	p.stop()
	p.expire()
	g.AwaitLog("ended an operation that was left")
	p.wantOpen(p.east, "orders")
	p.wantHistory("switchover abandoned 1")
}

func TestASwitchoverIntoHoldfastAndOutIsAnnounced(t *testing.T) {
	t.Parallel()
	east := guarded(t, "kafka")
	var promotion func() announcement
	g := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1, Adjust: func(topology *regions.Topology) {
		topology.Regions = append([]regions.Region{east.region}, topology.Regions...)
		promotion = listen(t, topology)
	}})
	own := &site{Cluster: testkafka.Reach(t, kafka.Endpoint{Name: "east", Bootstrap: g.Bootstrap()})}
	own.app = own.Cluster
	p := pairOf(t, east, own, g.Topology)
	p.worker(east)
	for i, way := range [][2]*site{{east, own}, {own, east}} {
		from, to := way[0], way[1]
		p.move(switchover(to))
		if a := promotion(); a.Active != to.Name || a.Term != 2+i || a.Bootstrap != strings.Join(to.Bootstrap, ",") || a.Entry.Outcome != decide.Done {
			t.Errorf("the announcement is %+v", a)
		}
		p.wantFenced(from, "orders")
		p.wantOpen(to, "orders")
		p.wantNext(to, "billing", "4")
		if s := p.awaitCopy(); s.Holdfast == nil || !s.Holdfast.Serving {
			t.Errorf("the status is %+v", s)
		}
		p.wantSame(orders)
	}
}
