package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"slices"
	"strings"
)

// chosenVariable is the environment variable that has the rule to take out.
const chosenVariable = "RECONCILEKIT_MUTANT"

// source is a file whose functions get a branch for each of their mutants.
type source struct {
	text   string
	syntax *ast.File
	// branches has the code to insert, by the offset at which a function's body begins.
	branches map[int]string
}

func parse(path string) (*source, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	syntax, err := parser.ParseFile(token.NewFileSet(), path, text, parser.SkipObjectResolution)
	return &source{text: string(text), syntax: syntax, branches: map[int]string{}}, err
}

func (s *source) offset(pos token.Pos) int { return int(pos - s.syntax.FileStart) }

func (s *source) textOf(node ast.Node) string {
	return s.text[s.offset(node.Pos()):s.offset(node.End())]
}

// addBranch reports whether m lies within one function's body. If so, that function will begin
// by running an edited copy of itself when m is chosen.
func (s *source) addBranch(m mutant) bool {
	start := strings.Index(s.text, m.from)
	for _, decl := range s.syntax.Decls {
		f, ok := decl.(*ast.FuncDecl)
		if !ok || f.Body == nil || start <= s.offset(f.Body.Lbrace) || start+len(m.from) > s.offset(f.Body.Rbrace) {
			continue
		}
		call := s.callOf(f, strings.Replace(s.textOf(f.Body), m.from, m.to, 1))
		if f.Type.Results == nil {
			call += "; return"
		} else {
			call = "return " + call
		}
		s.branches[s.offset(f.Body.Lbrace)+1] += fmt.Sprintf("\nif chosenMutant == %q { %s }\n", m.rule, call)
		return true
	}
	return false
}

// callOf returns a call of a function literal with that body, which has f's parameters and results.
// They are not just captured, as := would then declare a variable where it is meant to assign one.
func (s *source) callOf(f *ast.FuncDecl, body string) string {
	var params, args []string
	for _, field := range f.Type.Params.List {
		for _, name := range field.Names {
			if name.Name == "_" {
				continue
			}
			arg := name.Name
			if _, variadic := field.Type.(*ast.Ellipsis); variadic {
				arg += "..."
			}
			params, args = append(params, name.Name+" "+s.textOf(field.Type)), append(args, arg)
		}
	}
	results := ""
	if f.Type.Results != nil {
		results = s.textOf(f.Type.Results)
	}
	return fmt.Sprintf("func(%s) %s %s(%s)", strings.Join(params, ", "), results, body, strings.Join(args, ", "))
}

func (s *source) withBranches() string {
	var text strings.Builder
	done := 0
	for _, at := range slices.Sorted(maps.Keys(s.branches)) {
		text.WriteString(s.text[done:at] + s.branches[at])
		done = at
	}
	return text.String() + s.text[done:]
}

// chooser returns the file that declares, for the source's package, the variable that the branches test.
func (s *source) chooser() string {
	return fmt.Sprintf("package %s\n\nimport \"os\"\n\nvar chosenMutant = os.Getenv(%q)\n", s.syntax.Name.Name, chosenVariable)
}
