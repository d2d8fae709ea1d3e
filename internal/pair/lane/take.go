package lane

import (
	"context"
	"fmt"
	"math"

	"github.com/holdfast/holdfast/internal/kafka"
	"github.com/holdfast/holdfast/internal/ledger"
)

// A producer id that runs out of epochs is replaced by one whose markers cannot fence it. So no plan is
// opened from wornEpoch on. The 16 epochs from there to those that the ledger spares for the page are each
// one try to fence the plans that are open.
const wornEpoch = math.MaxInt16 - 32

// take returns a pen that a later holder of the page can fence in every partition.
func take(ctx context.Context, l *ledger.Ledger, over *kafka.Cluster, page ledger.Page, worker string) (*ledger.Pen, error) {
	pen, err := l.Take(ctx, over, page, worker)
	if err != nil || pen.Writer.Epoch < wornEpoch {
		return pen, err
	}
	if err := fencePlans(ctx, l, over, pen.Writer, page); err != nil {
		return nil, err
	}
	for err == nil && pen.Writer.Epoch >= wornEpoch {
		pen, err = l.Take(ctx, over, page, worker)
	}
	return pen, err
}

// fencePlans fences the writers of the page's open plans. It leaves the plans for a lane to settle.
func fencePlans(ctx context.Context, l *ledger.Ledger, over *kafka.Cluster, w *kafka.Writer, page ledger.Page) error {
	copies, err := copiesOf(l, page)
	if err != nil {
		return err
	}
	var inquiries []inquiry
	for _, c := range copies {
		if len(c.Plan) > 0 {
			inquiries = append(inquiries, inquiry{Head: c.Head, fence: true})
		}
	}
	findings, err := lookWarily(ctx, over, w, inquiries)
	if err != nil {
		return err
	}
	for i, f := range findings {
		if f.err != nil {
			return fmt.Errorf("%s of %s: %w: %w", inquiries[i].Partition, l.Name, errUnsettled, f.err)
		}
	}
	return nil
}
