package ledger_test

import (
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/internal/testkafka"
)

func connect(t *testing.T, source, target *testkafka.Cluster) ledger.Pair {
	t.Helper()
	pair, err := ledger.Connect(t.Context(), source.Endpoint, target.Endpoint)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pair.Close)
	return pair
}

func found(t *testing.T, source, target *testkafka.Cluster) (ledger.Pair, ledger.Reign) {
	t.Helper()
	pair := connect(t, source, target)
	reign, err := pair.Found(t.Context(), "test", scope.Names{})
	if err != nil {
		t.Fatal(err)
	}
	return pair, reign
}

func TestOfEditsAtOnceNoneIsLost(t *testing.T) {
	t.Parallel()
	east, west := testkafka.Start(t, "east"), testkafka.Start(t, "west")
	first, _ := found(t, east, west)
	names := ledger.Table[string]("names")
	var editing errgroup.Group
	for _, name := range []string{"a", "b", "c", "d"} {
		l := connect(t, east, west).Target
		editing.Go(func() error {
			return l.Edit(t.Context(), name, func() ([]ledger.Record, error) {
				switch all, err := names.Get(l, ""); {
				case all == nil:
					return []ledger.Record{names.Put("", name)}, err
				case strings.Contains(*all, name):
					return nil, nil
				default:
					return []ledger.Record{names.Put("", *all+name)}, nil
				}
			})
		})
	}
	if err := errors.Join(editing.Wait(), first.Target.Sync(t.Context())); err != nil {
		t.Fatal(err)
	}
	if all, err := names.Get(first.Target, ""); err != nil || len(*all) != 4 {
		t.Fatalf("the record is %q, %v", *all, err)
	}
}

func TestAPenIsLostToItsNextHolder(t *testing.T) {
	t.Parallel()
	pair, _ := found(t, testkafka.Start(t, "east"), testkafka.Start(t, "west"))
	l := pair.Target
	old, oldErr := l.Take(t.Context(), l.Cluster, ledger.Notes, "old")
	_, newErr := l.Take(t.Context(), l.Cluster, ledger.Notes, "new")
	if err := errors.Join(oldErr, newErr); err != nil {
		t.Fatal(err)
	}
	if err := old.Write(t.Context(), ledger.Topics.Put("orders", ledger.Topic{})); !errors.Is(err, ledger.ErrPenLost) || !kafka.Fenced(err) {
		t.Fatal(err)
	}
}

func TestAnUnknownVersionIsRefused(t *testing.T) {
	t.Parallel()
	west := testkafka.Start(t, "west")
	pair, _ := found(t, testkafka.Start(t, "east"), west)
	west.Produce(&kgo.Record{Topic: pair.Target.Topic(), Key: []byte("head orders/0"), Value: []byte(`{"version":2,"value":{}}`)})
	if err := pair.Target.Sync(t.Context()); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Fatal(err)
	}
}

func TestTheReignOutlivesItsSourceAndAnEmptyHeirIsAStandby(t *testing.T) {
	t.Parallel()
	east, west := testkafka.Start(t, "east"), testkafka.Start(t, "west")
	_, reign := found(t, east, west)
	east.Fake.Close()
	if err := connect(t, east, west).Target.Learn(t.Context(), "test", reign.Promote("west")); err != nil {
		t.Fatal(err)
	}
	heir := testkafka.Start(t, "heir")
	heir.Name = "east"
	if _, reign := found(t, heir, west); reign.Origin != "heir" || reign.All != (ledger.Seat{Active: "west", Term: 2}) {
		t.Fatalf("the reign is %+v", reign)
	}
}

func TestTwoSourcesOfOneNameShareATarget(t *testing.T) {
	t.Parallel()
	one, two, west := testkafka.Start(t, "one"), testkafka.Start(t, "two"), testkafka.Start(t, "west")
	one.Name, two.Name = "source", "source"
	found(t, one, west)
	if reign, err := connect(t, two, west).Found(t.Context(), "test", scope.Names{Prefix: "two."}); err != nil || reign.Origin != "two" {
		t.Fatalf("the reign is %+v, %v", reign, err)
	}
	one.Fake.Close()
	if peer := connect(t, one, west).Target.Peer; peer != "one" {
		t.Fatalf("the source that is down is taken for %s", peer)
	}
}

func TestReignsMergeAlikeInBothClusters(t *testing.T) {
	start := ledger.Reign{Origin: "east", Names: scope.Names{Prefix: "east."}, All: ledger.Seat{Active: "east", Term: 1}}.Promote("west", "orders")
	if start.Seat("west", "east.orders").Active != "west" || start.Seat("east", "clicks").Active != "east" || !start.Leads("west") {
		t.Fatalf("the reign is %+v", start)
	}
	for name, c := range map[string]struct {
		one, other     ledger.Reign
		orders, clicks string
	}{
		"a whole move overtakes a topic's": {start, start.Promote("east"), "east", "east"},
		"each took the other's topic":      {start.Promote("east", "orders"), start.Promote("west", "clicks"), "east", "west"},
		"each took all":                    {start.Promote("east"), start.Promote("west"), "west", "west"},
	} {
		merged := c.one.Merge(c.other)
		if !reflect.DeepEqual(merged, c.other.Merge(c.one)) || merged.Seat("east", "orders").Active != c.orders || merged.Seat("east", "clicks").Active != c.clicks {
			t.Errorf("%s: %+v", name, merged)
		}
	}
}

func TestAPenIsFencedWhenItsProducerRunsOutOfEpochs(t *testing.T) {
	t.Parallel()
	pair, _ := found(t, testkafka.Start(t, "east"), testkafka.Start(t, "west"))
	ctx, l := t.Context(), pair.Target
	take := func() *ledger.Pen {
		pen, err := l.Take(ctx, l.Cluster, ledger.Notes, "test")
		if err != nil {
			t.Fatal(err)
		}
		return pen
	}
	first := take().Writer
	for w := first; w.Epoch < math.MaxInt16-50; {
		var err error
		if w, err = l.NewWriter(ctx, first.TransactionalID); err != nil {
			t.Fatal(err)
		}
	}
	// The fake forgets a producer id that it has replaced, where a real partition goes by the epochs in
	// its log. So the log is what is checked.
	var last kafka.Producer
	for pen := take(); pen.Writer.ID == first.ID; pen = take() {
		last = pen.Writer.Producer
	}
	page, fenced := kafka.Partition{Topic: l.Topic(), Index: int32(ledger.Notes)}, false
	end, err := l.Offset(ctx, kafka.End, page)
	if err = errors.Join(err, l.Scan(ctx, kafka.End, page, 0, end, func(b kafka.Batch) error {
		fenced = fenced || b.ProducerID == last.ID && b.ProducerEpoch > last.Epoch
		return nil
	})); err != nil {
		t.Fatal(err)
	}
	if !fenced {
		t.Errorf("the page has no batch that fences %+v, the last pen of its producer id", last)
	}
}
