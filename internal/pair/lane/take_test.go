package lane

import (
	"errors"
	"math"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/offsetmap"
	"github.com/holdfast/holdfast/internal/testkafka"
)

func TestAPlanIsFencedBeforeItsProducerRunsOutOfEpochs(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, west, p := t.Context(), testkafka.Start(t, "west"), kafka.Partition{Topic: "orders"}
	west.Create(p.Topic, 1)
	pair, err := ledger.Connect(ctx, testkafka.Start(t, "east").Endpoint, west.Endpoint)
	must(err)
	defer pair.Close()
	must(pair.Create(ctx, "test"))
	l := pair.Target
	next := func() *ledger.Pen {
		pen, err := take(ctx, l, l.Cluster, ledger.LaneOf(p), "test")
		must(err)
		return pen
	}
	first := next().Writer
	var wearing errgroup.Group
	wearing.SetLimit(200)
	for range math.MaxInt16 - 40 - first.Epoch {
		wearing.Go(func() error {
			_, err := l.NewWriter(ctx, first.TransactionalID)
			return err
		})
	}
	must(wearing.Wait())
	head := ledger.Head{Partition: p, Series: 1, Plan: offsetmap.Spans{{To: offsetmap.Endless}}}
	for pen := next(); pen.Writer.ID == first.ID; pen = next() {
		head.Writer = pen.Writer.Producer
		must(pen.Write(ctx, head.Record()))
	}
	// The fake forgets a producer id that it has replaced, where a real partition goes by the epochs in
	// its log. So the log is what is checked.
	fenced := false
	end, err := l.Offset(ctx, kafka.End, p)
	must(errors.Join(err, l.Scan(ctx, kafka.End, p, 0, end, func(b kafka.Batch) error {
		fenced = fenced || b.ProducerID == head.Writer.ID && b.ProducerEpoch > head.Writer.Epoch
		return nil
	})))
	if !fenced {
		t.Errorf("%s has no marker that fences %+v, the last of its producer id to open a plan", p, head.Writer)
	}
}
