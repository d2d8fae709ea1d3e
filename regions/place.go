package regions

import (
	"cmp"
	"fmt"
	"slices"
)

// Place chooses each partition's replicas, as broker ids with the preferred leader first.
//
// A partition's replicas spread over the zones as evenly as their sizes allow. No broker leads two
// partitions more than another. Where the zones are equal in size, the same holds for replicas;
// otherwise the spread comes first, and the brokers of a small zone hold more.
//
// Start rotates the result, so that small topics do not all land on the same brokers.
func (r Region) Place(partitions, replicationFactor, start int) ([][]int32, error) {
	n := len(r.Brokers)
	if partitions < 1 {
		return nil, fmt.Errorf("cannot place %d partitions; ask for 1 or more", partitions)
	}
	if replicationFactor < 1 || replicationFactor > n {
		return nil, fmt.Errorf("cannot place %d replicas on the %d brokers of region %s; ask for at least 1, and at most one a broker",
			replicationFactor, n, r.Name)
	}
	ring, zoneOf := r.ring()
	load := make([]int, n)
	inZone := make([]int, n) // replicas of the partition at hand
	taken := make([]bool, n)

	// Each partition begins on the ring where the last one ended. Those beginnings repeat after
	// n/stride partitions and reach only every stride-th broker, so the leader shifts by one then.
	stride := gcd(replicationFactor, n)
	cursor := (start%n + n) % n
	placed := make([][]int32, partitions)
	for p := range placed {
		clear(inZone)
		clear(taken)
		next := (cursor + p/(n/stride)%stride) % n
		for range replicationFactor {
			placed[p] = append(placed[p], ring[next])
			taken[next] = true
			load[next]++
			inZone[zoneOf[next]]++

			next = -1
			for step := range n {
				i := (cursor + step) % n
				if !taken[i] && (next < 0 || cmp.Or(inZone[zoneOf[i]]-inZone[zoneOf[next]], load[i]-load[next]) < 0) {
					next = i
				}
			}
		}
		cursor = (cursor + replicationFactor) % n
	}
	return placed, nil
}

// ring orders the brokers by taking one from each zone in turn, and numbers their zones.
func (r Region) ring() (ids []int32, zoneOf []int) {
	var names []string
	var zones [][]int32
	for _, b := range r.Brokers {
		z := slices.Index(names, b.Zone)
		if z < 0 {
			z, names, zones = len(names), append(names, b.Zone), append(zones, nil)
		}
		zones[z] = append(zones[z], b.ID)
	}
	for turn := 0; len(ids) < len(r.Brokers); turn++ {
		for z, brokers := range zones {
			if turn < len(brokers) {
				ids, zoneOf = append(ids, brokers[turn]), append(zoneOf, z)
			}
		}
	}
	return ids, zoneOf
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
