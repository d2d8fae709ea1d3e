package stream

import "testing"

func TestPartitionForIsKafkas(t *testing.T) {
	for id, want := range map[string]int32{
		"":                   0,
		"hello":              99162322 % 50,
		"hello world":        1794106052 % 50,
		"Hello World":        862545276 % 50,            // its hash is negative
		"polygenelubricants": 0,                         // its hash is the lowest int32
		"😀":                  (0xD83D*31 + 0xDE00) % 50, // two UTF-16 units
	} {
		if got := PartitionFor(id, 50); got != want {
			t.Errorf("PartitionFor(%q) = %d, want %d", id, got, want)
		}
	}
}
