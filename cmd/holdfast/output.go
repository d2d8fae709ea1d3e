package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
)

// format is the value of -o.
type format string

const (
	formatText format = "text"
	formatJSON format = "json"
)

func addOutputFlag(cmd *cobra.Command) *format {
	f := formatText
	cmd.Flags().VarP(&f, "output", "o", "text or json")
	return &f
}

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	if format(value) != formatText && format(value) != formatJSON {
		return errors.New("choose text or json")
	}
	*f = format(value)
	return nil
}

// print writes a report: the value as JSON, or what text makes of it.
func (f *format) print(value any, text func(*page)) error {
	if *f == formatJSON {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
	var p page
	text(&p)
	_, err := fmt.Print(p.aligned())
	return err
}

// printNext is print for one of a series of reports, of which JSON has one a line.
func (f *format) printNext(value any, text func(*page)) error {
	if *f == formatJSON {
		return json.NewEncoder(os.Stdout).Encode(value)
	}
	return f.print(value, text)
}

// prose is where plans and progress go. With JSON, standard output has nothing but the report.
func (f *format) prose() io.Writer {
	if *f == formatJSON {
		return os.Stderr
	}
	return os.Stdout
}

// page is a text report. Tabs align the columns of adjacent lines.
type page struct{ text strings.Builder }

func (p *page) line(format string, args ...any) { fmt.Fprintf(&p.text, format+"\n", args...) }

func (p *page) aligned() string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprint(columns, p.text.String())
	_ = columns.Flush() // A builder takes every write.
	return text.String()
}

// shellWord quotes a path for a command that the user may paste.
func shellWord(s string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./"
	if s != "" && strings.Trim(s, plain) == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
