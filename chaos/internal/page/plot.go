package page

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/chaos/internal/history"
)

// The plot's measures, in the units of its viewBox. From the top: rows of numbered marks, the rate,
// the latency, and the time axis.
const (
	plotWidth   = 960
	plotLeft    = 62
	plotRight   = plotWidth - 22
	panelHeight = 150
	titleHeight = 30
	axisHeight  = 42
	// markSize is the room that a mark's number needs, each way.
	markSize = 23
	// maxMarkRows bounds the pile of marks that are close in time. Beyond it they overlap.
	maxMarkRows = 12
	// maxTicks bounds the steps of the time axis, and maxRateTicks those of the rate's.
	maxTicks, maxRateTicks = 12, 4
)

// event is a Mark with its number, and its place in the plot.
type event struct {
	Mark
	Number int
	X, Y   float64
}

type tick struct {
	At    float64
	Label string
}

// band is a stretch of the time axis.
type band struct{ X, Width float64 }

type panel struct {
	Title       string
	Top, Bottom float64
	Ticks       []tick
}

type plot struct {
	Width, Height, Left, Right, PanelHeight float64
	Bucket                                  time.Duration
	Rate, Latency                           panel
	Times                                   []tick
	// Silences are where nothing was acknowledged.
	Silences []band
	// These are SVG paths.
	RateArea, RateLine, P50, P99 string

	from, to time.Duration
}

func number(marks []Mark) []event {
	marks = slices.Clone(marks)
	slices.SortStableFunc(marks, func(a, b Mark) int { return cmp.Compare(a.At, b.At) })
	events := make([]event, len(marks))
	for i, m := range marks {
		events[i] = event{Mark: m, Number: i + 1}
	}
	return events
}

// newPlot also gives the events their places. One bucket is too few, for it does not tell its width.
func newPlot(buckets []history.Bucket, events []event) *plot {
	if len(buckets) < 2 || buckets[1].At <= buckets[0].At {
		return nil
	}
	p := &plot{Width: plotWidth, Left: plotLeft, Right: plotRight, PanelHeight: panelHeight, Bucket: buckets[1].At - buckets[0].At}
	p.from, p.to = buckets[0].At, buckets[len(buckets)-1].At+p.Bucket
	for _, e := range events {
		p.from, p.to = min(p.from, e.At), max(p.to, e.At)
	}

	top := p.placeEvents(events) + titleHeight
	p.Rate = panel{Title: "Records acknowledged a second", Top: top, Bottom: top + panelHeight}
	top += panelHeight + titleHeight + 8
	p.Latency = panel{Title: "Latency, from first send to acknowledgement (log scale)", Top: top, Bottom: top + panelHeight}
	p.Height = p.Latency.Bottom + axisHeight

	step := roundStep((p.to - p.from).Seconds() / maxTicks)
	for i := math.Ceil(p.from.Seconds() / step); i*step <= p.to.Seconds(); i++ {
		at := time.Duration(math.Round(i * step * float64(time.Second)))
		p.Times = append(p.Times, tick{p.x(at), fmt.Sprint(at.Seconds())})
	}
	p.findSilences(buckets)
	// The last bucket was cut short by the end of the load, so its rate is not known.
	p.drawRate(buckets[:len(buckets)-1])
	p.drawLatency(buckets)
	return p
}

// Panels lists them for the template.
func (p *plot) Panels() []panel { return []panel{p.Rate, p.Latency} }

func (p *plot) x(at time.Duration) float64 {
	return tenths(plotLeft + (plotRight-plotLeft)*float64(at-p.from)/float64(p.to-p.from))
}

// y is the place of a fraction of the panel's height.
func (p panel) y(fraction float64) float64 { return tenths(p.Bottom - panelHeight*fraction) }

func tenths(v float64) float64 { return math.Round(v*10) / 10 }

// roundStep is the least of 1, 2 and 5 times a power of ten that is not below the given step.
func roundStep(least float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(least)))
	for _, m := range []float64{1, 2, 5} {
		if m*power >= least {
			return m * power
		}
	}
	return 10 * power
}

