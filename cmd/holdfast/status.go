package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/failover"
)

const shortestInterval = 100 * time.Millisecond

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show who is active, whether it is safe to fail over, and what to do next",
		Long: `Show who is active, whether it is safe to fail over now, what that would lose, and what to do next.
The exit status is 1 if there is any problem. --watch goes on until it is interrupted, and then exits with 0.`,
		Args: noArguments,
	}
	output := addOutputFlag(cmd)
	watch := cmd.Flags().BoolP("watch", "w", false, "show it again and again; with -o json, one object a line")
	interval := cmd.Flags().Duration("interval", 2*time.Second, "how often to ask; it implies --watch")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		*watch = *watch || cmd.Flag("interval").Changed
		if *interval < shortestInterval {
			return usagef("--interval must be at least %v", shortestInterval)
		}
		show := func(r statusReport) error {
			switch {
			case *output == formatJSON && *watch:
				return output.printNext(r.value, nil)
			case *output == formatJSON:
				return output.print(r.value, nil)
			}
			return drawStatus(cmd, r, *watch)
		}
		ask, closeClient, err := openStatus(cmd)
		if err != nil && *output == formatJSON {
			return errors.Join(err, show(statusReport{value: failover.Status{Problems: []string{err.Error()}, Failover: failover.Readiness{Verdict: failover.VerdictUnknown}}}))
		} else if err != nil {
			return err
		}
		defer closeClient()
		if *watch {
			return watchStatus(cmd, ask, *interval, show)
		}
		report, err := ask(cmd.Context())
		if cmd.Context().Err() != nil {
			return errors.New("interrupted") // Whoever had yet to answer would be shown as down.
		}
		if err == nil && !report.healthy {
			err = errors.New("the deployment is not healthy" + either(writtenByUp(configPath(cmd)), "; if servers are down, `holdfast up --detach` starts them", ""))
		}
		return errors.Join(err, show(report))
	}
	return cmd
}

// statusReport is the status of a group or of a pair. next points into value.
type statusReport struct {
	value   any
	healthy bool
	next    *failover.Advice
	screen  func() string
}

type statusAsker func(context.Context) (statusReport, error)

func openStatus(cmd *cobra.Command) (ask statusAsker, closeClient func(), err error) {
	topology, err := loadTopology(cmd)
	if err != nil {
		return nil, nil, err
	}
	if topology.Paired() {
		pair, err := failover.NewPair(topology)
		return func(ctx context.Context) (statusReport, error) {
			s, err := pair.Status(ctx)
			return statusReport{&s, s.Healthy, &s.Next, func() string { return pairScreen(s) }}, err
		}, pair.Close, err
	}
	client, err := failover.NewClient(topology)
	return func(ctx context.Context) (statusReport, error) {
		s, err := client.Status(ctx)
		if writtenByUp(configPath(cmd)) && !slices.ContainsFunc(s.Nodes, func(n failover.NodeStatus) bool { return n.Up }) {
			// The usual advice, for a lost quorum, leads to a recovery that a stopped deployment does not need.
			s.Next = failover.Advice{Text: "The deployment is stopped. Start it again, on its old data:", Command: "holdfast up --detach"}
			err = errors.New("nothing of this deployment is running")
		}
		return statusReport{&s, s.Healthy, &s.Next, func() string { return statusScreen(s) }}, err
	}, client.Close, err
}

func watchStatus(cmd *cobra.Command, ask statusAsker, interval time.Duration, show func(statusReport) error) error {
	ctx, tick := cmd.Context(), time.NewTicker(interval)
	defer tick.Stop()
	for {
		report, _ := ask(ctx) // Its error is among the problems.
		if ctx.Err() != nil {
			return nil
		}
		if err := show(report); err != nil {
			return err
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return nil
		}
	}
}

func drawStatus(cmd *cobra.Command, r statusReport, watching bool) error {
	if config := cmd.Flag("config"); config.Changed && r.next.Command != "" {
		r.next.Command += " --config " + shellWord(config.Value.String())
	}
	screen := r.screen()
	terminal := isTerminal(os.Stdout) && os.Getenv("TERM") != "dumb"
	if terminal && os.Getenv("NO_COLOR") == "" {
		screen = coloured(screen)
	}
	if watching && terminal {
		screen = "\x1b[H\x1b[2J" + screen
	} else if watching {
		screen += "\n"
	}
	_, err := fmt.Print(screen)
	return err
}
