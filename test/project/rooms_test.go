package project

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// sources returns the syntax of the library's files in one folder, without the tests.
func sources(t *testing.T, folder string) (all []*ast.File) {
	t.Helper()
	for name, source := range files(t, ".go") {
		if path.Dir(name) != folder || strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, file)
	}
	if len(all) == 0 {
		t.Fatalf("%s has no source", folder)
	}
	return all
}

// imports returns, for each of the project's packages, those of the others that it imports. The root is ".".
func imports(t *testing.T) map[string][]string {
	t.Helper()
	files(t, ".go") // the test cache knows only of the files that this process reads
	all := map[string][]string{}
	for line := range strings.Lines(string(goTool(t, "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./..."))) {
		var own []string
		for _, name := range strings.Fields(line) {
			if folder, found := strings.CutPrefix(name, module); found {
				own = append(own, path.Clean("."+folder))
			}
		}
		all[own[0]] = own[1:]
	}
	return all
}

// borders say what a package must not import. Both sides are regular expressions for a whole folder.
var borders = []struct{ importer, imported, why string }{
	{`internal/kit/.*`, `\.|internal/kit/.*`, "a feature knows neither the Kit nor another feature"},
	{`applyset.*|waves|prune|finalizer|ownerref|inputs|workloads`, `\.|internal/kit/.*|internal/progress`, "only the root uses the Kit's features"},
	{`applyset/internal/.*`, `applyset`, "a part does not know the pass"},
	{`internal/converge.*`, `\.|applyset.*|prune|waves|internal/(kit/.*|progress|stream|witness)`, "the engine knows no set, record or watch"},
	{`internal/converge/decide|internal/stream`, `.*`, "it stands on nothing of ours"},
	{`internal/fail`, `internal/(converge|direct|inplace).*`, "it only reads answers"},
	{`\.`, `internal/(converge|inplace|fields|body).*`, "the root does not know how an object is written"},
}

func TestEachPackageImportsOnlyWhatItsRoomAllows(t *testing.T) {
	matches := func(pattern, folder string) bool {
		return regexp.MustCompile(`^(` + pattern + `)$`).MatchString(folder)
	}
	all := imports(t)
	for _, border := range borders {
		covered := 0
		for importer, imported := range all {
			if !matches(border.importer, importer) {
				continue
			}
			covered++
			for _, folder := range imported {
				if matches(border.imported, folder) {
					t.Errorf("%s imports %s, but %s", importer, folder, border.why)
				}
			}
		}
		if covered == 0 {
			t.Errorf("no package matches %s", border.importer)
		}
	}
}

func TestNoTypeHoldsThePass(t *testing.T) {
	// A Pruner is the public half of two of the Set's methods.
	for folder, want := range map[string]struct{ pass, holders string }{".": {"pass", ""}, "applyset": {"Set", "Pruner"}} {
		var holders []string
		for _, file := range sources(t, folder) {
			ast.Inspect(file, func(node ast.Node) bool {
				spec, isType := node.(*ast.TypeSpec)
				if isType && holds(spec.Type, want.pass) {
					holders = append(holders, spec.Name.Name)
				}
				return !isType
			})
		}
		if got := strings.Join(holders, " "); got != want.holders {
			t.Errorf("in %s, the types %q hold a %s, want %q", folder, got, want.pass, want.holders)
		}
	}
}

// holds reports whether a type is, embeds or has a field of the package's own type with that name.
func holds(expr ast.Expr, name string) (found bool) {
	ast.Inspect(expr, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.Field:
			found = found || holds(node.Type, name)
			return false
		case *ast.SelectorExpr:
			return false
		case *ast.Ident:
			found = found || node.Name == name
		}
		return true
	})
	return found
}

func TestEachFeatureHasATestThatNeedsNoKitOrServer(t *testing.T) {
	files(t, ".go")
	format := `{{.ImportPath}} {{len .TestGoFiles}}{{len .XTestGoFiles}} {{join .TestImports " "}} {{join .XTestImports " "}}`
	for line := range strings.Lines(string(goTool(t, "list", "-f", format, "./internal/kit/...", "./internal/converge/...", "./applyset/internal/..."))) {
		words := strings.Fields(line)
		if words[1] == "00" && path.Base(words[0]) != "stub" {
			t.Errorf("%s has no test", words[0])
		}
		for _, heavy := range []string{"", "/clustertest", "/internal/rig"} {
			if slices.Contains(words[2:], module+heavy) {
				t.Errorf("the tests of %s import %s", words[0], module+heavy)
			}
		}
	}
}
