package project

import (
	"encoding/json"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/reconcilekit/reconcilekit"

func goTool(t *testing.T, args ...string) []byte {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Stderr = root, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return out
}

// linked returns the packages that a program gets by importing the one in folder.
func linked(t *testing.T, folder string) []string {
	t.Helper()
	files(t, ".go") // the test cache knows only of the files that this process reads
	return strings.Fields(string(goTool(t, "list", "-deps", "./"+folder)))
}

func TestThePackagesStandAlone(t *testing.T) {
	small := []string{"applyset", "waves", "prune", "finalizer", "ownerref", "apply"}
	for _, folder := range small {
		all := linked(t, folder)
		for _, other := range append([]string{"manifest", "clustertest"}, small...) {
			if got := slices.Contains(all, module+"/"+other); got != (other == folder) {
				t.Errorf("importing %s links %s: %v", folder, other, got)
			}
		}
	}
}

func TestApplyLinksNoWatchCacheOrRecord(t *testing.T) {
	heavy := regexp.MustCompile(`^` + module + `(/applyset/|/internal/(kit/|stream|parentevents|perparent|progress|witness))`)
	for folder, want := range map[string]bool{"apply": false, ".": true} {
		if got := slices.ContainsFunc(linked(t, folder), heavy.MatchString); got != want {
			t.Errorf("importing %s links any: %v", folder, got)
		}
	}
}

func TestTheSmallPackagesStayLight(t *testing.T) {
	for heavy, user := range map[string]string{
		"sigs.k8s.io/controller-runtime/pkg/envtest": "clustertest",
		"sigs.k8s.io/cli-utils/pkg/kstatus/status":   "waves",
	} {
		// The known user shows that the path is still the right one.
		for _, folder := range []string{"finalizer", "ownerref", user} {
			if got := slices.Contains(linked(t, folder), heavy); got != (folder == user) {
				t.Errorf("importing %s links %s: %v", folder, heavy, got)
			}
		}
	}
}

// A user's module is raised to these versions, and never sees a replace.
func TestGoModAsksForTheOldestSupportedVersions(t *testing.T) {
	files(t, "go.mod")
	type requirement struct{ Path, Version string }
	var mod struct {
		Go      string
		Require []requirement
		Replace []any
	}
	if err := json.Unmarshal(goTool(t, "mod", "edit", "-json", "go.mod"), &mod); err != nil {
		t.Fatal(err)
	}
	if mod.Go != "1.25.0" || len(mod.Replace) > 0 {
		t.Errorf("go.mod asks for Go %s and replaces %v, want 1.25.0 and nothing", mod.Go, mod.Replace)
	}
	if want := (requirement{"sigs.k8s.io/controller-runtime", "v0.23.3"}); !slices.Contains(mod.Require, want) {
		t.Errorf("go.mod does not require %v", want)
	}
}