// placeEvents puts each in the lowest row with room for it, and returns the height of the rows.
func (p *plot) placeEvents(events []event) float64 {
	var lastInRow []float64
	rows := make([]int, len(events))
	for i := range events {
		x := p.x(events[i].At)
		row := slices.IndexFunc(lastInRow, func(last float64) bool { return x-last >= markSize })
		switch {
		case row >= 0:
		case len(lastInRow) < maxMarkRows:
			row, lastInRow = len(lastInRow), append(lastInRow, x)
		default:
			row = slices.Index(lastInRow, slices.Min(lastInRow))
		}
		events[i].X, rows[i], lastInRow[row] = x, row, x
	}
	height := float64(len(lastInRow)*markSize + 2)
	for i, row := range rows {
		events[i].Y = height - (float64(row)+0.5)*markSize
	}
	return height
}

func (p *plot) findSilences(buckets []history.Bucket) {
	for i, b := range buckets {
		if b.Acked > 0 {
			continue
		}
		if i == 0 || buckets[i-1].Acked > 0 {
			p.Silences = append(p.Silences, band{X: p.x(b.At)})
		}
		last := &p.Silences[len(p.Silences)-1]
		last.Width = tenths(p.x(b.At+p.Bucket) - last.X)
	}
}

func (p *plot) drawRate(buckets []history.Bucket) {
	rate := func(b history.Bucket) float64 { return float64(b.Acked) / p.Bucket.Seconds() }
	highest := float64(maxRateTicks)
	for _, b := range buckets {
		highest = max(highest, rate(b))
	}
	step := roundStep(highest / maxRateTicks)
	top := math.Ceil(highest/step) * step
	for v := 0.0; v <= top; v += step {
		p.Rate.Ticks = append(p.Rate.Ticks, tick{p.Rate.y(v / top), count(int(v))})
	}
	p.RateLine = p.stairs(buckets, func(b history.Bucket) (float64, bool) { return p.Rate.y(rate(b) / top), true })
	p.RateArea = fmt.Sprintf("%sV%gH%gZ", p.RateLine, p.Rate.Bottom, p.x(buckets[0].At))
}

func (p *plot) drawLatency(buckets []history.Bucket) {
	// The scale is in whole powers of ten of a millisecond.
	power := func(d time.Duration) float64 {
		return math.Log10(float64(max(d, time.Microsecond)) / float64(time.Millisecond))
	}
	low, high := math.Inf(1), math.Inf(-1)
	for _, b := range buckets {
		if b.Acked > 0 {
			low, high = min(low, math.Floor(power(b.P50))), max(high, math.Ceil(power(b.P99)))
		}
	}
	if low > high {
		return
	}
	high = max(high, low+1)
	y := func(v float64) float64 { return p.Latency.y((v - low) / (high - low)) }
	for v := low; v <= high; v++ {
		label := fmt.Sprintf("%g ms", math.Pow10(int(v)))
		if v >= 3 {
			label = fmt.Sprintf("%g s", math.Pow10(int(v)-3))
		}
		p.Latency.Ticks = append(p.Latency.Ticks, tick{y(v), label})
	}
	p.P50 = p.stairs(buckets, func(b history.Bucket) (float64, bool) { return y(power(b.P50)), b.Acked > 0 })
	p.P99 = p.stairs(buckets, func(b history.Bucket) (float64, bool) { return y(power(b.P99)), b.Acked > 0 })
}

// stairs draws each bucket's value across its width, and lifts the pen where there is none.
func (p *plot) stairs(buckets []history.Bucket, value func(history.Bucket) (y float64, known bool)) string {
	var path strings.Builder
	drawing := false
	for _, b := range buckets {
		y, known := value(b)
		switch {
		case known && drawing:
			fmt.Fprintf(&path, "V%gH%g", y, p.x(b.At+p.Bucket))
		case known:
			fmt.Fprintf(&path, "M%g %gH%g", p.x(b.At), y, p.x(b.At+p.Bucket))
		}
		drawing = known
	}
	return path.String()
}
