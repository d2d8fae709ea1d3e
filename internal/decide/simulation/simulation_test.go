package simulation

import (
	"flag"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	seeds = flag.Uint64("seeds", 300, "how many seeds to run, from 1 up")
	seed  = flag.Uint64("seed", 0, "run only this seed, and print what happens")
)

func simulate(seed uint64, log func(...any)) (total counts, err error) {
	defer func() {
		if p := recover(); p != nil {
			broken, ok := p.(violation)
			if !ok {
				panic(fmt.Sprintf("seed %d: %v", seed, p))
			}
			err = fmt.Errorf("seed %d: %s", seed, broken)
		}
	}()
	w := newWorld(seed, log)
	w.plan()
	w.runUntil(storm + calm)
	w.rescue()
	w.runUntil(w.now + calm/2)
	w.calmSerial = w.serial
	for range 2 { // The first may only make the leader ask for room.
		w.produce()
		w.runUntil(w.now + 2*time.Second)
	}
	w.checkRecovery()
	return w.counts, nil
}

func TestSimulation(t *testing.T) {
	if *seed != 0 {
		if _, err := simulate(*seed, t.Log); err != nil {
			t.Fatal(err)
		}
		return
	}
	var mu sync.Mutex
	var total counts
	var last atomic.Uint64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for s := last.Add(1); s <= *seeds && !t.Failed(); s = last.Add(1) {
				c, err := simulate(s, nil)
				if err != nil {
					t.Errorf("%v\nreplay it with -seed %d -v", err, s)
				}
				mu.Lock()
				total = counts{total.faults + c.faults, total.promotions + c.promotions, total.drops + c.drops,
					total.acked + c.acked, total.setAside + c.setAside, total.gaps + c.gaps, total.switchovers + c.switchovers, total.rescues + c.rescues,
					total.yields + c.yields, total.moves + c.moves, total.added + c.added, total.removed + c.removed}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	t.Logf("%d seeds: %+v", *seeds, total)
	if !t.Failed() && min(total.promotions, total.drops, total.acked, total.setAside, total.gaps, total.switchovers, total.yields, total.moves, total.added, total.removed) == 0 {
		t.Error("the runs no longer reach the states that they are meant to test")
	}
}

func TestSeedReplaysExactly(t *testing.T) {
	for s := range uint64(5) {
		var runs [2][]string
		for i := range runs {
			log := func(what ...any) { runs[i] = append(runs[i], fmt.Sprintln(what...)) }
			if _, err := simulate(s+1, log); err != nil {
				t.Fatal(err)
			}
		}
		if len(runs[0]) == 0 || !slices.Equal(runs[0], runs[1]) {
			t.Errorf("seed %d ran in two ways, of %d and %d steps", s+1, len(runs[0]), len(runs[1]))
		}
	}
}
