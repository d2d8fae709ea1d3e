//go:build ui

package ui

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/failover"
)

func start(t *testing.T) *deploy.Deployment {
	binary := filepath.Join(t.TempDir(), "holdfast")
	if out, err := exec.Command("go", "build", "-o", binary, "../../../cmd/holdfast").CombinedOutput(); err != nil {
		t.Fatalf("build: %v\n%s", err, out)
	}
	base, reservation, err := deploy.ReservePorts()
	must(t, err)
	t.Cleanup(func() { reservation.Close() })
	d, err := deploy.Up(t.Context(), deploy.Options{Dir: t.TempDir(), Executable: binary, BasePort: base, Tied: true})
	must(t, err)
	t.Cleanup(func() {
		d.Close()
		must(t, d.Processes.Kill())
	})
	return d
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func dial(t *testing.T, bootstrap []string, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(bootstrap...), kgo.MetadataMinAge(100*time.Millisecond))...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

// commit gives a group the start of a topic's first partition.
func commit(t *testing.T, client *kgo.Client, group, topic string) {
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, 0, -1)
	must(t, kadm.NewClient(client).CommitAllOffsets(t.Context(), group, offsets))
}

// load writes about 1,000 records a second, which the group billing reads and the group audit does not.
func load(t *testing.T, bootstrap []string) {
	producer := dial(t, bootstrap)
	for topic, partitions := range map[string]int32{"orders": 6, "payments": 3, "shipments": 3} {
		_, err := kadm.NewClient(producer).CreateTopic(t.Context(), partitions, -1, nil, topic)
		must(t, err)
	}
	commit(t, producer, "audit", "payments")
	consumer := dial(t, bootstrap, kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders", "payments"), kgo.AutoCommitInterval(time.Second))
	var working sync.WaitGroup
	t.Cleanup(working.Wait)
	ctx := t.Context()
	working.Go(func() {
		for ctx.Err() == nil {
			consumer.PollFetches(ctx)
		}
	})
	working.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			for i := range 50 {
				producer.TryProduce(ctx, &kgo.Record{Topic: []string{"orders", "orders", "payments"}[i%3], Key: fmt.Append(nil, i), Value: make([]byte, 200)}, nil)
			}
		}
	})
}

func TestThePageThroughAFailover(t *testing.T) {
	d := start(t)
	load(t, d.Processes.With(deploy.Broker).Addresses())
	pages := failover.PageAddresses(d.Operator())
	east, west, witness := pages[0], pages[1], pages[2]
	b := open(t, east)

	t.Log("Healthy")
	b.shows("h1", "Protected: west can take over with no loss")
	b.shows(`[data-region="east"] .role`, "active")
	b.shows(".flow.forwards", "east to westin sync")
	b.counts(".node", len(d.Processes))
	b.shows("#groups", "billing")
	b.await(`parseInt(document.querySelector('[data-field="records"] strong').textContent.replace(",", "")) > 300`)
	b.await(`document.querySelector('[data-field="p99"] .line').getAttribute("d").split("L").length > 20`)
	b.shows(`[data-field="lag"] strong`, "0 records")
	b.counts("#next, #stale", 0)
	b.shoot("healthy")

	t.Log("The standby is lost")
	standby := d.Processes.InRegion("west").With(deploy.Broker)
	must(t, standby.Kill())
	b.shows("h1", "Not protected: east is serving, but west cannot take over")
	b.counts(`[data-region="west"] .node[data-tone="bad"]`, len(standby))
	b.await(`parseInt(document.querySelector('[data-field="lag"] strong').textContent.replace(",", "")) > 4000`)
	status, err := d.Status(t.Context())
	must(t, err)
	b.shows("#advice p", status.Next.Text)
	b.shows("#runbook summary", status.Next.Runbook)
	b.shoot("unprotected")
	b.copies(status.Next.Command)
	b.tabTo("#runbook summary", "")
	b.press(kb.Enter)
	b.shows("#runbook .command", "holdfast status")
	b.shoot("runbook")
	must(t, d.Restart(t.Context()))
	b.shows("h1", "Protected: west can take over with no loss")
	b.shows("#advice", "Nothing needs doing")
	b.shows("#runbook .command", "holdfast status") // It stays for whoever is reading it.
	b.press(kb.Enter)
	b.counts("#next", 0)
	_, err = d.Await(t.Context(), patience, deploy.Healthy)
	must(t, err)

	t.Log("The active region is lost, and this page's controller with it")
	must(t, d.Processes.InRegion("east").Kill())
	b.shows("#stale", "This page is stale: east-controller does not answer")
	b.await(`document.title.startsWith("Stale")`)
	b.shoot("stale")
	b.expectVisit(west)
	b.tabTo("#stale a", "west-controller")
	b.press(kb.Enter)
	b.shows("h1", "Failed over: west is serving, but is not protected until east is in sync")
	b.shows(`[data-region="west"] .role`, "active")
	b.shows(".flow.backwards", "west to east")
	b.shows("#history li", "Automatic failover from east to west")
	b.counts(".plot .promotion", 3)
	// This controller was never looked at, yet it remembers the traffic from before.
	b.await(`(line => line.getPointAtLength(0).x + 40 < document.querySelector(".promotion").x1.baseVal.value)(document.querySelector('[data-field="records"] .line'))`)
	b.await(`[...document.querySelectorAll('[data-field="lag"] .gap')].at(-1).width.baseVal.value > 25`)
	b.await(`parseInt(document.querySelector('[data-field="records"] strong').textContent.replace(",", "")) > 300`)
	b.counts("#stale", 0)
	b.shoot("failed-over")
	b.tabTo(".plot", "Throughput")
	b.press(kb.ArrowLeft)
	b.counts(".plot time", 1)

	t.Log("A controller that hangs is noticed too, and so is its return")
	b.visit(witness)
	b.shows("#freshness", "Live")
	hung := d.Processes.InRegion("witness").With(deploy.Controller)
	must(t, hung.Freeze())
	b.shows("#stale", "witness-controller is slow to answer")
	must(t, hung.Thaw())
	b.counts("#stale", 0)

	t.Log("etcd loses its quorum")
	must(t, d.Processes.InRegion("witness").With(deploy.Etcd).Kill())
	b.shows("h1", "Unknown: etcd cannot be read")
	b.shows("#facts", "possibly still west, term 2")
	b.shows("#runbook summary", "etcd-quorum-loss")
	b.shows("#topics", "last seen")
	b.shoot("no-etcd")
}

// copies presses the advice's button, and reads the clipboard.
func (b *tab) copies(command string) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	_, err := chromedp.CallBrowser(ctx, browser.SetPermission, browser.SetPermissionParams{Permission: &browser.PermissionDescriptor{Name: "clipboard-read"}, Setting: "granted"})
	b.must(err)
	b.tabTo("#advice button", "Copy")
	b.press(kb.Enter)
	b.shows("#advice button", "Copied")
	copied, err := chromedp.Run(ctx, chromedp.Evaluate[string]("navigator.clipboard.readText()", chromedp.EvalAwaitPromise))
	if b.must(err); copied != command {
		b.Errorf("the clipboard has %q, not %q", copied, command)
	}
}
