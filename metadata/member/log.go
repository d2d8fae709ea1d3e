package member

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"go.uber.org/zap/zapcore"
)

// tooEarly is what a healthy new member logs if it looks at its database before the first commit.
// It tries again by itself.
const tooEarly = "failed to update storage version"

// otherCluster ends what a member logs, many times a second, while a peer is of another cluster.
const otherCluster = "cluster ID mismatch"

// errorCore passes etcd's errors to slog, and the rest as debugging. It drops the errors of a stop that
// was asked for, when etcd reports every listener that closes.
type errorCore struct {
	log      *slog.Logger
	stopping *atomic.Bool
	// mismatched is set once otherCluster has been explained.
	mismatched *atomic.Bool
}

func (c errorCore) Enabled(level zapcore.Level) bool {
	if level < zapcore.ErrorLevel {
		return level >= zapcore.InfoLevel && c.log.Enabled(context.Background(), slog.LevelDebug)
	}
	return level > zapcore.ErrorLevel || !c.stopping.Load()
}

func (c errorCore) With(fields []zapcore.Field) zapcore.Core {
	c.log = c.log.With(attributes(fields)...)
	return c
}

func (c errorCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) && entry.Message != tooEarly {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c errorCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	switch {
	case entry.Level < zapcore.ErrorLevel:
		c.log.Debug("etcd: "+entry.Message, attributes(fields)...)
	case slices.ContainsFunc(fields, abandoned):
	case !strings.HasSuffix(entry.Message, otherCluster):
		c.log.Error("etcd: "+entry.Message, attributes(fields)...)
	case !c.mismatched.Swap(true):
		c.log.Error("another member is of another etcd cluster, as after a reset; see holdfast runbook etcd-quorum-loss", attributes(fields)...)
	}
	return nil
}

// abandoned finds the error of a read whose client has had its answer from another member.
func abandoned(f zapcore.Field) bool {
	err, _ := f.Interface.(error)
	return errors.Is(err, context.Canceled)
}

func (errorCore) Sync() error { return nil }

func attributes(fields []zapcore.Field) []any {
	encoder := zapcore.NewMapObjectEncoder()
	for _, f := range fields {
		f.AddTo(encoder)
	}
	var pairs []any
	for _, key := range slices.Sorted(maps.Keys(encoder.Fields)) {
		name := key
		if key == slog.TimeKey || key == slog.LevelKey || key == slog.MessageKey {
			name = "etcd_" + key
		}
		pairs = append(pairs, name, encoder.Fields[key])
	}
	return pairs
}
