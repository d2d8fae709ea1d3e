package main

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// dimension is a kind of quantity that a flag takes.
type dimension struct {
	name, example string
	// unit is zero for a suffix that it does not know.
	unit func(suffix string) float64
	// shown lists the units that a default is printed in, the largest first.
	shown []string
}

var (
	quantitySyntax = regexp.MustCompile(`^(\d{1,3}(?:,\d{3})+|\d{1,18}(?:\.\d{1,18})?) ?(\D*)$`)

	countUnits = map[string]float64{"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
	sizeUnits  = map[string]float64{"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40}
	bitUnits   = map[string]float64{"mbit": 1e6 / 8, "mbps": 1e6 / 8, "gbit": 1e9 / 8, "gbps": 1e9 / 8}
	timeUnits  = map[string]float64{"s": 1, "m": 60, "min": 60, "h": 3600, "hour": 3600, "d": 86400, "day": 86400, "days": 86400, "w": 7 * 86400}
	// Networks are sold in bits, and a rate that is read as bytes would be eight times too high.
	looksLikeBits = regexp.MustCompile(`^[KMGT]i?b$`)

	aNumber = dimension{"number", "3 or 1.5", func(suffix string) float64 { return countUnits[suffix] }, []string{""}}
	aShare  = dimension{"share", "60%", func(suffix string) float64 { return map[string]float64{"": 1, "%": 0.01}[suffix] }, []string{"%"}}
	aSize   = dimension{"size", "100B, 2KB or 8TB", sizeUnit, []string{"TB", "B"}}
	aSpan   = dimension{"time", "6h or 7d", func(suffix string) float64 { return timeUnits[strings.ToLower(suffix)] }, []string{"d"}}

	aMessageRate = dimension{"rate", "700k or 2M for a second, or 100G/day", func(suffix string) float64 {
		count, span, given := strings.Cut(suffix, "/")
		if seconds := timeUnits[strings.ToLower(either(given, span, "s"))]; seconds > 0 {
			return countUnits[count] / seconds
		}
		return 0
	}, []string{"M"}}
	aByteRate = dimension{"rate", "250MB or 10Gbit", func(suffix string) float64 {
		suffix = strings.TrimSuffix(suffix, "/s")
		return max(sizeUnit(suffix), bitUnits[strings.ToLower(suffix)])
	}, []string{"MB"}}
)

func sizeUnit(suffix string) float64 {
	if looksLikeBits.MatchString(suffix) {
		return 0
	}
	return sizeUnits[strings.ToLower(suffix)]
}

// quantity is a flag's value, which is above zero once it is set.
type quantity struct {
	dimension
	value *float64
}

func (q quantity) Type() string { return q.name }

func (q quantity) String() string {
	for _, suffix := range q.shown {
		if n := *q.value / q.unit(suffix); n >= 1 {
			return strconv.FormatFloat(n, 'g', 4, 64) + suffix
		}
	}
	return strconv.FormatFloat(*q.value, 'g', 4, 64)
}

func (q quantity) Set(text string) error {
	if parts := quantitySyntax.FindStringSubmatch(strings.TrimSpace(text)); parts != nil {
		n, err := strconv.ParseFloat(strings.ReplaceAll(parts[1], ",", ""), 64)
		if n *= q.unit(parts[2]); err == nil && n > 0 {
			*q.value = n
			return nil
		}
	}
	return errors.New("write a " + q.name + " above zero, such as " + q.example)
}
