package metadata

import (
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/valid"
)

const (
	defaultMaxStranded = 1_000_000
	// highestMaxStranded keeps the widest gap's marker near 100 KB.
	highestMaxStranded = 1_000_000_000
	highestMaxLag      = 7 * 24 * time.Hour
)

// mirroringOf reads a topic's configs. Its errors wrap kerr.InvalidConfig.
func mirroringOf(topic string, configs map[string]string) (decide.Mirroring, error) {
	m := decide.Mirroring{Protection: decide.Sync}
	var err error
	number := func(name string, unset, least, most int64) int64 {
		text, set := configs[name]
		if !set {
			return unset
		}
		n, bad := strconv.ParseInt(text, 10, 64)
		if bad != nil || (n != unset && (n < least || n > most)) {
			err = valid.Refuse(kerr.InvalidConfig, fmt.Sprintf("%s is %.100q, and must be a number from %d to %d", name, text, least, most))
		}
		return n
	}
	m.MaxStranded = number(stream.MaxStrandedConfig, defaultMaxStranded, 1, highestMaxStranded)
	m.MaxLag = time.Duration(max(number(stream.MaxLagConfig, -1, 1, highestMaxLag.Milliseconds()), 0)) * time.Millisecond
	if !stream.IsInternal(topic) || topic == stream.CanaryTopic { // The canary queues where users do.
		m.Priority = int(number(stream.PriorityConfig, 1, 0, 2))
	}
	if text, set := configs[stream.ProtectionConfig]; set {
		if m.Protection = decide.Protection(text); m.Protection != decide.Sync && m.Protection != decide.Async && m.Protection != decide.None {
			err = valid.Refuse(kerr.InvalidConfig, fmt.Sprintf("%s is %.100q, and must be sync, async or none", stream.ProtectionConfig, text))
		}
	}
	return m, err
}
