package regions

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// zoned builds a region whose zones have these sizes. A broker's id is 10 × its zone + its number.
func zoned(sizes ...int) Region {
	var r Region
	for z, size := range sizes {
		for i := range size {
			r.Brokers = append(r.Brokers, Broker{Node: Node{Zone: fmt.Sprint(z)}, ID: int32(10*z + i)})
		}
	}
	return r
}

func spread(counts map[int32]int) int {
	values := slices.Collect(maps.Values(counts))
	return slices.Max(values) - slices.Min(values)
}

func TestPlace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.IntRange(1, 5), 1, 4).Draw(t, "zones")
		if rapid.Bool().Draw(t, "equal") {
			sizes = slices.Repeat(sizes[:1], len(sizes))
		}
		r := zoned(sizes...)
		r.Brokers = rapid.Permutation(r.Brokers).Draw(t, "brokers")
		partitions := rapid.IntRange(1, 100).Draw(t, "partitions")
		factor := rapid.IntRange(1, len(r.Brokers)).Draw(t, "factor")
		placed, err := r.Place(partitions, factor, rapid.Int().Draw(t, "start"))
		if err != nil || len(placed) != partitions {
			t.Fatalf("%v, %v", placed, err)
		}

		leads, holds := map[int32]int{}, map[int32]int{}
		for _, b := range r.Brokers {
			leads[b.ID], holds[b.ID] = 0, 0
		}
		for _, replicas := range placed {
			if len(replicas) != factor || len(slices.Compact(slices.Sorted(slices.Values(replicas)))) != factor {
				t.Fatalf("%v is not %d different brokers", replicas, factor)
			}
			leads[replicas[0]]++
			inZone := make([]int, len(sizes))
			for _, id := range replicas {
				holds[id]++
				inZone[id/10]++
			}
			for z, n := range inZone {
				if n < sizes[z] && n+1 < slices.Max(inZone) {
					t.Fatalf("%v should have more in zone %d", replicas, z)
				}
			}
		}
		if len(holds) != len(r.Brokers) || spread(leads) > 1 {
			t.Fatalf("leaders %v, replicas %v", leads, holds)
		}
		if slices.Min(sizes) == slices.Max(sizes) && spread(holds) > 1 {
			t.Fatalf("replicas %v", holds)
		}
		// In a large zone a broker may be a few replicas off, but that must not grow with the topic.
		for z := range sizes {
			zone := maps.Clone(holds)
			maps.DeleteFunc(zone, func(id int32, _ int) bool { return int(id/10) != z })
			if spread(zone) > 3 {
				t.Fatalf("replicas in zone %d: %v", z, zone)
			}
		}
	})
}

func TestStartRotatesLeaders(t *testing.T) {
	r := zoned(2, 3, 1)
	leaders := map[int32]bool{}
	for start := range r.Brokers {
		placed, err := r.Place(1, 3, start)
		if err != nil {
			t.Fatal(err)
		}
		leaders[placed[0][0]] = true
	}
	if len(leaders) != len(r.Brokers) {
		t.Errorf("only %v lead", leaders)
	}
}

func TestPlaceRefuses(t *testing.T) {
	for _, c := range [][3]int{{3, 0, 1}, {3, 1, 0}, {3, 1, 4}, {0, 1, 1}} {
		if placed, err := zoned(c[0]).Place(c[1], c[2], 0); err == nil {
			t.Errorf("brokers, partitions, replicas %v: %v", c, placed)
		}
	}
}
