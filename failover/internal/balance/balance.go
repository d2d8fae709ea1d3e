// Package balance plans where a cluster's replicas move to, when brokers are drained or added. A plan is a
// pure function of its layout, and never changes how many replicas a partition has.
package balance

import (
	"cmp"
	"slices"
	"sort"
)

const (
	// lightBytes is the size below which partitions are balanced by their number: they cost little to
	// move, and may yet grow.
	lightBytes = 1 << 20
	// Two brokers are level if their bytes differ by at most one part in levelWithin of the mean.
	levelWithin = 20
)

// Holder is a broker that may keep its replicas. One that is not listed is to give them all up.
type Holder struct {
	ID   int32
	Zone string
	// Down ones neither give nor take.
	Down bool
}

// Holding is one partition of a cluster.
type Holding struct {
	// Replicas has the preferred leader first.
	Replicas []int32
	// Bytes is the size of one replica, or 0 if that is not known.
	Bytes int64
	// Pinned ones move only off brokers that are not holders.
	Pinned bool
}

// Evacuate returns each partition's replicas, with those on other brokers moved to the least loaded holders
// that keep its zones spread. A replica that no holder can take stays where it is.
func Evacuate(holders []Holder, partitions []Holding) [][]int32 {
	p := newPlan(holders, partitions)
	p.evacuate()
	return p.replicas
}

// Rebalance is Evacuate, and then spreads each partition over the zones, levels the holders, and evens out
// the preferred leaders. It moves only from fuller holders to emptier ones, so little that need not move.
func Rebalance(holders []Holder, partitions []Holding) [][]int32 {
	p := newPlan(holders, partitions)
	p.evacuate()
	p.spread()
	for class := range classes {
		for p.level(class) {
		}
		p.evenLeaders(class)
	}
	return p.replicas
}

// Heavy partitions weigh their bytes, and light ones 1. Each class is levelled by itself.
const (
	heavy = iota
	light
	classes
)

type plan struct {
	partitions []Holding
	replicas   [][]int32
	bins       map[int32]*bin
	open       []*bin
}

// bin is a holder, with what it would hold.
type bin struct {
	Holder
	load [classes]int64
	// Each list is in the plan's order. What has yet to arrive costs nothing to send elsewhere.
	arriving, held [classes][]int
}

func (b *bin) count(class int) int { return len(b.arriving[class]) + len(b.held[class]) }

func newPlan(holders []Holder, partitions []Holding) *plan {
	p := &plan{partitions: partitions, bins: make(map[int32]*bin)}
	for _, h := range holders {
		if p.bins[h.ID] = (&bin{Holder: h}); !h.Down {
			p.open = append(p.open, p.bins[h.ID])
		}
	}
	for _, h := range partitions {
		p.replicas = append(p.replicas, slices.Clone(h.Replicas))
	}
	for _, i := range p.inOrder() {
		for _, id := range p.replicas[i] {
			if b, class := p.bins[id], p.class(i); b != nil && !partitions[i].Pinned {
				b.load[class], b.held[class] = b.load[class]+p.weight(i), append(b.held[class], i)
			}
		}
	}
	return p
}

func (p *plan) class(i int) int {
	if p.partitions[i].Bytes < lightBytes {
		return light
	}
	return heavy
}

func (p *plan) weight(i int) int64 {
	if p.class(i) == light {
		return 1
	}
	return p.partitions[i].Bytes
}

// compare puts the lightest first. It scatters equals, so that a new broker gets some of every topic.
func (p *plan) compare(i, j int) int {
	const scatter = 2654435761
	return cmp.Or(cmp.Compare(p.weight(i), p.weight(j)), cmp.Compare(uint32(i)*scatter, uint32(j)*scatter))
}

func (p *plan) inOrder() []int {
	order := make([]int, len(p.partitions))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, p.compare)
	return order
}

// inZone counts a partition's replicas on the holders of a zone.
func (p *plan) inZone(i int, zone string) (n int) {
	for _, id := range p.replicas[i] {
		if b := p.bins[id]; b != nil && b.Zone == zone {
			n++
		}
	}
	return n
}

// move gives the new replica the old one's rank.
func (p *plan) move(i int, from int32, to *bin) {
	p.replicas[i][slices.Index(p.replicas[i], from)] = to.ID
	if p.partitions[i].Pinned {
		return
	}
	class := p.class(i)
	if b := p.bins[from]; b != nil {
		b.load[class] -= p.weight(i)
		for _, list := range []*[]int{&b.arriving[class], &b.held[class]} {
			if at, found := slices.BinarySearchFunc(*list, i, p.compare); found {
				*list = slices.Delete(*list, at, at+1)
			}
		}
	}
	at, _ := slices.BinarySearchFunc(to.arriving[class], i, p.compare)
	to.load[class], to.arriving[class] = to.load[class]+p.weight(i), slices.Insert(to.arriving[class], at, i)
}

