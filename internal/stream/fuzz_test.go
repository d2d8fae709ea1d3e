package stream

import (
	"math"
	"strings"
	"testing"
)

// FuzzParsePartition holds that a partition has one name. With two, a stray folder could pass for it.
func FuzzParsePartition(f *testing.F) {
	id := TopicID{0xab, 1}
	for _, seed := range []string{
		Partition{}.String(), Partition{id, math.MaxInt32}.String(),
		id.String() + "-07", id.String() + "--1", id.String() + "-2147483648", strings.ToUpper(id.String()) + "-7", "journal",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if p, err := ParsePartition(name); err == nil && (p.Index < 0 || p.String() != name) {
			t.Errorf("%q was taken for %v", name, p)
		}
	})
}
