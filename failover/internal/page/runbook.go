package page

import (
	"net/http"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	table "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/text"

	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/runbooks"
)

// prose is a piece of a runbook: a tree, so that the browser parses no HTML. Without a Kind it is only its contents.
type prose struct {
	Kind     string  `json:"kind,omitempty"`
	Text     string  `json:"text,omitempty"`
	Children []prose `json:"children,omitempty"`
}

var kinds = map[ast.NodeKind]string{
	ast.KindHeading: "heading", ast.KindParagraph: "paragraph", ast.KindListItem: "item", ast.KindEmphasis: "emphasis",
	table.KindTable: "table", table.KindTableHeader: "header", table.KindTableRow: "row", table.KindTableCell: "cell",
}

// runbook has the title for its Text.
func runbook(name string) (prose, error) {
	found, exists := runbooks.Find(name)
	if !exists {
		return prose{}, serve.Refuse(http.StatusNotFound, "there is no runbook %.100q; `holdfast runbook` lists them", name)
	}
	_, body, _ := strings.Cut(found.Text, "\n")
	source := []byte(body)
	whole := proseOf(goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source)), source)
	whole.Text = found.Title
	return whole, nil
}

func proseOf(node ast.Node, source []byte) prose {
	p := prose{Kind: kinds[node.Kind()]}
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		p.Children = append(p.Children, proseOf(child, source))
	}
	switch n := node.(type) {
	case *ast.Text:
		if p.Text = string(n.Value(source)); n.SoftLineBreak() || n.HardLineBreak() {
			p.Text += " "
		}
	case *ast.AutoLink:
		p.Text = string(n.Label(source))
	case *ast.RawHTML:
		p.Text = string(n.Segments.Value(source))
	case *ast.List:
		if p.Kind = "list"; n.IsOrdered() {
			p.Kind = "steps"
		}
	case *ast.CodeBlock, *ast.FencedCodeBlock:
		return prose{Kind: "commands", Text: strings.TrimSpace(string(n.Lines().Value(source)))}
	case *ast.CodeSpan:
		var code string
		for _, child := range p.Children {
			code += strings.ReplaceAll(child.Text, "\n", " ")
		}
		if name, refers := strings.CutPrefix(code, "holdfast runbook "); refers {
			if other, exists := runbooks.Find(name); exists {
				return prose{Kind: "runbook", Text: other.Name}
			}
		}
		return prose{Kind: "code", Text: code}
	}
	return p
}
