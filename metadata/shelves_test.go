package metadata

import (
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
)

func TestEverySnapshotStaysLikeAMapOfItsRecords(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	keys := []decide.Key{decide.OperationKey, decide.PauseKey, decide.BlanketKey("us-east"), decide.PartitionsPrefix + "us-east/no-such"}
	for _, region := range []string{"us-east", "west"} {
		for _, p := range []stream.Partition{{Index: 0}, {Index: 2}, {Index: 10}, {Index: shelfSize}, {Topic: stream.TopicID{1}, Index: 2}} {
			keys = append(keys, decide.PartitionKey(region, p), decide.ExceptionKey(region, p))
		}
	}
	snapshots, models := []*snapshot{emptySnapshot(decide.Era{})}, []map[decide.Key]decide.Record{{}}
	for i := range 200 {
		model, revision := maps.Clone(models[i]), stream.Revision(i+1)
		records := make([]decide.Record, 1+random.IntN(8))
		for j := range records {
			r := decide.Record{Key: keys[random.IntN(len(keys))], Revision: revision}
			if delete(model, r.Key); random.IntN(2) == 0 {
				r.Value = j
				model[r.Key] = r
			}
			records[j] = r
		}
		snapshots, models = append(snapshots, snapshots[i].with(revision, records)), append(models, model)
	}
	for i, s := range snapshots {
		for _, key := range keys {
			if got := s.Get(key); got != models[i][key] {
				t.Fatalf("revision %d has %v for %s, want %v", i, got, key, models[i][key])
			}
		}
		for _, prefix := range []decide.Key{"", "pa", decide.PartitionsPrefix + "west/", decide.ExceptionsPrefix} {
			var want []decide.Record
			for _, key := range slices.Sorted(maps.Keys(models[i])) {
				if key.Under(prefix) {
					want = append(want, models[i][key])
				}
			}
			if got := slices.Collect(s.Under(prefix)); !reflect.DeepEqual(got, want) {
				t.Fatalf("revision %d has %v under %q, want %v", i, got, prefix, want)
			}
		}
	}
}
