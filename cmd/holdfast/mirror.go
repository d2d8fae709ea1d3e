package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/hostname"
	"github.com/holdfast/holdfast/internal/pair/copying"
	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/trust"
)

const (
	minProgressEvery = 100 * time.Millisecond
	// workerGCPercent is low because a worker's heap is mostly fetched batches, which cost nothing to scan.
	workerGCPercent = 30
)

// withForeground lets the worker's command also run without a name, and show its progress.
func withForeground(cmd *cobra.Command) *cobra.Command {
	cmd.Use, cmd.Short = "mirror (--from HOSTS --to HOSTS | --name NAME)", "Mirror one Kafka cluster to another, or run a mirror worker"
	cmd.Long = `Mirror one Kafka cluster to another, or run a mirror worker, until SIGINT or SIGTERM.

With --from and --to it needs no file, no etcd and no disk. It copies every topic, with its settings, ACLs
and consumer groups, and prints its progress. Run it again to go on, or several times over to share the work.
With a pair's file and no --name, it does the same from the active cluster to the other.

With --name it is that worker of the configuration, and logs to standard error.`
	cmd.Example = "  holdfast mirror --from kafka-a:9092 --to kafka-b:9092 --topics 'orders.*'"
	w := &watcher{output: addOutputFlag(cmd)}
	cmd.Flags().DurationVar(&w.every, "interval", 5*time.Second, "how often to print the progress")
	address := cmd.Flags().String("http", "", "serve /healthz, /metrics and /progress on this `address`; :PORT means loopback")
	insecure := cmd.Flags().Bool("insecure", false, "let --http listen beyond loopback, for anyone and in plain text")
	cmd.Flag("log-level").Usage += "; without --name, warn"
	cmd.AddCommand(adoptCommand(), mirrorAcceptCommand(), mirrorReseedCommand())
	named := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(workerGCPercent)
		}
		_, byFlags := pairFlags(cmd)
		flags := cmd.Flags()
		switch {
		case flags.Changed("name") && (byFlags || slices.ContainsFunc([]string{"output", "interval", "http", "insecure"}, flags.Changed)):
			return usagef("a worker with --name takes everything from the configuration; give no other flag but --config, --cert, --log-format, --log-level and --pprof")
		case flags.Changed("name"):
			return named(cmd, args)
		case flags.Changed("pprof") && !flags.Changed("http"):
			return usagef("--pprof needs an address to serve on; add --http :PORT")
		case w.every < minProgressEvery:
			return usagef("--interval must be at least %v", minProgressEvery)
		}
		if _, _, err := net.SplitHostPort(*address); flags.Changed("http") && err != nil {
			return usagef("--http %q is not host:port; write it as :9101 for loopback, or 10.0.0.1:9101", *address)
		}
		if flags.Changed("http") && !hostname.Loopback(*address) && !*insecure {
			return usagef("--http %s would listen beyond loopback, for anyone and in plain text; write it as :PORT, or add --insecure", *address)
		}
		if _, err := loadTopology(cmd); err != nil && configPath(cmd) != defaultConfig {
			return err
		}
		if !paired(cmd) {
			return usagef("name two Kafka clusters with --from and --to, or say which worker of the configuration this is with --name")
		}
		return asServer(cmd, "warn", func(logger *slog.Logger) error {
			if err := mirrorInForeground(cmd, w, *address, logger); cmd.Context().Err() == nil {
				return err
			}
			return nil
		})
	}
	return cmd
}

func mirrorInForeground(cmd *cobra.Command, w *watcher, address string, logger *slog.Logger) error {
	topology, err := loadTopology(cmd)
	if err != nil {
		return err
	}
	host, _ := os.Hostname() // The name is only for messages.
	cfg := copying.Config{
		Name: fmt.Sprint(cmp.Or(host, "mirror"), "-", os.Getpid()), FromOrigin: true, Watch: w.watch, Meter: new(copying.Meter),
		Logger: logger,
	}
	if cfg.Source, cfg.Target, cfg.Scope, err = topology.Pair(); err != nil {
		return err
	}
	parts := []func(context.Context) error{func(ctx context.Context) error { return copying.Run(ctx, cfg) }}
	if address != "" {
		admin, err := serve.Listen("--http", address)
		if err != nil {
			return err
		}
		defer admin.Close()
		routes := serve.Routes{
			serve.MetricsPath: serve.Metrics(cfg.Meter.Collectors()...),
			"GET /progress":   serve.For(trust.Reader, serve.JSON(w.answer)),
		}
		parts = append(parts, func(ctx context.Context) error { return serve.HTTP(ctx, admin, nil, routes) })
	}
	if err := probe(cmd.Context(), cfg.Source, cfg.Target); err != nil {
		return err
	}
	if _, byFlags := pairFlags(cmd); !byFlags {
		if cfg.Source, cfg.Target, err = activeFirst(cmd.Context(), cfg.Source, cfg.Target, ""); err != nil {
			return err
		}
	}
	w.banner = fmt.Sprintf("Mirroring %s to %s. Press Ctrl-C to stop.", strings.Join(cfg.Source.Bootstrap, ","), strings.Join(cfg.Target.Bootstrap, ","))
	err = serve.Together(cmd.Context(), parts...)
	if w.read != nil && cmd.Context().Err() != nil {
		fmt.Fprintf(os.Stderr, "Stopped after copying %s. Run it again to go on from there.\n", recordCount(w.read().Copied))
	}
	return err
}