// taker is the best holder for one more replica of a partition, or nil.
func (p *plan) taker(i int) (best *bin) {
	class := p.class(i)
	for _, b := range p.open {
		if !slices.Contains(p.replicas[i], b.ID) &&
			(best == nil || cmp.Or(p.inZone(i, b.Zone)-p.inZone(i, best.Zone), cmp.Compare(b.load[class], best.load[class])) < 0) {
			best = b
		}
	}
	return best
}

// evacuate places the heaviest first, so that the light ones can level what those leave.
func (p *plan) evacuate() {
	for _, i := range slices.Backward(p.inOrder()) {
		for _, id := range p.replicas[i] {
			if p.bins[id] != nil {
				continue
			}
			if to := p.taker(i); to != nil {
				p.move(i, id, to)
			}
		}
	}
}

// spread moves replicas out of zones that have two more of a partition than one with room.
func (p *plan) spread() {
	for _, i := range slices.Backward(p.inOrder()) {
		for to := p.taker(i); to != nil && !p.partitions[i].Pinned; to = p.taker(i) {
			var from *bin
			for _, id := range p.replicas[i] {
				if b := p.bins[id]; b != nil && !b.Down && p.inZone(i, b.Zone) >= p.inZone(i, to.Zone)+2 &&
					(from == nil || b.load[p.class(i)] > from.load[p.class(i)]) {
					from = b
				}
			}
			if from == nil {
				break
			}
			p.move(i, from.ID, to)
		}
	}
}

// level moves replicas from the fullest holders to the emptiest, and reports whether it moved any. It asks
// no pair again that had nothing to trade, so another call may find more.
func (p *plan) level(class int) (moved bool) {
	var total int64
	var count int
	for _, b := range p.open {
		total, count = total+b.load[class], count+b.count(class)
	}
	spent := make(map[[2]*bin]bool)
	trade := func() bool {
		mean := total / int64(len(p.open))
		slices.SortFunc(p.open, func(a, b *bin) int { return cmp.Or(cmp.Compare(a.load[class], b.load[class]), cmp.Compare(a.ID, b.ID)) })
		for _, from := range slices.Backward(p.open) {
			for _, to := range p.open {
				if gap := from.load[class] - to.load[class]; gap < 2 || (class == heavy && gap <= mean/levelWithin) {
					break
				}
				if spent[[2]*bin{from, to}] {
					continue
				}
				if i, found := p.pick(class, from, to, mean, count/len(p.open)); found {
					p.move(i, from.ID, to)
					return true
				}
				spent[[2]*bin{from, to}] = true
			}
		}
		return false
	}
	for total > 0 && trade() {
		moved = true
	}
	return moved
}

// pick finds a replica that takes neither holder past the mean, or else the lightest that is worth its move. It
// looks for the weight at which the taker reaches the mean count too, or it could not lead its share.
func (p *plan) pick(class int, from, to *bin, mean int64, meanCount int) (int, bool) {
	gap := from.load[class] - to.load[class]
	wanted := min(from.load[class]-mean, mean-to.load[class])
	if wanted <= 0 {
		wanted = gap / 2
	}
	ideal := min(wanted, (mean-to.load[class])/int64(max(meanCount-to.count(class), 1)))
	fits := func(i int) bool {
		return !slices.Contains(p.replicas[i], to.ID) && (from.Zone == to.Zone || p.inZone(i, to.Zone) < p.inZone(i, from.Zone))
	}
	for _, list := range [][]int{from.arriving[class], from.held[class]} {
		over := sort.Search(len(list), func(k int) bool { return p.weight(list[k]) > wanted })
		above := sort.Search(over, func(k int) bool { return p.weight(list[k]) > ideal })
		for below := above - 1; below >= 0 || above < over; {
			var i int
			if below < 0 || (above < over && p.weight(list[above])-ideal < ideal-p.weight(list[below])) {
				i, above = list[above], above+1
			} else {
				i, below = list[below], below-1
			}
			if fits(i) {
				return i, true
			}
		}
		for _, i := range list[over:] {
			if p.weight(i) > gap*2/3 {
				break
			}
			if fits(i) {
				return i, true
			}
		}
	}
	return 0, false
}
