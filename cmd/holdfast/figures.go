package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// known formats a value that may be unknown.
func known[T any](value *T, unknown string, format func(T) string) string {
	if value == nil {
		return unknown
	}
	return format(*value)
}

// grouped puts commas in a count.
func grouped(n int64) string {
	text := strconv.FormatInt(n, 10)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func counted(n int64, noun string) string { return grouped(n) + " " + noun + either(n == 1, "", "s") }

func recordCount(n int64) string { return counted(n, "record") }

func byteSize(n int64) string {
	if n < 1000 {
		return fmt.Sprintf("%d B", n)
	}
	size, unit := float64(n)/1000, 0
	for ; size >= 999.95; size /= 1000 {
		unit++
	}
	return fmt.Sprintf("%.1f %cB", size, "kMGTPE"[unit])
}

func timeSpan(seconds float64) string {
	const day = 24 * 60 * 60
	switch {
	case seconds == 0:
		return "0 s"
	case seconds < 1:
		return fmt.Sprintf("%.0f ms", seconds*1000)
	case seconds < 100:
		return fmt.Sprintf("%.1f s", seconds)
	case seconds < 2*day:
		return (time.Duration(seconds) * time.Second).String()
	}
	return fmt.Sprintf("%.0f days", seconds/day)
}

// printable quotes a name that a client chose, unless it is plain.
func printable(name string) string {
	if quoted := strconv.Quote(name); name == "" || quoted[1:len(quoted)-1] != name {
		return quoted
	}
	return name
}

// graphic keeps control characters in what a server or a user wrote from reaching the terminal.
func graphic(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, text)
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
