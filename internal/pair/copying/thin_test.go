package copying_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sort"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/thin"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/testkafka"
)

var transactions = flag.Int("transactions", 2000, "how many one-record transactions the test of thinning writes")

// trickle writes one-record transactions, on one key for each hundred. Several producers interleave at
// random, and abort one in ten.
func trickle(t *testing.T, c *testkafka.Cluster, producers, count int) {
	random, open := rand.New(rand.NewPCG(1, 2)), make([]bool, producers)
	var clients []*kgo.Client
	for i := range producers {
		clients = append(clients, c.NewClient(kgo.TransactionalID(fmt.Sprint(i))))
	}
	for n, ended := 0, 0; ended < count; {
		var err error
		if i := random.IntN(producers); open[i] {
			open[i], ended, err = false, ended+1, clients[i].EndTransaction(t.Context(), producers == 1 || random.IntN(10) > 0)
		} else if n < count {
			record := spell(first, fmt.Sprintf("%d=%d", random.IntN(*transactions/100), n))
			open[i], n, err = true, n+1, errors.Join(clients[i].BeginTransaction(), clients[i].ProduceSync(t.Context(), record...).FirstErr())
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func mapSize(c *ledger.Copy) int { return thin.Size(c.Map().Chunks) }

func TestEqualTransactionsCostAlmostNothing(t *testing.T) {
	d := fakes(t)
	d.source.Create("orders", 1)
	trickle(t, d.source, 1, *transactions)
	d.work()
	size := mapSize(d.awaitCopied(first))
	if t.Logf("%d transactions of one producer: %d bytes", *transactions, size); size > 100+*transactions/20 {
		t.Fail()
	}
}

func TestThinningKeepsEveryReadersNextRecord(t *testing.T) {
	d := fakes(t)
	d.source.Create("orders", 1, "cleanup.policy", "compact")
	// kfake moves a log's start up to its first surviving record, which Kafka does not. So this log keeps its
	// first record, and the ledger is not compacted.
	d.source.Produce(spell(first, "oldest=1")...)
	trickle(t, d.source, 4, *transactions)
	stop := d.work()
	before := d.awaitCopied(first)
	// It also leaves a log's last batch alone, however large.
	d.source.Produce(spell(first, "newest=1")...)
	d.awaitCopied(first)
	stop()
	keep := []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("delete")}}
	if _, err := d.target.Admin.AlterTopicConfigs(t.Context(), keep, d.pair.Target.Topic()); err != nil {
		t.Fatal(err)
	}
	d.target.Fake.Compact()

	pass := func() *ledger.Copy {
		if err := d.pair.Target.Hold(t.Context(), ledger.Notes, "test", func(pen *ledger.Pen) error {
			return thin.Pass(t.Context(), ledger.Steward{Pair: d.pair, Pen: pen, Worker: "test"}, 0)
		}); err != nil {
			t.Fatal(err)
		}
		return d.awaitCopied(first)
	}
	after, left := pass(), d.target.Read(kafka.End, first)
	t.Logf("%d transactions of four producers: %d bytes, and %d once thinned to %d records", *transactions, mapSize(before), mapSize(after), len(left))
	if thin.Size(after.Stored) > thin.Size(before.Stored)/5 || len(before.Stored) == 0 || len(after.Stale) > 0 {
		t.Fatalf("%d chunks became %d, and %d were left behind", len(before.Stored), len(after.Stored), len(after.Stale))
	}
	next := func(c *ledger.Copy, at stream.Offset) int {
		there := int64(c.Map().Forward(at))
		return sort.Search(len(left), func(i int) bool { return left[i].Offset >= there })
	}
	for at := range before.Done.Source {
		if was, is := next(before, at), next(after, at); was != is {
			t.Fatalf("a reader at %d got survivor %d, and now gets %d", at, was, is)
		}
	}
	d.requireVerdicts("same")

	at, err := d.target.Locate(t.Context(), first)
	if err != nil {
		t.Fatal(err)
	}
	reads := d.target.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, TopicID: at.ID, Count: -1, Observe: true})
	if again := pass(); reads.Hits() > 0 || again.Series != after.Series {
		t.Fatal("a map that has not doubled is thinned again")
	}
	// This time a worker has the lane.
	d.work()
	trickle(t, d.source, 4, max(2000, *transactions/10))
	d.awaitCopied(first)
	d.target.Fake.Compact()
	d.source.Fake.Compact()
	if again := pass(); reads.Hits() == 0 || again.Series == after.Series {
		t.Fatal("a map that has doubled is left as it is")
	}
	d.source.Produce(spell(first, "newest=2")...)
	d.awaitCopied(first)
	d.requireVerdicts("same")
}
