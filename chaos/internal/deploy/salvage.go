package deploy

import (
	"context"
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/mirror"
)

// Salvaged returns the stranded ranges if salvage has finished: there are some, all are protected, and
// no broker keeps a tail that may hold an ack.
func (d *Deployment) Salvaged(ctx context.Context) ([]mirror.StrandedRange, error) {
	var report mirror.SalvageReport
	err := mirror.WithSalvage(ctx, d.member, func(s mirror.Salvage) error {
		report = s.Report(ctx, mirror.Selection{})
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case len(report.Unknown) > 0:
		return nil, errors.New(report.Unknown[0])
	case len(report.Ranges) == 0:
		return nil, errors.New("no stranded record has been found")
	}
	for _, r := range report.Ranges {
		if r.State != decide.SalvageProtected || !r.Complete || r.Readers == nil || !r.Readers.Final {
			return nil, fmt.Errorf("a stranded range is not finished with: %+v", r)
		}
	}
	for _, tail := range report.Tails {
		if tail.Fate != decide.TailExpires {
			return nil, fmt.Errorf("%s still has a tail of partition %d of %s, which is %s", tail.Broker, tail.Index, tail.Topic, tail.Fate)
		}
	}
	return report.Ranges, nil
}
