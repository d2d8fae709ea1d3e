package salvage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/metadata"
)

// update writes what next asks of each view, until it asks for nothing.
func (g Group) update(ctx context.Context, next func(*metadata.View) (w decide.Write, due bool)) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		v := g.Store.View()
		w, due := next(v)
		if !due {
			return nil
		}
		if err := g.Store.Apply(ctx, w); !metadata.Pause(ctx, v, metadata.RetryAfter) {
			return fmt.Errorf("etcd has not confirmed a write: %w", cmp.Or(err, ctx.Err()))
		}
	}
}

// amend changes a range's record within a term, and returns once the view shows that. change is given
// the latest record, perhaps more than once, and reports whether to go on. It replaces what the record
// points to, and never writes through it.
func (g Group) amend(ctx context.Context, term stream.Term, s decide.Stranded, change func(*decide.Stranded) bool) error {
	var refusal error
	err := g.update(ctx, func(v *metadata.View) (decide.Write, bool) {
		old, exists := v.Get(s.Key()).Value.(decide.Stranded)
		switch now := old; {
		case v.Term() != term:
			refusal = errPromoted
		case !exists:
			refusal = errors.New("the topic has been deleted")
		case change(&now) && !reflect.DeepEqual(now, old):
			return decide.Amend(v.View, now), true
		}
		return decide.Write{}, false
	})
	return cmp.Or(err, refusal)
}

func (g Group) record(ctx context.Context, e decide.Entry) error {
	return g.update(ctx, func(v *metadata.View) (decide.Write, bool) {
		recorded := slices.ContainsFunc(v.History(), func(o decide.Entry) bool { return o.Action == e.Action && o.At.Equal(e.At) })
		return decide.Recorded(v.View, decide.Write{}, e), !recorded
	})
}
