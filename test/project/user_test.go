package project

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// An example and its crash test are copied to a module that cannot import our internal packages.
func TestClustertestWorksFromAnotherModule(t *testing.T) {
	here, err := filepath.Abs(root)
	if err != nil {
		t.Fatal(err)
	}
	source := files(t, "")
	mod := strings.Replace(source["go.mod"], "module "+module, "module example.com/user", 1)
	user := map[string]string{
		"go.mod": mod + "require " + module + " v0.0.0\nreplace " + module + " => " + strconv.Quote(here) + "\n",
		"go.sum": source["go.sum"],
	}
	for _, name := range []string{"bridge/types.go", "bridge/reconciler.go", "bridge/main.go", "bridge/changed.go", "bridge/crash_test.go", "bridge/config/crds.yaml",
		"internal/operator/main.go", "internal/operator/confirm.go", "internal/operator/status.go", "internal/operator/types.go"} {
		user[name] = strings.ReplaceAll(source["examples/"+name], module+"/examples", "example.com/user")
	}
	dir := t.TempDir()
	for name, text := range user {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}

	cmd := exec.CommandContext(t.Context(), "go", "test", "./bridge", "-v", "-vet=off", "-run=AFaultAtAnyRequest/create.*crash$")
	// With the same flags as this binary, the dependencies are compiled already.
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		cmd.Args = append(cmd.Args, "-race")
	}
	cmd.Dir, cmd.Env = dir, append(cmd.Environ(), "GOFLAGS=", "GOWORK=off")
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "crash at: ") {
		t.Fatalf("%v\n%s", err, out)
	}
}
