package api

import (
	"fmt"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/acl"
)

func TestNoClientFillsTheLogOfDenials(t *testing.T) {
	var ds denials
	now := time.Unix(0, 0)
	lines := func(n int, nth func(int) denial) (logged int) {
		for i := range n {
			if _, due := ds.admit(now, nth(i)); due {
				logged++
			}
		}
		return logged
	}
	same := lines(1000, func(int) denial { return denial{principal: "a"} })
	ofOne := lines(1000, func(i int) denial { return denial{principal: "b", resource: acl.Topic(fmt.Sprint(i))} })
	ofMany := lines(1000, func(i int) denial { return denial{principal: fmt.Sprint(i)} })
	if same != 1 || ofOne != maxDenialsOfPrincipal || same+ofOne+ofMany != maxDenialLines {
		t.Errorf("the log has %d, %d and %d lines", same, ofOne, ofMany)
	}
	now = now.Add(denialPeriod)
	if unlogged, due := ds.admit(now, denial{principal: "a"}); !due || unlogged != 1000-ofMany {
		t.Errorf("a minute later: %t, after %d that were left out", due, unlogged)
	}
}
