package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/chaos"
	"github.com/holdfast/holdfast/internal/lab"
)

func upCommand() *cobra.Command {
	var config chaos.UpConfig
	var rtt time.Duration
	var secure bool
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Run two regions and a witness on this machine",
		Long: `Run regions east and west and site witness as separate processes on loopback.

The folder gets holdfast.yaml, processes.json, logs/ and data/. Run again on the same folder, up starts
whichever processes are not running, on their old data and ports. Nothing else restarts one that dies.

With --rtt, one more process carries all traffic between the sites, and delays it. Clients still connect
directly. A folder keeps the round trip that it began with.

With --secure, every address speaks TLS, and every client must log in. The folder gets certs/, and commands go by
certs/admin.pem. The user ` + lab.User + ` may use any topic, group and transactional id; clients/ has its password, and settings for
Java and librdkafka. A folder keeps this choice too.

With --gateway, the witness site gets a gateway, whose one address takes clients through any failover. A folder keeps it.

With --regions 3, there are also region south and site witness-2, so that etcd has five members.

--gateway, --brokers and --regions also add servers to a folder that is running, and restart none. New brokers hold nothing
until holdfast rebalance, and a new region until holdfast standby add.`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if config.Dir, err = deploymentDir(cmd); err != nil {
				return err
			}
			if config.Executable, err = os.Executable(); err != nil {
				return err
			}
			if cmd.Flags().Changed("rtt") {
				config.RTT = &rtt
			}
			if cmd.Flags().Changed("secure") {
				config.Secure = &secure
			}
			return up(cmd.Context(), config)
		},
	}
	addDirFlag(cmd)
	cmd.Flags().IntVar(&config.BasePort, "base-port", 0, fmt.Sprintf("the first of 200 ports (default %d, or the folder's old ones)", lab.DefaultBasePort))
	cmd.Flags().DurationVar(&rtt, "rtt", 0, fmt.Sprintf("the round trip between sites, up to %v (default none, or the folder's old one)", lab.MaxRTT))
	cmd.Flags().BoolVar(&secure, "secure", false, "use TLS, logins and ACLs (default no, or the folder's old choice)")
	cmd.Flags().BoolVar(&config.Gateway, "gateway", false, "run a gateway at the witness site (default no, or the folder's old choice)")
	cmd.Flags().IntVar(&config.Regions, "regions", 0, "2, or 3 for region south and site witness-2 as well (default 2, or the folder's old number)")
	cmd.Flags().IntVar(&config.Brokers, "brokers", 0, fmt.Sprintf("how many each region has, up to %d (default 3, or the folder's old number)", lab.MaxBrokers))
	cmd.Flags().BoolVar(&config.Detach, "detach", false, "return once the deployment serves, and leave it running")
	return cmd
}

func up(ctx context.Context, config chaos.UpConfig) error {
	local, err := chaos.Up(ctx, config)
	if err != nil {
		return err
	}
	if local.Started == 0 {
		fmt.Printf("All %d processes were already running.\n", local.Processes)
	} else {
		fmt.Printf("Started %d of %d processes.\n", local.Started, local.Processes)
	}
	fmt.Printf("%s\n\nbootstrap  %s\n", headline(local.Status), local.Status.Bootstrap)
	entrances := local.Status.Bootstrap
	if len(local.Gateways) > 0 {
		entrances = strings.Join(local.Gateways, ",")
		fmt.Printf("gateway    %s\n", entrances)
	}
	fmt.Printf("config     %s\npage       %s\n\n", local.Config, strings.Join(local.Pages, "  "))
	if local.Clients != nil {
		printClientUse(*local.Clients, entrances)
	}

	if config.Detach {
		down := "holdfast down"
		if config.Dir != defaultDir {
			down += " --dir " + shellWord(config.Dir)
		}
		fmt.Println("Stop it with:", down)
		return nil
	}
	fmt.Println("Press Ctrl-C to stop it.")
	err = local.Watch(ctx, func(name, logFile string) { fmt.Printf("%s ended; its log is %s\n", name, logFile) })
	if err == nil && ctx.Err() == nil {
		fmt.Println("Every process has ended.")
		return nil
	}
	return errors.Join(err, down(context.WithoutCancel(ctx), config.Dir))
}

func printClientUse(files chaos.ClientFiles, bootstrap string) {
	broker, _, _ := strings.Cut(bootstrap, ",")
	fmt.Printf(`It is secure. holdfast's commands go as the operator. Clients log in as %s, whose password is in
%s:

  kcat -F %s -L
  kafka-topics.sh --bootstrap-server %s --command-config %s --list

Kafka's tools can go as the operator too:

  kafka-acls.sh --bootstrap-server %[4]s --command-config %[6]s --list

To open the page, a browser needs a reader's or an operator's certificate: see docs/oncall.md.

`, lab.User, files.Password, shellWord(files.Librdkafka), broker, shellWord(files.Java), shellWord(files.Admin))
}
