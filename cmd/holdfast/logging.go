package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/grpclog"

	"github.com/holdfast/holdfast/internal/serve"
)

const (
	logFormatVariable = "HOLDFAST_LOG_FORMAT"
	logLevelVariable  = "HOLDFAST_LOG_LEVEL"
)

var logLevels = map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}

// loggedError has ended a server whose log is JSON, and is not to be printed again as text.
type loggedError struct{ error }

func (e loggedError) Unwrap() error { return e.error }

func addServerFlags(cmd *cobra.Command) {
	cmd.Flags().String("log-format", "", "the `format` of the log: text or json (default $"+logFormatVariable+", or text)")
	cmd.Flags().String("log-level", "", "the least `level` to log: debug, info, warn or error (default $"+logLevelVariable+", or info)")
	cmd.Flags().Bool("pprof", false, "serve Go's profiles to operators, under "+serve.ProfilePath+" on the HTTP address")
}

// asServer runs a server as the flags of addServerFlags say. All that the process logs, its libraries too, goes
// through the one logger.
func asServer(cmd *cobra.Command, usualLevel string, run func(*slog.Logger) error) error {
	setting := func(flag, variable, usual string) (value, source string) {
		if given := cmd.Flag(flag); given.Changed {
			return given.Value.String(), "--" + flag
		}
		return cmp.Or(os.Getenv(variable), usual), variable
	}
	name, source := setting("log-level", logLevelVariable, usualLevel)
	level, ok := logLevels[strings.ToLower(name)]
	if !ok {
		return usagef("%s is %q; give debug, info, warn or error", source, name)
	}
	var logger *slog.Logger
	format, source := setting("log-format", logFormatVariable, "text")
	switch options := (&slog.HandlerOptions{Level: level, ReplaceAttr: readable}); format {
	case "text":
		logger = slog.New(slog.NewTextHandler(os.Stderr, options))
	case "json":
		logger = slog.New(slog.NewJSONHandler(os.Stderr, options))
	default:
		return usagef("%s is %q; give text or json", source, format)
	}
	slog.SetDefault(logger) // This takes package log's lines too.
	grpclog.SetLoggerV2(grpcLogger{logger})

	profiles, _ := cmd.Flags().GetBool("pprof") // It is defined.
	cmd.SetContext(serve.Process{Version: thisBuild().Version, Profiles: profiles}.In(cmd.Context()))
	err := run(logger)
	if err != nil && format == "json" {
		logger.Error("stopped", "error", err)
		return loggedError{err}
	}
	return err
}

// readable gives JSON the words that text has, where it would have nanoseconds, or a struct's fields.
func readable(_ []string, a slog.Attr) slog.Attr {
	if kind := a.Value.Kind(); kind == slog.KindDuration || kind == slog.KindAny {
		if s, ok := a.Value.Any().(fmt.Stringer); ok {
			return slog.String(a.Key, fmt.Sprint(s))
		}
	}
	return a
}

// grpcLogger is for etcd's transport. Its warnings are of single connections, whose loss the servers
// report in their own words, so they count as debugging.
type grpcLogger struct{ to *slog.Logger }

func (g grpcLogger) log(level slog.Level, text string) {
	g.to.Log(context.Background(), level, "grpc: "+strings.TrimSpace(text))
}

func (grpcLogger) V(int) bool                    { return false }
func (grpcLogger) Info(...any)                   {}
func (grpcLogger) Infoln(...any)                 {}
func (grpcLogger) Infof(string, ...any)          {}
func (g grpcLogger) Warning(a ...any)            { g.log(slog.LevelDebug, fmt.Sprint(a...)) }
func (g grpcLogger) Warningln(a ...any)          { g.log(slog.LevelDebug, fmt.Sprintln(a...)) }
func (g grpcLogger) Warningf(f string, a ...any) { g.log(slog.LevelDebug, fmt.Sprintf(f, a...)) }
func (g grpcLogger) Error(a ...any)              { g.log(slog.LevelError, fmt.Sprint(a...)) }
func (g grpcLogger) Errorln(a ...any)            { g.log(slog.LevelError, fmt.Sprintln(a...)) }
func (g grpcLogger) Errorf(f string, a ...any)   { g.log(slog.LevelError, fmt.Sprintf(f, a...)) }

// gRPC ends the process after these.
func (g grpcLogger) Fatal(a ...any)            { g.Error(a...) }
func (g grpcLogger) Fatalln(a ...any)          { g.Errorln(a...) }
func (g grpcLogger) Fatalf(f string, a ...any) { g.Errorf(f, a...) }
