package replica

import (
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/decide"
)

func TestOnlyLongGapsBetweenGlancesAreStandstills(t *testing.T) {
	var s standstills
	var at decide.Tick
	for _, step := range []struct{ gap, want time.Duration }{
		{glanceEvery, 0},
		{standstillAfter - 1, 0},
		{time.Minute, time.Minute},
		{0, time.Minute},
		{standstillAfter, time.Minute + standstillAfter},
	} {
		at += step.gap
		if now, total := s.glance(func() decide.Tick { return at }); now != at || total != step.want {
			t.Errorf("at %v: %v and a total of %v, want %v", at, now, total, step.want)
		}
	}
}
