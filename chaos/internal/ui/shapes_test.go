//go:build ui

package ui

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/testgroup"
	"github.com/holdfast/holdfast/internal/testkafka"
	"github.com/holdfast/holdfast/regions"
)

// markup would make elements, were it ever parsed.
const markup = `<img src=x class=planted><b class="planted">&amp;</b>"'`

func TestNamesStayText(t *testing.T) {
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Brokers: 1, Mirrors: 1})
	client := dial(t, g.Bootstrap())
	// A topic's name has only letters, digits and ._-, so it can harm only as a key or by its length.
	for _, topic := range []string{"__proto__", strings.Repeat("w", 249)} {
		_, err := kadm.NewClient(client).CreateTopic(t.Context(), 2, -1, nil, topic)
		must(t, err)
	}
	g.AwaitHealth()
	group := markup + "&q=#%\u202e"
	commit(t, client, group, "__proto__")
	operator, err := failover.NewClient(g.Topology)
	must(t, err)
	defer operator.Close()
	_, err = operator.Pause(t.Context(), "<i class=planted>who", markup)
	must(t, err)

	b := open(t, failover.PageAddresses(g.Topology)[0])
	b.shows("#facts", "paused by <i class=planted>who: "+markup)
	b.shows("#history", markup)
	b.shows("#topics", "__proto__")
	b.shows("#advice", "holdfast resume")
	b.shoot("names")
	b.tabTo("#groups button", group)
	b.press(kb.Enter)
	b.shows("#groups h3", group)
	b.shows("#groups td", "__proto__/1")
	b.await(`!document.querySelector(".planted")`)
}

func TestOneRegionWithManyTopics(t *testing.T) {
	g := testgroup.Start(t, testgroup.Options{Regions: 1, Brokers: 1})
	client := dial(t, g.Bootstrap())
	var topics []string
	for i := range 100 {
		topics = append(topics, fmt.Sprintf("events-%02d", i))
	}
	created, err := kadm.NewClient(client).CreateTopics(t.Context(), 100, -1, nil, topics...)
	must(t, err)
	must(t, created.Error())
	g.AwaitHealth()
	var offsets kadm.Offsets
	for _, topic := range topics {
		offsets.AddOffset(topic, 0, 0, -1)
	}
	must(t, kadm.NewClient(client).CommitAllOffsets(t.Context(), "indexer", offsets))
	commit(t, client, "archiver", "events-07")

	b := open(t, failover.PageAddresses(g.Topology)[0])
	b.shows("h1", "Serving: east is the only region")
	b.counts(".flow", 0)
	b.counts("#topics tbody tr", 15)
	b.tabTo("#topics button", "Next")
	b.press(kb.Enter)
	b.shows("#topics .pager", "16–30 of")
	b.press(kb.Enter) // The focus has outlived the button.
	b.shows("#topics td", "events-44")

	b.shortcut("/")
	b.press("ENTS-42")
	b.counts("#topics tbody tr", 1)
	b.shows("#topics td", "events-42")
	b.counts("#groups tbody tr", 1)
	b.tabTo("#groups button", "indexer")
	b.press(kb.Enter)
	b.shows("#groups td", "events-42/14")
	b.shortcut("/")
	b.press(strings.Repeat(kb.Backspace, len("ENTS-42")))
	b.shows("#groups .pager", "1–15 of 10,000")
	b.shows(`[data-field="lag"]`, "there is no standby")
	b.shoot("one-region")

	answers, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`[...Map.groupBy(
		performance.getEntriesByType("resource").filter(r => r.initiatorType === "fetch"), r => new URL(r.name).pathname)].map(([path, all]) =>
		path + ": " + all.map(r => Math.round(r.duration) + " ms (" + r.encodedBodySize + " B)").join(", ")).join("\n")`))
	must(t, err)
	t.Logf("Each answer, at 10,000 partitions:\n%s", answers)
}

func TestAPairWithApacheKafka(t *testing.T) {
	var outage testkafka.Outage
	clusters := []*testkafka.Cluster{testkafka.Start(t, "east", outage.Option()), testkafka.Start(t, "west")}
	g := testgroup.Start(t, testgroup.Options{Regions: 2, Mirrors: 1, OnlyEtcd: true, Adjust: func(topology *regions.Topology) {
		for i, c := range clusters {
			r := &topology.Regions[i]
			r.Kind, r.Brokers, r.Bootstrap = regions.Kafka, nil, c.Bootstrap
		}
	}})
	orders := kafka.Partition{Topic: "orders"}
	clusters[0].Create(orders.Topic, 3)
	clusters[0].Produce(testkafka.Numbered(orders, 0, 100)...)
	clusters[0].Commit("billing", orders, 58)
	g.Run("east-controller", "west-controller", "witness-controller", "east-mirror-1", "west-mirror-1")

	b := open(t, failover.PageAddresses(g.Topology)[2])
	b.shows("h1", "Protected: west can take over, and would lose only what is not yet copied")
	b.shows(".flow.forwards", "0 records behind")
	b.shows("#topics td", "orders")
	b.shows("#groups td", "42")
	b.shows(`[data-field="p99"]`, "not known of Apache Kafka")
	b.shows(`[data-field="records"] strong`, "0 records/s")
	clusters[0].Produce(testkafka.Numbered(orders, 100, 1000)...)
	b.await(`document.querySelector('[data-field="records"] .line').getBBox().height > 20`)
	b.shoot("pair")

	outage.Begin()
	defer outage.End()
	b.shows("h1", "Not serving")
	b.shows(`[data-region="east"]`, "Apache Kafka does not answer")
	b.shows("#runbook summary", "kafka-failover")
	b.shoot("pair-down")
}
