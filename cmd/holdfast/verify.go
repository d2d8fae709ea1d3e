package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/ledger"
	"github.com/holdfast/holdfast/internal/pair/verify"
	"github.com/holdfast/holdfast/internal/scope"
	"github.com/holdfast/holdfast/mirror"
)

// verifyRows is how many partitions the text lists. JSON has them all.
const verifyRows = 20

// verdictWords are in the order of what matters most.
var verdictWords = []struct {
	verdict mirror.Verdict
	word    string
}{
	{mirror.Differs, "DIFFERENT"}, {mirror.Corrupt, "CORRUPT"}, {mirror.Unchecked, "NOT CHECKED"},
	{mirror.HasTail, "with a tail"}, {mirror.Behind, "behind"}, {mirror.Same, "the same"}, {mirror.NotMirrored, "not mirrored"},
}

// verifyPass is what one pass prints.
type verifyPass struct {
	At time.Time `json:"at"`
	mirror.Verification
	Error string `json:"error,omitempty"`
}

func verifyCommand() *cobra.Command {
	var options mirror.VerifyOptions
	var watch bool
	var every, fullEvery time.Duration
	cmd := &cobra.Command{
		Use:   "verify [TOPIC...]",
		Short: "Compare the regions' contents, and name the first offset that differs",
		Long: `Compare the active leaders' logs with each standby's, up to what both have committed, by checksums that
the brokers compute. With no topic, it compares all. Where either region is Apache Kafka, it reads both
logs, and compares each record with its copy.

The exit status is 1 if a partition differs, is corrupt, or could not be checked. A standby that is
only behind passes. With --watch, the exit status is that of the last pass.`,
		Example: `  holdfast verify orders
  holdfast verify --watch --interval 1m`,
	}
	output := addOutputFlag(cmd)
	flags := cmd.Flags()
	flags.DurationVar(&options.Wait, "wait", 3*time.Second, "how long to look again at partitions that are behind, or cannot be checked")
	flags.StringVar(&options.Standby, "region", "", "of two standbys, compare only this `region`")
	flags.BoolVarP(&watch, "watch", "w", false, "go on until interrupted, comparing what is new; with -o json, one object a line")
	flags.DurationVar(&every, "interval", 10*time.Second, "the pause between passes; it implies --watch")
	flags.DurationVar(&fullEvery, "full-interval", 24*time.Hour, "how often to compare everything again; it implies --watch")

	cmd.RunE = func(cmd *cobra.Command, topics []string) error {
		switch {
		case options.Wait < 0:
			return usagef("--wait is negative; use 0 for one look")
		case options.Standby != "" && paired(cmd):
			return usagef("a pair has one standby; leave out --region")
		case every < time.Second || fullEvery < time.Second:
			return usagef("--interval and --full-interval must be at least 1s")
		}
		if err := mayOperate(cmd); err != nil {
			return err
		}
		options.Topics, watch = topics, watch || flags.Changed("interval") || flags.Changed("full-interval")
		run := func(v verifier) error {
			if watch {
				return verifyAlways(cmd.Context(), v, options, output, every, fullEvery)
			}
			_, err := verifyOnce(cmd.Context(), v, options, output, false)
			return err
		}
		if paired(cmd) {
			return withPair(cmd, func(pair ledger.Pair, s scope.Scope) error { return run(verify.New(pair, s)) })
		}
		topology, err := loadTopology(cmd)
		if err != nil {
			return err
		}
		v, err := mirror.NewVerifier(topology)
		if err != nil {
			return err
		}
		defer v.Close()
		return run(v)
	}
	return cmd
}

// verifier is that of a Holdfast group, or of a pair.
type verifier interface {
	Verify(context.Context, mirror.VerifyOptions) (mirror.Verification, error)
}

