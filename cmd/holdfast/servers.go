package main

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/broker"
	"github.com/holdfast/holdfast/chaos"
	"github.com/holdfast/holdfast/failover"
	"github.com/holdfast/holdfast/failover/gateway"
	"github.com/holdfast/holdfast/metadata/member"
	"github.com/holdfast/holdfast/mirror"
	"github.com/holdfast/holdfast/regions"
)

type server func(ctx context.Context, t *regions.Topology, name string, logger *slog.Logger) error

func serverCommands() []*cobra.Command {
	return []*cobra.Command{
		serverCommand("broker", "Run a Kafka-protocol broker", func(ctx context.Context, t *regions.Topology, name string, logger *slog.Logger) error {
			go steerMemory(ctx)
			return broker.Run(context.WithoutCancel(ctx), broker.Config{Topology: t, Name: name, Logger: logger, Shutdown: ctx.Done()})
		}),
		withForeground(serverCommand("mirror", "Run a mirror worker", func(ctx context.Context, t *regions.Topology, name string, logger *slog.Logger) error {
			return mirror.Run(ctx, mirror.Config{Topology: t, Name: name, Logger: logger})
		})),
		serverCommand("controller", "Run a failover controller", func(ctx context.Context, t *regions.Topology, name string, logger *slog.Logger) error {
			return failover.Run(ctx, failover.Config{Topology: t, Name: name, Logger: logger})
		}),
		serverCommand("gateway", "Run a gateway in front of the clusters", func(ctx context.Context, t *regions.Topology, name string, logger *slog.Logger) error {
			return gateway.Run(context.WithoutCancel(ctx), gateway.Config{Topology: t, Name: name, Logger: logger, Shutdown: ctx.Done()})
		}),
		etcdCommand(),
		wanCommand(),
	}
}

func etcdCommand() *cobra.Command {
	cmd := serverCommand("etcd", "Run a member of the embedded etcd", func(ctx context.Context, t *regions.Topology, name string, logger *slog.Logger) error {
		return member.Run(ctx, member.Config{Topology: t, Name: name, Logger: logger})
	})
	cmd.AddCommand(etcdSnapshotCommand(), etcdRestoreCommand(), etcdResetCommand())
	return cmd
}

// wanCommand is hidden because only up has a use for it.
func wanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:    "wan --config FILE",
		Short:  "Run the proxy between the sites of a local deployment",
		Hidden: true,
		Args:   noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			path := cmd.Flag("config").Value.String()
			if path == "" {
				return usagef("name the wan.json that `holdfast up --rtt` wrote with --config")
			}
			return chaos.RunWAN(cmd.Context(), path)
		},
	}
	cmd.Flags().String("name", "", "a label by which up and down know this process")
	return cmd
}

func serverCommand(role, short string, serve server) *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:   role + " --name NAME",
		Short: short,
		Long:  short + ", until SIGINT or SIGTERM. It logs to standard error, and takes up changes to the configuration's list of servers as it runs.",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if name == "" {
				return usagef("say which %s of the configuration this is with --name", role)
			}
			return asServer(cmd, "info", func(logger *slog.Logger) error {
				topology, err := loadServerTopology(cmd)
				if err != nil {
					return err
				}
				topology = topology.Following(name)
				go topology.FollowFile(cmd.Context(), configPath(cmd), logger)
				return serve(cmd.Context(), topology, name, logger)
			})
		},
	}
	cmd.Flags().StringVar(&name, "name", "", "this server's name in the configuration")
	addServerFlags(cmd)
	return cmd
}
