package project

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	hiddenStatement = "the condition does not test what this statement assigns: give the statement a line of its own"
	movingRelease   = "which release is the last one changes with time: say what the older code did"
	lintDirective   = "put the exclusion in .golangci.yml, which says why"
)

var nolint = regexp.MustCompile(`^//\s*nolint\b`)

func TestSourceIsPlain(t *testing.T) {
	for name, source := range files(t, ".go") {
		for _, fault := range styleFaults(t, name, source) {
			t.Errorf("%s:%s", name, fault)
		}
	}
}

func TestStyleCheckTellsGoodFromBad(t *testing.T) {
	for _, tc := range []struct{ name, file, body, want string }{
		{"tested result", "a.go", "if err := f(); err != nil {}", ""},
		{"one of two results tested", "a.go", "if v, ok := m[k]; ok { use(v) }", ""},
		{"tested field", "a.go", "if l.live = f(); !l.live {}", ""},
		{"tested element", "a.go", "if m[k], errs[i] = f(); errs[i] != nil {}", ""},
		{"tested counter", "a.go", "if n++; n > 3 {}", ""},
		{"tested through a method", "a.go", "if v := f(); v.ok() {}", ""},
		{"used by the tag", "a.go", "switch v := f(); v.kind {}", ""},
		{"used by a later case", "a.go", "switch v := f(); { case a: ; case v > 0: }", ""},
		{"used by a type switch", "a.go", "switch v := f(); x := v.(type) {}", ""},
		{"untested field", "a.go", "if l.live = false; !result.Waiting {}", hiddenStatement},
		{"another field tested", "a.go", "if l.live = false; l.done {}", hiddenStatement},
		{"a field of the same name tested", "a.go", "if live := f(); l.live { use(live) }", hiddenStatement},
		{"used only in the body", "a.go", "if v := f(); ready { use(v) }", hiddenStatement},
		{"in an else", "a.go", "if a {} else if b = 1; c {}", hiddenStatement},
		{"bare call", "a.go", "if l.lock(); l.done {}", hiddenStatement},
		{"untested counter", "a.go", "if n++; done {}", hiddenStatement},
		{"used only in the body of a case", "a.go", "switch v := f(); { case a: use(v) }", hiddenStatement},
		{"unused by a type switch", "a.go", "switch n++; v.(type) {}", hiddenStatement},
		{"last release", "a.go", "// The last release stored this.", movingRelease},
		{"last release over two lines", "a.go", "// As in the last\n// release.", movingRelease},
		{"last release in a string", "a.go", `use("the last release")`, ""},
		{"nolint", "a.go", "f() //nolint:errcheck", lintDirective},
		{"nolint in a test", "a_test.go", "f() //nolint", lintDirective},
		{"the rest in a test", "a_test.go", "if n++; done {} // the last release", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var want []string
			if tc.want != "" {
				want = []string{"3: " + tc.want}
			}
			if got := styleFaults(t, tc.file, "package p\nfunc _() {\n"+tc.body+"\n}"); !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

// styleFaults returns what is wrong with a Go file, each as "line: advice".
// Tests are checked only for linter directives, and generated files not at all.
func styleFaults(t *testing.T, name, source string) []string {
	t.Helper()
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, name, source, parser.ParseComments|parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	if ast.IsGenerated(file) {
		return nil
	}
	var faults []string
	add := func(at ast.Node, advice string) {
		faults = append(faults, fmt.Sprintf("%d: %s", positions.Position(at.Pos()).Line, advice))
	}
	for _, group := range file.Comments {
		for _, comment := range group.List {
			if nolint.MatchString(comment.Text) {
				add(comment, lintDirective)
			}
		}
	}
	if strings.HasSuffix(name, "_test.go") {
		return faults
	}
	for _, group := range file.Comments {
		unwrapped := strings.Join(strings.Fields(group.Text()), " ")
		if strings.Contains(strings.ToLower(unwrapped), "the last release") {
			add(group, movingRelease)
		}
	}
	for node := range ast.Preorder(file) {
		if init, tests := initAndTests(node); init != nil && !mentions(tests, assignedBy(init)) {
			add(init, hiddenStatement)
		}
	}
	return faults
}

// initAndTests returns the init statement of an if or a switch, and the parts that choose its branch.
func initAndTests(node ast.Node) (init ast.Stmt, tests []ast.Node) {
	switch s := node.(type) {
	case *ast.IfStmt:
		return s.Init, []ast.Node{s.Cond}
	case *ast.TypeSwitchStmt:
		return s.Init, []ast.Node{s.Assign}
	case *ast.SwitchStmt:
		if s.Tag != nil {
			tests = append(tests, s.Tag)
		}
		for _, clause := range s.Body.List {
			for _, expr := range clause.(*ast.CaseClause).List {
				tests = append(tests, expr)
			}
		}
		return s.Init, tests
	}
	return nil, nil
}

// assignedBy returns the text of each variable, field or element that the statement sets.
func assignedBy(stmt ast.Stmt) sets.Set[string] {
	targets := sets.New[string]()
	switch s := stmt.(type) {
	case *ast.AssignStmt:
		for _, target := range s.Lhs {
			targets.Insert(types.ExprString(target))
		}
	case *ast.IncDecStmt:
		targets.Insert(types.ExprString(s.X))
	}
	return targets
}

// mentions reports whether any of the nodes contains one of the expressions.
func mentions(nodes []ast.Node, expressions sets.Set[string]) bool {
	fieldNames := sets.New[ast.Expr]() // the live of l.live is not the variable live
	for _, top := range nodes {
		for node := range ast.Preorder(top) {
			if selector, ok := node.(*ast.SelectorExpr); ok {
				fieldNames.Insert(selector.Sel)
			}
			if expr, ok := node.(ast.Expr); ok && !fieldNames.Has(expr) && expressions.Has(types.ExprString(expr)) {
				return true
			}
		}
	}
	return false
}
