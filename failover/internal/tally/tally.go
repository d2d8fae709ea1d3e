// Package tally counts things, and words the counts, so that every report of package failover does so alike.
package tally

import (
	"fmt"
	"strings"
	"time"
)

// One is 1 if the condition holds, and otherwise 0.
func One(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// HowMany puts a number before a noun whose plural ends in s.
func HowMany(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Some lists the first names, up to a number, and counts the rest.
func Some(names []string, most int) string {
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// Seconds rounds up to the millisecond, so that no age reads as none.
func Seconds(d time.Duration) float64 {
	return float64((d + time.Millisecond - 1).Milliseconds()) / 1000
}
