// Holdfast keeps Kafka-protocol streams alive through the loss of a zone or a region. This one binary
// is every server, and the tools that run, use and test them.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/lab"
	"github.com/holdfast/holdfast/regions"
)

// Exit statuses.
const (
	exitOK     = 0
	exitFailed = 1
	exitUsage  = 2
)

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the program at once.
	context.AfterFunc(ctx, stop)

	// Whatever cobra refuses before a command begins is bad usage.
	begun := false
	root := rootCommand()
	root.PersistentPreRun = func(*cobra.Command, []string) { begun = true }
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	if !errors.As(err, new(loggedError)) {
		fmt.Fprintf(os.Stderr, "%s%v\n", lab.ErrorPrefix, err)
	}
	switch {
	case !begun || errors.As(err, new(usageError)):
		fmt.Fprintf(os.Stderr, "Run `%s --help` for usage.\n", cmd.CommandPath())
		return exitUsage
	case errors.Is(err, regions.ErrInvalid):
		return exitUsage
	}
	return exitFailed
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "holdfast",
		Short: "Kafka-protocol streams that survive the loss of a zone or a region",
		Long: `Kafka-protocol streams that survive the loss of a zone or a region.

Exit status: 0 done or healthy; 1 failed, refused or unhealthy; 2 bad usage or configuration.`,
		Example: `  holdfast drill zone-loss    # destroy a region under load, and check that nothing was lost
  holdfast up --detach        # run a deployment on this machine
  holdfast status`,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentFlags().String("config", "", "configuration `file` (default $"+configVariable+", or "+defaultConfig+")")
	root.PersistentFlags().String("cert", "", "your certificate's `file`, in a group with security (default $"+certificateVariable+", or the admin's)")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, c := range commands {
			c.GroupID = title
			root.AddCommand(c)
		}
	}
	group("On this machine", upCommand(), downCommand(), drillCommand(), versionCommand())
	group("On your own hosts", planCommand(), initCommand(), certificateCommand(), doctorCommand(), monitoringCommand())
	group("With a deployment", statusCommand(), topicCommand(), produceCommand(), consumeCommand(), verifyCommand(), benchCommand(), rebalanceCommand())
	group("Moving the active region", switchoverCommand(), failoverCommand(), standbyCommand(), pauseCommand(), resumeCommand(), historyCommand())
	group("When something is wrong", runbookCommand(), recoverCommand(), salvageCommand())
	group("For consumers", lagCommand(), offsetsCommand())
	group("For applications", userCommand(), aclCommand(), quotaCommand())
	group("From MirrorMaker 2", importCommand())
	group("Servers", serverCommands()...)
	addPairFlags(root)
	refuseUnknownHelp(root)
	return root
}
