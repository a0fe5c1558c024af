package project

import (
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var (
	fence    = regexp.MustCompile("(?ms)^[ \t]*```[ \t]*(\\w*)[^\n]*\n(.*?)^[ \t]*```")
	codeSpan = regexp.MustCompile("`[^`\n]*`")
	link     = regexp.MustCompile(`(?m)\]\(<?([^)\s>]+)|^\[[^\]^]+\]:\s+(\S+)`)
	heading  = regexp.MustCompile(`(?m)^#+ +(.*)$`)
	unsluggy = regexp.MustCompile(`[^\pL\pN _-]`)
	testName = regexp.MustCompile(`\b(?:Test|Fuzz)[A-Z]\w*`)
	testFunc = regexp.MustCompile(`(?m)^func ((?:Test|Fuzz)\w*)\(`)
)

// squeezed drops indentation and blank lines, and puts a newline at both ends so that only whole lines match.
func squeezed(code string) string {
	var text strings.Builder
	for line := range strings.Lines(code) {
		if line = strings.TrimSpace(line); line != "" {
			text.WriteString("\n" + line)
		}
	}
	return text.String() + "\n"
}

func TestGoBlocksAreExcerpts(t *testing.T) {
	var sources []string
	for name, code := range files(t, ".go") {
		if !strings.Contains(name, "testdata/") {
			sources = append(sources, squeezed(code))
		}
	}
	blocks := 0
	for name, text := range files(t, ".md") {
		for _, block := range fence.FindAllStringSubmatch(text, -1) {
			if block[1] != "go" {
				continue
			}
			blocks++
			excerpt := squeezed(block[2])
			if !slices.ContainsFunc(sources, func(code string) bool { return strings.Contains(code, excerpt) }) {
				t.Errorf("%s: this block is in no .go file:\n%s", name, block[2])
			}
		}
	}
	if blocks == 0 {
		t.Error("found no Go block")
	}
}

// anchors returns the fragments that GitHub gives a page's headings.
func anchors(text string) (all []string) {
	seen := map[string]int{}
	for _, h := range heading.FindAllStringSubmatch(fence.ReplaceAllString(text, ""), -1) {
		slug := strings.ReplaceAll(unsluggy.ReplaceAllString(strings.ToLower(strings.TrimSpace(h[1])), ""), " ", "-")
		if seen[slug]++; seen[slug] > 1 {
			slug += "-" + strconv.Itoa(seen[slug]-1)
		}
		all = append(all, slug)
	}
	return all
}

func TestRelativeLinksResolve(t *testing.T) {
	pages := files(t, ".md")
	for name, text := range pages {
		prose := codeSpan.ReplaceAllString(fence.ReplaceAllString(text, ""), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			to, err := url.Parse(match[1] + match[2])
			if err != nil {
				t.Errorf("%s: %v", name, err)
				continue
			}
			if to.IsAbs() {
				continue
			}
			target := name
			if to.Path != "" {
				target = path.Join(path.Dir(name), to.Path)
			}
			if _, err := os.Stat(filepath.Join(root, target)); err != nil || !filepath.IsLocal(target) {
				t.Errorf("%s links to %s, which is not in the repository", name, to)
			} else if page, ok := pages[target]; ok && to.Fragment != "" && !slices.Contains(anchors(page), to.Fragment) {
				t.Errorf("%s links to %s, which is no heading there", name, to)
			}
		}
	}
}

func TestNamedTestsExist(t *testing.T) {
	exists := map[string]bool{}
	for _, code := range files(t, "_test.go") {
		for _, match := range testFunc.FindAllStringSubmatch(code, -1) {
			exists[match[1]] = true
		}
	}
	for name, text := range files(t, ".md") {
		for _, test := range testName.FindAllString(text, -1) {
			if !exists[test] {
				t.Errorf("%s mentions %s, which does not exist", name, test)
			}
		}
	}
}

func TestEveryKeyIsInTheReference(t *testing.T) {
	// The last part of a key with a prefix, such as teardown.reconcilekit.io/, is a set's name.
	key := regexp.MustCompile(`(?:[a-z-]+\.reconcilekit\.io/|\breconcilekit\.io/[a-z][a-z-]*)`)
	onParent := regexp.MustCompile(`keys\.OnParent\("([a-z-]+)"`)
	used := map[string]string{}
	for name, code := range files(t, ".go") {
		if strings.HasSuffix(name, "_test.go") || under(name, "examples", "benchmarks", "clustertest", "internal/rig", "hack", "test") {
			continue
		}
		for _, k := range key.FindAllString(code, -1) {
			used[k] = name
		}
		for _, match := range onParent.FindAllStringSubmatch(code, -1) {
			used["reconcilekit.io/"+match[1]] = name
		}
	}
	if len(used) == 0 {
		t.Fatal("found no key in the source")
	}
	documented := key.FindAllString(files(t, ".md")["docs/reference.md"], -1)
	for _, k := range slices.Sorted(maps.Keys(used)) {
		if !slices.Contains(documented, k) {
			t.Errorf("%s uses %s, which docs/reference.md does not mention", used[k], k)
		}
	}
}
