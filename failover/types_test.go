package failover

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"reflect"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/mirror"
)

func TestACallerCanNameEveryTypeThatTheClientsUse(t *testing.T) {
	file, err := parser.ParseFile(token.NewFileSet(), "types.go", nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	named := make(map[string]bool)
	for node := range ast.Preorder(file) {
		if spec, ok := node.(*ast.TypeSpec); ok {
			named[types.ExprString(spec.Type)] = true
		}
	}
	// Package mirror names its own.
	seen := map[reflect.Type]bool{reflect.TypeFor[mirror.Position](): true, reflect.TypeFor[mirror.Translation](): true}
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		internal := strings.Contains(typ.PkgPath(), "/internal/")
		if seen[typ] || (typ.PkgPath() != "" && !internal) {
			return
		}
		if seen[typ] = true; internal && !named[typ.String()] {
			t.Errorf("types.go has no name for %v", typ)
		}
		delete(named, typ.String())
		switch typ.Kind() {
		case reflect.Map:
			visit(typ.Key())
			visit(typ.Elem())
		case reflect.Pointer, reflect.Slice, reflect.Array:
			visit(typ.Elem())
		case reflect.Struct:
			for field := range typ.Fields() {
				if field.IsExported() {
					visit(field.Type)
				}
			}
		case reflect.Func:
			for in := range typ.Ins() {
				visit(in)
			}
			for out := range typ.Outs() {
				visit(out)
			}
		}
	}
	for _, client := range []reflect.Type{reflect.TypeFor[*Client](), reflect.TypeFor[*Pair]()} {
		for method := range client.Methods() {
			visit(method.Type)
		}
	}
	for name := range named {
		t.Errorf("no method uses %s, so it need not be exported", name)
	}
}
