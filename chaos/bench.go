package chaos

import (
	"context"

	"github.com/holdfast/holdfast/chaos/internal/bench"
)

type (
	// BenchConfig describes one run of a benchmark. Its Validate says what is wrong with it.
	BenchConfig = bench.Config
	// BenchResult is what it measured.
	BenchResult = bench.Result
	// BenchSecond is one second of that.
	BenchSecond = bench.Second
)

// DefaultBenchConfig is the benchmark of that name, with no cluster.
func DefaultBenchConfig(name string) BenchConfig { return bench.Default(name) }

// Bench puts a load on any cluster that speaks Kafka's protocol, and measures it. It removes the topics and groups that it made.
func Bench(ctx context.Context, c BenchConfig) (BenchResult, error) { return bench.Run(ctx, c) }
