package main

import (
	"cmp"
	"regexp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// givenVersion is make's VERSION, for a build that git cannot name. The linker sets it.
var givenVersion string

// pseudoVersion is how Go names a commit that has no tag.
var pseudoVersion = regexp.MustCompile(`[-.]\d{14}-([0-9a-f]{12})$`)

// build says what a binary was made from.
type build struct {
	Version string `json:"version"`
	Commit  string `json:"commit"`
	// Modified means that the checkout had changes beyond the commit.
	Modified bool   `json:"modified"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func thisBuild() build {
	info, _ := debug.ReadBuildInfo()
	return describeBuild(cmp.Or(info, new(debug.BuildInfo)), givenVersion)
}

func describeBuild(info *debug.BuildInfo, given string) build {
	b := build{Version: cmp.Or(given, info.Main.Version), Commit: "unknown", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if b.Version == "" || b.Version == "(devel)" {
		b.Version = "unknown"
	}
	// `go install module@version` has no checkout to ask.
	if match := pseudoVersion.FindStringSubmatch(info.Main.Version); match != nil {
		b.Commit = match[1]
	}
	for _, setting := range info.Settings {
		switch setting.Key {
		case "vcs.revision":
			b.Commit = setting.Value
		case "vcs.modified":
			b.Modified = setting.Value == "true"
		}
	}
	return b
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print this binary's version, commit, Go version and platform",
		Args:  noArguments,
	}
	output := addOutputFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		b := thisBuild()
		return output.print(b, func(p *page) {
			p.line("Version\t%s", b.Version)
			if b.Modified {
				p.line("Commit\t%s, with changes", b.Commit)
			} else {
				p.line("Commit\t%s", b.Commit)
			}
			p.line("Go\t%s", b.Go)
			p.line("Platform\t%s", b.Platform)
		})
	}
	return cmd
}
