//go:build compat

package differential

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/internal/testgroup"
)

const kgoPackage = "github.com/twmb/franz-go/pkg/kgo"

func TestFranzGoIntegration(t *testing.T) {
	names := integrationTests(t)
	for _, name := range []string{"TestGroupETL", "TestTxnEtl"} {
		if !slices.Contains(names, name) {
			t.Fatalf("%s is not among franz-go's integration tests: %v", name, names)
		}
	}
	cmd := exec.CommandContext(t.Context(), "go", "test", "-json", "-count=1", "-vet=off", "-timeout=10m", "-parallel=4",
		"-run=^("+strings.Join(names, "|")+")$", kgoPackage)
	// Its other variables name other brokers.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "KGO_") })
	cmd.Env = append(cmd.Env, "KGO_SEEDS="+deployHoldfast(t), "KGO_TEST_RECORDS=20000")
	cmd.Stderr = t.Output()
	out, err := cmd.Output()

	results, output := map[string]string{}, map[string][]string{}
	for line := range bytes.Lines(out) {
		var event struct{ Action, Test, Output string }
		if err := json.Unmarshal(line, &event); err != nil {
			t.Fatalf("go test printed %q: %v", line, err)
		}
		if output[event.Test] = append(output[event.Test], event.Output); event.Test != "" && event.Action != "output" {
			results[event.Test] = event.Action
		}
	}
	ending := func(name string) string { return strings.Join(output[name][max(len(output[name])-40, 0):], "") }
	if err != nil {
		t.Errorf("go test: %v\n%s", err, ending(""))
	}
	for _, name := range names {
		if results[name] == "" {
			t.Errorf("%s did not run", name)
		}
	}
	// The manual says which may skip themselves, for a feature that Holdfast lacks.
	lacking := manual(t, "| Tests with this in their name | Need |")
	excuses := func(row []string, name string) bool { return strings.Contains(name, strings.Trim(row[0], "`")) }
	var passed, skipped []string
	for _, name := range sortedKeys(results) {
		excused := slices.ContainsFunc(lacking, func(row []string) bool { return excuses(row, name) })
		switch {
		case results[name] == "pass":
			passed = append(passed, name)
		case results[name] == "skip" && excused:
			skipped = append(skipped, name)
		default:
			t.Errorf("%s ended with %q:\n%s", name, results[name], ending(name))
		}
	}
	for _, row := range lacking {
		if !slices.ContainsFunc(skipped, func(name string) bool { return excuses(row, name) }) {
			t.Errorf("docs/clients.md excuses %s, and no such test was skipped", row[0])
		}
	}
	t.Logf("%d tests and subtests passed: %v\n%d skipped themselves: %v", len(passed), passed, len(skipped), skipped)
}

// integrationTests lists the tests of package kgo that use the brokers in KGO_SEEDS, and name no others.
// The rest test the client alone, and some of those dial addresses of their own choice.
func integrationTests(t *testing.T) (names []string) {
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", kgoPackage).Output()
	if err != nil {
		t.Fatal(err)
	}
	paths, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(dir)), "*_test.go"))
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, declaration := range file.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok && strings.HasPrefix(f.Name.Name, "Test") &&
				(mentions(f, "newTestClient") || mentions(f, "adm")) && !mentions(f, "SeedBrokers") {
				names = append(names, f.Name.Name)
			}
		}
	}
	return names
}

func mentions(f *ast.FuncDecl, name string) bool {
	for node := range ast.Preorder(f) {
		if identifier, ok := node.(*ast.Ident); ok && identifier.Name == name {
			return true
		}
	}
	return false
}

// deployHoldfast runs what `holdfast up` runs, and returns its bootstrap list.
func deployHoldfast(t *testing.T) string {
	binary := filepath.Join(t.TempDir(), "holdfast")
	if out, err := exec.Command("go", "build", "-o", binary, "../../../cmd/holdfast").CombinedOutput(); err != nil {
		t.Fatalf("build: %v\n%s", err, out)
	}
	base, reservation, err := deploy.ReservePorts()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { reservation.Close() })
	d, err := deploy.Up(t.Context(), deploy.Options{Dir: t.TempDir(), Executable: binary, BasePort: base, Tied: true, Gateways: testgroup.GatewaysAsked()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		d.Close()
		if err := d.Processes.Kill(); err != nil {
			t.Error(err)
		}
	})
	seeds := strings.Join(d.Entrances().Addresses(), ",")
	if seeds == "" {
		t.Fatal("the deployment names no broker") // The tests would fall back to a default address.
	}
	return seeds
}
