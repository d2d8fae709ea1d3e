package salvage

import (
	"context"
	"fmt"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stranded"
	"github.com/holdfast/holdfast/metadata"
)

// inCopies reports whether a range is read from its copies, as it is once it has them, for its tails
// then go. Undecided records have none.
func inCopies(v *metadata.View, s decide.Stranded) bool {
	return s.Copies != nil && v.TopicByID(s.SalvagedID) != nil && (s.Copies.Undecided == 0 || s.Settled())
}

// readRange calls each for all of a range's records. Its copies lack those that were left out.
func (g Group) readRange(ctx context.Context, v *metadata.View, from shelves, s decide.Stranded, each func(stranded.Record) error) error {
	if !inCopies(v, s) {
		missing, err := from.read(ctx, s.Partition(), s.Run, each)
		switch {
		case err != nil || missing == 0:
			return err
		case s.State == decide.SalvageProtected:
			return fmt.Errorf("the only copies were in %s, which has been deleted", s.Salvaged)
		}
		return errMissing(missing)
	}
	log := g.partition(v, v.TopicByID(s.SalvagedID), s.Index)
	defer log.close()
	left, next := s.Copies.Records, s.Copies.From
	err := log.scan(ctx, &next, func(h batch.Header, b []byte) error {
		if left == 0 {
			return errEnough
		} else if !stranded.IsOwn(h.ProducerID) {
			return nil
		}
		return batch.Records(b, func(c batch.Record) error {
			if r, ok := stranded.OriginOf(c); ok && c.Offset >= next && s.Holds(r.Epoch, r.Offset) {
				left--
				return each(r)
			}
			return nil
		})
	})
	switch {
	case err != nil || left == 0:
		return err
	case log.cleaned:
		return fmt.Errorf("%d of the copies have been deleted from %s, or compacted away; a consumer gets the rest", left, log)
	}
	return fmt.Errorf("%s lacks %d of the copies, which a later promotion has stranded; see holdfast salvage list", log, left)
}
