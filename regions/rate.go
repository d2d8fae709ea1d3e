package regions

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Rate is in bytes a second. The file gives it with a unit, such as 50MB.
type Rate int64

const maxRate Rate = 1000e9

var (
	rateSyntax = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?) *([A-Za-z]+)(?:/s)?$`)
	// Networks are sold in bits, and a rate that is read as bytes would be eight times too high.
	bitUnit   = regexp.MustCompile(`^([KMG]i?b|(?i:[kmg]i?(bps|bits?)))$`)
	rateUnits = map[string]float64{"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}
)

// ParseRate reads a rate with its unit. Its error completes a sentence that begins with the value.
func ParseRate(text string) (Rate, error) {
	parts := rateSyntax.FindStringSubmatch(text)
	if parts != nil && bitUnit.MatchString(parts[2]) {
		return 0, errors.New("looks like bits; divide by 8 and write bytes a second, such as 50MB")
	}
	if parts == nil || rateUnits[strings.ToLower(parts[2])] == 0 {
		return 0, errors.New("is not a rate; write bytes a second with a unit, such as 500kB, 50MB or 1GiB")
	}
	number, err := strconv.ParseFloat(parts[1], 64)
	if number *= rateUnits[strings.ToLower(parts[2])]; err != nil || number > float64(maxRate) {
		return 0, fmt.Errorf("is over %v a second; leave it out for no limit", maxRate)
	}
	return Rate(math.Round(number)), nil
}

// String uses the largest decimal unit that is exact.
func (r Rate) String() string {
	units := []string{"B", "kB", "MB", "GB"}
	for r != 0 && r%1000 == 0 && len(units) > 1 {
		r, units = r/1000, units[1:]
	}
	return strconv.FormatInt(int64(r), 10) + units[0]
}

// MarshalYAML implements yaml.Marshaler.
func (r Rate) MarshalYAML() (any, error) { return r.String(), nil }
