package balance

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/holdfast/holdfast/regions"
)

// holdersIn numbers brokers from 0, and deals them to the zones in turn.
func holdersIn(brokers, zones int) (holders []Holder) {
	for id := range brokers {
		holders = append(holders, Holder{ID: int32(id), Zone: fmt.Sprint(id % zones)})
	}
	return holders
}

func placedOn(t testing.TB, holders []Holder, partitions int, size func() int64) (all []Holding) {
	var r regions.Region
	for _, h := range holders {
		b := regions.Broker{ID: h.ID}
		b.Zone = h.Zone
		r.Brokers = append(r.Brokers, b)
	}
	placed, err := r.Place(partitions, 3, 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, replicas := range placed {
		all = append(all, Holding{Replicas: replicas, Bytes: size()})
	}
	return all
}

func TestRebalanceLevelsWithTheLeastData(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	sizes := map[string]func() int64{
		"unknown": func() int64 { return 0 },
		"equal":   func() int64 { return 1 << 30 },
		"skewed":  func() int64 { return lightBytes + int64(rng.ExpFloat64()*(1<<30)) },
	}
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		for _, c := range []struct{ from, to, zones int }{{3, 5, 1}, {5, 3, 1}, {5, 4, 1}, {3, 4, 1}, {6, 9, 3}, {9, 6, 3}, {12, 18, 2}} {
			t.Run(fmt.Sprint(name, c), func(t *testing.T) {
				holders := holdersIn(c.to, c.zones)
				partitions := placedOn(t, holdersIn(c.from, c.zones), 240, sizes[name])
				placed := Rebalance(holders, partitions)

				var total, moved, least int64
				before, after, leading := make(map[int32]int64), make(map[int32]int64), make(map[int32]int)
				for i, p := range partitions {
					weight, zones := max(p.Bytes, 1), make(map[string]bool)
					for k, id := range placed[i] {
						if slices.Contains(placed[i][:k], id) || int(id) >= c.to {
							t.Fatalf("partition %d is on %v", i, placed[i])
						}
						if !slices.Contains(p.Replicas, id) {
							moved += weight
						}
						total, zones[holders[id].Zone] = total+weight, true
						before[p.Replicas[k]] += weight
						after[id] += weight
					}
					if leading[placed[i][0]]++; len(zones) != c.zones {
						t.Errorf("partition %d is in %d zones", i, len(zones))
					}
					partitions[i].Replicas = placed[i]
				}
				mean := total / int64(c.to)
				for _, h := range holders {
					least += max(mean-before[h.ID], 0)
					if off := after[h.ID] - mean; max(off, -off) > mean/20+1 {
						t.Errorf("broker %d holds %d, and the mean is %d", h.ID, after[h.ID], mean)
					}
					share, slack := 240/c.to, min(240%c.to, 1)
					if name == "skewed" && c.zones > 1 {
						slack = share/5 + 1 // Some brokers then have fewer, larger partitions in common.
					}
					if n := leading[h.ID]; n < share-slack || n > share+slack {
						t.Errorf("broker %d leads %d", h.ID, n)
					}
				}
				if moved > least+least/20 {
					t.Errorf("it moves %d, and %d would do", moved, least)
				}
				if again := Rebalance(holders, partitions); !reflect.DeepEqual(again, placed) {
					t.Error("a second plan moves more")
				}
			})
		}
	}
}

func TestWhatAPlanLeavesAlone(t *testing.T) {
	three, down := holdersIn(3, 1), append(holdersIn(2, 1), Holder{ID: 2, Zone: "0", Down: true})
	zoned := []Holder{{ID: 0, Zone: "a"}, {ID: 1, Zone: "a"}, {ID: 2, Zone: "b"}}
	on := func(ids ...int32) Holding { return Holding{Replicas: ids} }
	pinned := Holding{Replicas: []int32{0}, Pinned: true}
	for name, c := range map[string]struct {
		plan       func([]Holder, []Holding) [][]int32
		holders    []Holder
		partitions []Holding
		want       string
	}{
		"a replica with nowhere to go":   {Rebalance, three[:2], []Holding{on(0, 1, 9)}, "[[0 1 9]]"},
		"no holder at all":               {Rebalance, nil, []Holding{on(9)}, "[[9]]"},
		"a broker that is down":          {Rebalance, down, []Holding{on(2), on(2), on(2), on(0, 9)}, "[[2] [2] [2] [0 1]]"},
		"pinned, unless its broker goes": {Rebalance, three, []Holding{pinned, pinned, {Replicas: []int32{9}, Pinned: true}}, "[[0] [0] [0]]"},
		"imbalance, in an evacuation":    {Evacuate, three, []Holding{on(0), on(0), on(0), on(9, 1)}, "[[0] [0] [0] [2 1]]"},
		"all but a crowded zone":         {Rebalance, zoned, []Holding{on(0, 1)}, "[[2 1]]"},
	} {
		if got := fmt.Sprint(c.plan(c.holders, c.partitions)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func BenchmarkRebalance(b *testing.B) {
	rng := rand.New(rand.NewPCG(1, 2))
	partitions := placedOn(b, holdersIn(30, 3), 50_000, func() int64 { return rng.Int64N(2) * rng.Int64N(1<<30) })
	for b.Loop() {
		Rebalance(holdersIn(48, 3), partitions)
	}
}