// verifyAlways returns the outcome of the last pass, once ctx ends.
func verifyAlways(ctx context.Context, v verifier, o mirror.VerifyOptions, output *format, every, fullEvery time.Duration) error {
	outcome := errors.New("interrupted before the first pass had ended")
	for nextFull := time.Now(); ; {
		o.OnlyNew = time.Now().Before(nextFull)
		made, err := verifyOnce(ctx, v, o, output, true)
		if !made && ctx.Err() != nil {
			return outcome
		}
		if outcome = err; made && !o.OnlyNew {
			nextFull = time.Now().Add(fullEvery)
		}
		select {
		case <-time.After(every):
		case <-ctx.Done():
			return outcome
		}
	}
}

// verifyOnce prints a pass, and reports whether it could be made. It has passed if there is no error.
func verifyOnce(ctx context.Context, v verifier, o mirror.VerifyOptions, output *format, watching bool) (made bool, err error) {
	pass := verifyPass{At: time.Now().UTC().Truncate(time.Second)}
	pass.Verification, err = v.Verify(ctx, o)
	stamp := either(watching, pass.At.Format(time.RFC3339)+"  ", "")
	switch made = err == nil; {
	case !made && ctx.Err() != nil:
		return false, errors.New("interrupted, so nothing is known")
	case !made && *output == formatText:
		if watching {
			fmt.Fprintf(os.Stdout, "%sNOT CHECKED: %v\n", stamp, err)
		}
		return false, err
	case !made:
		pass.Error = err.Error()
	case !pass.Passed:
		err = verifyFailure(pass.Partitions)
	}
	show := output.print
	if watching {
		show = output.printNext
	}
	return made, errors.Join(err, show(pass, func(p *page) { verifyPage(p, stamp, pass.Verification) }))
}

func verifyFailure(all []mirror.Comparison) error {
	found := func(v mirror.Verdict) bool {
		return slices.ContainsFunc(all, func(c mirror.Comparison) bool { return c.Verdict == v })
	}
	switch {
	case found(mirror.Differs):
		return errors.New("the regions differ; do not switch over until you know which is right, and see Verify in docs/mirroring.md")
	case found(mirror.Corrupt):
		return errors.New("a replica is corrupt; its broker now repairs it if there is another copy, so verify again")
	}
	return errors.New("some partitions could not be checked; see holdfast status")
}

func verifyPage(p *page, stamp string, v mirror.Verification) {
	var counts, rows []string
	for _, kind := range verdictWords {
		n := 0
		for _, c := range v.Partitions {
			if c.Verdict != kind.verdict {
				continue
			}
			if n++; c.Detail != "" {
				offset := either(c.Verdict == mirror.Unchecked, "-", strconv.FormatInt(c.Offset, 10))
				if c.StandbyOffset != nil && c.Verdict != mirror.Unchecked {
					active, standby := v.Active, v.Standby
					if c.Active != "" {
						active, standby = standby, active
					}
					offset = fmt.Sprintf("%d in %s, %d in %s", c.Offset, active, *c.StandbyOffset, standby)
				}
				rows = append(rows, fmt.Sprintf("%s\t%d\t%s\t%s\t%s", c.Topic, c.Partition, kind.word, offset, c.Detail))
			}
		}
		if n > 0 {
			counts = append(counts, fmt.Sprint(n, " ", kind.word))
		}
	}
	p.line("%sPartitions of %s against %s: %s. %.1f MB %s.", stamp, strings.ReplaceAll(v.Standby, ",", " and "), v.Active, cmp.Or(strings.Join(counts, ", "), "none"),
		float64(v.Bytes)/1e6, either(v.Full, "matched", "more matched"))
	if len(rows) > 0 {
		p.line("\nTOPIC\tPARTITION\tVERDICT\tFROM OFFSET\tDETAIL")
		for _, row := range rows[:min(len(rows), verifyRows)] {
			p.line("%s", row)
		}
		if len(rows) > verifyRows {
			p.line("And %d more; -o json lists them all.", len(rows)-verifyRows)
		}
		p.line("")
	}
}
