package exported

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

const promised = "testdata/api.txt"

var update = flag.Bool("update", false, "rewrite "+promised+" from the code")

func TestWhatIsExportedStaysSo(t *testing.T) {
	now := list(t, os.DirFS("../.."))
	if *update {
		if err := os.WriteFile(promised, []byte(strings.Join(now, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	text, err := os.ReadFile(promised)
	if err != nil {
		t.Fatal(err)
	}
	before := strings.Split(strings.TrimSpace(string(text)), "\n")
	if gone := lacking(before, now); gone != "" {
		t.Errorf("a promise is broken: these are gone or have changed; put them back as they were:\n%s", gone)
	}
	if added := lacking(now, before); added != "" {
		t.Errorf("these are new, and would have to work for good; unexport them, or run `go test ./internal/exported -update`:\n%s", added)
	}
}

// lacking has those of the lines that others lacks.
func lacking(lines, others []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) }), "\n")
}

func TestTheListHasAllThatAProgramCanUse(t *testing.T) {
	got := list(t, fstest.MapFS{
		"cmd/main.go": {Data: []byte("package main; func Hidden() {}")},
		"a/a_test.go": {Data: []byte("package a; func Hidden() {}")},
		"a/a.go": {Data: []byte(`package a
			import in "` + module + `a/internal/b"
			const Most, least = in.Most, 1
			var Err error
			type Report = in.Report
			type Config struct { base; Name, zone string ` + "`yaml:\"name\"`" + ` }
			type base struct { ID int }
			func (*base) Close() {}
			type Doer interface { Do(n int) error }
			func Run[T any](a, b T, rest ...in.Opaque) (n int, err error) { return }`)},
		"a/internal/b/b.go": {Data: []byte(`package b
			const Most = 3
			type Report struct { Steps []Step; own Opaque }
			func (r Report) Write() {}
			func (r Report) write() {}
			type Step int
			type Opaque struct { Hidden int }`)},
	})
	want := []string{
		"a.Config type struct",
		"a.Config.Name field string `yaml:\"name\"`",
		"a.Config.base embedded base",
		"a.Doer type interface{Do(int) error}",
		"a.Err var error",
		"a.Most const = 3",
		"a.Report type = in.Report",
		"a.Run [T any] func(T, T, ...in.Opaque) (int, error)",
		"a.base type struct",
		"a.base.Close (*base) func()",
		"a.base.ID field int",
		"a/internal/b.Report type struct",
		"a/internal/b.Report.Steps field []Step",
		"a/internal/b.Report.Write (Report) func()",
		"a/internal/b.Step type int",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s", strings.Join(got, "\n"))
	}
}
