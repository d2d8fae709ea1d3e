package balance

import (
	"cmp"
	"slices"
)

// leads is who is to lead the partitions of one class.
type leads struct {
	*plan
	count map[int32]int
	// passable lists what one holder could pass to another, and some that it has passed on since.
	passable map[[2]int32][]int
}

// evenLeaders reorders replicas until no holder can pass a leadership, even by way of others, to one that has two fewer.
func (p *plan) evenLeaders(class int) {
	l := leads{plan: p, count: make(map[int32]int), passable: make(map[[2]int32][]int)}
	for _, i := range p.inOrder() {
		if p.class(i) == class && !p.partitions[i].Pinned {
			l.note(i)
		}
	}
	for passed := true; passed; {
		slices.SortFunc(p.open, func(a, b *bin) int { return cmp.Or(l.count[b.ID]-l.count[a.ID], cmp.Compare(a.ID, b.ID)) })
		passed = slices.ContainsFunc(p.open, l.relieve)
	}
}

func (l leads) note(i int) {
	leader := l.replicas[i][0]
	l.count[leader]++
	for _, id := range l.replicas[i][1:] {
		l.passable[[2]int32{leader, id}] = append(l.passable[[2]int32{leader, id}], i)
	}
}

// next is a partition that one holder leads, and another could.
func (l leads) next(from, to int32) (int, bool) {
	pair := [2]int32{from, to}
	for list := l.passable[pair]; len(list) > 0; list = l.passable[pair] {
		if l.replicas[list[0]][0] == from {
			return list[0], true
		}
		l.passable[pair] = list[1:]
	}
	return 0, false
}

// relieve passes one of a holder's leaderships along the shortest chain to one that has two fewer, if there is any.
func (l leads) relieve(b *bin) bool {
	via := map[int32]int{b.ID: -1}
	for queue := []int32{b.ID}; len(queue) > 0; queue = queue[1:] {
		for _, to := range slices.Backward(l.open) {
			i, can := l.next(queue[0], to.ID)
			if _, reached := via[to.ID]; reached || !can {
				continue
			}
			if via[to.ID], queue = i, append(queue, to.ID); l.count[to.ID]+2 > l.count[b.ID] {
				continue
			}
			for id := to.ID; id != b.ID; {
				i := via[id]
				replicas := l.replicas[i]
				replicas[slices.Index(replicas, id)], replicas[0], id = replicas[0], id, replicas[0]
				l.count[id]--
				l.note(i)
			}
			return true
		}
	}
	return false
}
