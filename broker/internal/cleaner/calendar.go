package cleaner

import (
	"github.com/holdfast/holdfast/broker/internal/log"
	"github.com/holdfast/holdfast/internal/stream"
)

// calendar dates places in logs by when a round first asked about them. It forgets a place that a
// whole round has not asked about. A restart forgets all, which only makes records seem younger.
type calendar struct{ this, last map[place]int64 }

type place struct {
	partition stream.Partition
	offset    stream.Offset
}

// turn begins a round.
func (c *calendar) turn() { c.this, c.last = make(map[place]int64, len(c.this)), c.this }

// since is a place's date, which is now if it is new.
func (c *calendar) since(p place, now int64) int64 {
	if date, known := c.last[p]; known {
		now = date
	}
	c.this[p] = now
	return now
}

// outlines describes a log's segments. Records without a timestamp get the time at which their
// segment was first seen to end where it does.
func (c *calendar) outlines(p stream.Partition, l *log.Log, now int64) []log.Outline {
	return c.dated(p, l.Outlines(), now)
}

func (c *calendar) dated(p stream.Partition, outlines []log.Outline, now int64) []log.Outline {
	for i := range outlines {
		o := &outlines[i]
		if !o.Hollow && o.MaxTimestamp < 0 {
			o.MaxTimestamp = c.since(place{p, o.End}, now)
		}
		if o.FirstTimestamp < 0 {
			o.FirstTimestamp = o.MaxTimestamp
		}
	}
	return outlines
}
