package main

import (
	"runtime"
	"runtime/debug"
	"testing"
)

func TestVersionNeedsNoConfiguration(t *testing.T) {
	u := newUser(t)
	platform := runtime.GOOS + "/" + runtime.GOARCH
	u.expect(exitOK, "version").mentions("Version", "Commit", runtime.Version(), platform)
	var b build
	u.expect(exitOK, "version", "-o", "json").decode(&b)
	if b.Version == "" || b.Commit == "" || b.Go != runtime.Version() || b.Platform != platform {
		t.Errorf("got %+v", b)
	}
}

func TestVersionOfEachWayToBuild(t *testing.T) {
	const commit, pseudo = "be6ce8e0123456789abcdef0123456789abcdef0", "v0.0.0-20261230010203-be6ce8e01234"
	checkout := func(modified string) []debug.BuildSetting {
		return []debug.BuildSetting{{Key: "vcs.revision", Value: commit}, {Key: "vcs.modified", Value: modified}}
	}
	for name, c := range map[string]struct {
		module, given string
		settings      []debug.BuildSetting
		want          build
	}{
		"a tag":              {module: "v1.2.3", settings: checkout("false"), want: build{Version: "v1.2.3", Commit: commit}},
		"a changed checkout": {module: pseudo + "+dirty", settings: checkout("true"), want: build{Version: pseudo + "+dirty", Commit: commit, Modified: true}},
		"a module's commit":  {module: pseudo, want: build{Version: pseudo, Commit: "be6ce8e01234"}},
		"no git":             {module: "(devel)", want: build{Version: "unknown", Commit: "unknown"}},
		"make's VERSION":     {module: pseudo, given: "v2.0.0", settings: checkout("false"), want: build{Version: "v2.0.0", Commit: commit}},
	} {
		got := describeBuild(&debug.BuildInfo{Main: debug.Module{Version: c.module}, Settings: c.settings}, c.given)
		if got.Go, got.Platform = "", ""; got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
