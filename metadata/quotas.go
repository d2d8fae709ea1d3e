package metadata

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/valid"
)

// AlterQuota sets some of an entity's rates, where 0 removes one, or with checkOnly says whether it
// could. The view shows the result on return. If ctx ends first, it may yet.
func (s *Store) AlterQuota(ctx context.Context, e decide.Entity, checkOnly bool, rates map[decide.Flow]int64) error {
	return s.update(ctx, func(v *View) (decide.Write, error) {
		q := v.Quota(e)
		for flow, rate := range rates {
			q.Rates[flow] = rate
		}
		w, err := decide.SetQuota(v.View, q)
		if err != nil {
			return stillSo(w.Guards...), valid.Refuse(kerr.PolicyViolation, err.Error())
		} else if checkOnly {
			return stillSo(w.Guards...), nil
		}
		return w, nil
	})
}
