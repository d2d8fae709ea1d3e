package broker_test

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

var (
	manualFigure = regexp.MustCompile(`(\d[\d,]*\d|\d)( (?:KiB|MiB|GiB|s|minutes?|days)\b)?`)
	// A row ends with comments such as <!-- internal/wire: MaxRequestBytes, SmallBytes -->.
	manualSource = regexp.MustCompile(`<!-- (\S+): (.+?) -->`)
	manualUnits  = map[string]int64{
		"": 1, " KiB": 1 << 10, " MiB": 1 << 20, " GiB": 1 << 30,
		" s": int64(time.Second), " minute": int64(time.Minute), " minutes": int64(time.Minute), " days": int64(24 * time.Hour),
	}
)

// TestTheManualsLimitsAreTheCodes reads the constants from the source, since few are exported.
func TestTheManualsLimitsAreTheCodes(t *testing.T) {
	manual, err := os.ReadFile("../docs/limits.md")
	check(t, err)
	folders, rows := map[string]constants{}, 0
	for line := range strings.Lines(string(manual)) {
		cells := strings.Split(line, "|")
		if len(cells) != 5 {
			continue
		}
		var stated, coded []int64
		for _, m := range manualFigure.FindAllStringSubmatch(cells[2], -1) {
			n, err := strconv.ParseInt(strings.ReplaceAll(m[1], ",", ""), 10, 64)
			check(t, err)
			stated = append(stated, n*manualUnits[m[2]])
		}
		for _, m := range manualSource.FindAllStringSubmatch(cells[3], -1) {
			if folders[m[1]] == nil {
				folders[m[1]] = constantsIn(t, filepath.Join("..", m[1]))
			}
			for text := range strings.SplitSeq(m[2], ",") {
				expr, err := parser.ParseExpr(text)
				check(t, err)
				n, known := constant.Int64Val(constant.ToInt(folders[m[1]].value(expr)))
				if coded = append(coded, n); !known {
					t.Errorf("%s has no constant %s", m[1], text)
				}
			}
		}
		if rows += min(len(stated), 1); !slices.Equal(stated, coded) {
			t.Errorf("docs/limits.md gives%sthe figures %v, and the code %v", cells[1], stated, coded)
		}
	}
	if rows == 0 {
		t.Error("docs/limits.md has no table of limits")
	}
}

// constants are those of one package, by name.
type constants map[string]ast.Expr

func constantsIn(t *testing.T, folder string) constants {
	paths, err := filepath.Glob(filepath.Join(folder, "*.go"))
	check(t, err)
	all := constants{}
	for _, path := range slices.DeleteFunc(paths, func(p string) bool { return strings.HasSuffix(p, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		check(t, err)
		for _, decl := range file.Decls {
			if d, ok := decl.(*ast.GenDecl); ok && d.Tok == token.CONST {
				for _, spec := range d.Specs {
					for i, value := range spec.(*ast.ValueSpec).Values {
						all[spec.(*ast.ValueSpec).Names[i].Name] = value
					}
				}
			}
		}
	}
	return all
}

// value is unknown for what is not whole numbers, durations and arithmetic on them.
func (c constants) value(expr ast.Expr) constant.Value {
	switch e := expr.(type) {
	case *ast.BasicLit:
		return constant.MakeFromLiteral(e.Value, e.Kind, 0)
	case *ast.Ident:
		return c.value(c[e.Name])
	case *ast.ParenExpr:
		return c.value(e.X)
	case *ast.SelectorExpr:
		imported := map[string]int64{"time.Second": int64(time.Second), "time.Minute": int64(time.Minute), "time.Hour": int64(time.Hour), "math.MaxInt16": math.MaxInt16}
		if n, known := imported[fmt.Sprintf("%s.%s", e.X, e.Sel)]; known {
			return constant.MakeInt64(n)
		}
	case *ast.BinaryExpr:
		if e.Op != token.SHL {
			return constant.BinaryOp(c.value(e.X), e.Op, c.value(e.Y))
		} else if by, known := constant.Uint64Val(c.value(e.Y)); known {
			return constant.Shift(c.value(e.X), e.Op, uint(by))
		}
	}
	return constant.MakeUnknown()
}
