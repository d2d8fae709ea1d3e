package exported

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/holdfast/holdfast/"

// declared is a top-level name of a package, or a method. It has one of the last three.
type declared struct {
	folder, name string
	file         *ast.File
	kind         token.Token
	// index is the name's among those of its value.
	index int

	value    *ast.ValueSpec
	typ      *ast.TypeSpec
	function *ast.FuncDecl
}

// lister reads only syntax, so that it needs no build of the dependencies.
type lister struct {
	t    *testing.T
	root fs.FS
	// folders has each one's names. A method's is Type.Method.
	folders map[string]map[string]*declared
	listed  map[*declared]bool
	lines   []string
}

// list has a sorted line for each name that a program outside the module can use.
func list(t *testing.T, root fs.FS) []string {
	l := &lister{t: t, root: root, folders: map[string]map[string]*declared{}, listed: map[*declared]bool{}}
	err := fs.WalkDir(root, ".", func(folder string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		// bin and dist hold what make builds and fetches.
		if name := entry.Name(); name == "internal" || name == "testdata" || folder == "bin" || folder == "dist" || (folder != "." && name[0] == '.') {
			return fs.SkipDir
		}
		for name, d := range l.read(folder) {
			if token.IsExported(name) && !strings.Contains(name, ".") {
				l.add(d)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(l.lines)
	return l.lines
}

func (l *lister) read(folder string) map[string]*declared {
	if names, read := l.folders[folder]; read {
		return names
	}
	l.folders[folder] = map[string]*declared{}
	files, err := fs.Glob(l.root, path.Join(folder, "*.go"))
	if err != nil {
		l.t.Fatal(err)
	}
	for _, name := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		text, err := fs.ReadFile(l.root, name)
		if err != nil {
			l.t.Fatal(err)
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.SkipObjectResolution)
		if err != nil {
			l.t.Fatal(err)
		}
		if file.Name.Name == "main" {
			continue
		}
		for _, d := range declarations(file) {
			d.folder, d.file = folder, file
			l.folders[folder][d.name] = d
		}
	}
	return l.folders[folder]
}

func declarations(file *ast.File) (all []*declared) {
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			name := decl.Name.Name
			if decl.Recv != nil {
				name = baseName(decl.Recv.List[0].Type) + "." + name
			}
			all = append(all, &declared{name: name, function: decl})
		case *ast.GenDecl:
			for _, spec := range decl.Specs {
				switch spec := spec.(type) {
				case *ast.TypeSpec:
					all = append(all, &declared{name: spec.Name.Name, typ: spec})
				case *ast.ValueSpec:
					for i, name := range spec.Names {
						all = append(all, &declared{name: name.Name, kind: decl.Tok, value: spec, index: i})
					}
				}
			}
		}
	}
	return all
}

// baseName is a type's name without its star, package or arguments.
func baseName(e ast.Expr) string {
	name, _, _ := strings.Cut(types.ExprString(e), "[")
	return name[strings.LastIndexAny(name, "*.")+1:]
}

// resolve finds what a name in a declaration stands for. It is nil for one from outside the module.
func (l *lister) resolve(in *declared, name ast.Node) *declared {
	switch name := name.(type) {
	case *ast.Ident:
		return l.read(in.folder)[name.Name]
	case *ast.SelectorExpr:
		for _, spec := range in.file.Imports {
			folder, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
			as := path.Base(folder)
			if spec.Name != nil {
				as = spec.Name.Name
			}
			if ours && as == types.ExprString(name.X) {
				return l.read(folder)[name.Sel.Name]
			}
		}
	}
	return nil
}

func (l *lister) line(d *declared, member string, words ...string) {
	words = slices.DeleteFunc(words, func(word string) bool { return word == "" })
	l.lines = append(l.lines, d.folder+"."+d.name+member+" "+strings.Join(words, " "))
}

func (l *lister) add(d *declared) {
	if l.listed[d] {
		return
	}
	switch l.listed[d] = true; {
	case d.value != nil:
		l.line(d, "", d.kind.String(), spell(d.value.Type), l.literal(d))
	case d.typ != nil:
		l.addType(d)
	case d.function.Recv != nil:
		l.line(d, "", "("+spell(d.function.Recv.List[0].Type)+")", spell(d.function.Type))
	default:
		l.line(d, "", typeParameters(d.function.Type.TypeParams), spell(d.function.Type))
	}
}

// literal is a constant's value, where that is written out, here or in the constant that it names.
func (l *lister) literal(d *declared) string {
	if d == nil || d.kind != token.CONST || d.index >= len(d.value.Values) {
		return ""
	}
	value := d.value.Values[d.index]
	if literal, ok := value.(*ast.BasicLit); ok {
		return "= " + literal.Value
	}
	return l.literal(l.resolve(d, value))
}

func (l *lister) addType(d *declared) {
	for name, method := range l.read(d.folder) {
		if rest, ok := strings.CutPrefix(name, d.name+"."); ok && token.IsExported(rest) {
			l.add(method)
		}
	}
	kind := "type"
	if d.typ.Assign.IsValid() {
		kind = "type ="
	}
	structure, ok := d.typ.Type.(*ast.StructType)
	if !ok {
		l.line(d, "", typeParameters(d.typ.TypeParams), kind, spell(d.typ.Type))
		l.follow(d, d.typ.Type)
		return
	}
	l.line(d, "", typeParameters(d.typ.TypeParams), kind, "struct")
	for _, field := range structure.Fields.List {
		var tag string
		if field.Tag != nil {
			tag = field.Tag.Value
		}
		if field.Names == nil {
			l.line(d, "."+baseName(field.Type), "embedded", spell(field.Type), tag)
			l.follow(d, field.Type)
		}
		for _, name := range field.Names {
			if name.IsExported() {
				l.line(d, "."+name.Name, "field", spell(field.Type), tag)
				l.follow(d, field.Type)
			}
		}
	}
}

// follow lists the module's types that a type is made of.
func (l *lister) follow(in *declared, e ast.Expr) {
	ast.Inspect(e, func(n ast.Node) bool {
		if d := l.resolve(in, n); d != nil && d.typ != nil {
			l.add(d)
		}
		switch n := n.(type) {
		case *ast.Field: // Its names are no types.
			l.follow(in, n.Type)
			return false
		case *ast.SelectorExpr:
			return false
		}
		return true
	})
}

func typeParameters(list *ast.FieldList) string {
	if list == nil {
		return ""
	}
	var all []string
	for _, field := range list.List {
		for _, name := range field.Names {
			all = append(all, name.Name+" "+spell(field.Type))
		}
	}
	return "[" + strings.Join(all, ", ") + "]"
}

// spell writes a type without the names of parameters and results, which no program depends on.
func spell(e ast.Expr) string {
	if e == nil {
		return ""
	}
	ast.Inspect(e, func(n ast.Node) bool {
		if f, ok := n.(*ast.FuncType); ok {
			unname(f.Params)
			unname(f.Results)
		}
		return true
	})
	return types.ExprString(e)
}

func unname(list *ast.FieldList) {
	if list == nil {
		return
	}
	var fields []*ast.Field
	for _, field := range list.List {
		fields = append(fields, slices.Repeat([]*ast.Field{{Type: field.Type}}, max(len(field.Names), 1))...)
	}
	list.List = fields
}
