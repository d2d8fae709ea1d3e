package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// brokerMemoryGoal is where a broker collects its garbage sooner, rather than grow to twice what it uses.
const brokerMemoryGoal = 768 << 20

// steerMemory keeps the goal a quarter above what is in use, if that is more, so that a broker with much
// to keep does not spend its time collecting. GOMEMLIMIT overrides it.
func steerMemory(ctx context.Context) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	inUse := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}, {Name: "/memory/classes/metadata/other:bytes"}}
	for goal := int64(0); ; {
		metrics.Read(inUse)
		var used int64
		for _, sample := range inUse {
			used += int64(sample.Value.Uint64())
		}
		if next := max(brokerMemoryGoal, used+used/4); next != goal {
			goal = next
			debug.SetMemoryLimit(goal)
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return
		}
	}
}
