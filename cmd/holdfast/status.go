package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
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
		Args: cobra.NoArgs,
	}
	output := addOutputFlag(cmd)
	watch := cmd.Flags().BoolP("watch", "w", false, "show it again and again; with -o json, one object a line")
	interval := cmd.Flags().Duration("interval", 2*time.Second, "how often --watch asks")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flag("interval").Changed && !*watch {
			return usagef("--interval needs --watch")
		}
		if *interval < shortestInterval {
			return usagef("--interval must be at least %v", shortestInterval)
		}
		show := func(s failover.Status) error {
			switch {
			case *output == formatJSON && *watch:
				return json.NewEncoder(os.Stdout).Encode(s)
			case *output == formatJSON:
				return output.print(s, nil)
			}
			return drawStatus(cmd, s, *watch)
		}
		client, err := openClient(cmd)
		if err != nil && *output == formatJSON {
			return errors.Join(err, show(failover.Status{Problems: []string{err.Error()}, Failover: failover.Readiness{Verdict: failover.VerdictUnknown}}))
		} else if err != nil {
			return err
		}
		defer client.Close()
		if *watch {
			return watchStatus(cmd, client, *interval, show)
		}
		status, err := client.Status(cmd.Context())
		if cmd.Context().Err() != nil {
			return errors.New("interrupted") // Whoever had yet to answer would be shown as down.
		}
		if err == nil && !status.Healthy {
			err = errors.New("the deployment is not healthy")
		}
		return errors.Join(err, show(status))
	}
	return cmd
}

func openClient(cmd *cobra.Command) (*failover.Client, error) {
	topology, err := loadTopology(cmd)
	if err != nil {
		return nil, err
	}
	return failover.NewClient(topology)
}

func watchStatus(cmd *cobra.Command, client *failover.Client, interval time.Duration, show func(failover.Status) error) error {
	ctx, tick := cmd.Context(), time.NewTicker(interval)
	defer tick.Stop()
	for {
		status, _ := client.Status(ctx) // Its error is among the problems.
		if ctx.Err() != nil {
			return nil
		}
		if err := show(status); err != nil {
			return err
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return nil
		}
	}
}

func drawStatus(cmd *cobra.Command, s failover.Status, watching bool) error {
	if config := cmd.Flag("config"); config.Changed && s.Next.Command != "" {
		s.Next.Command += " --config " + shellWord(config.Value.String())
	}
	screen := statusScreen(s)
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

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
