package clustertest_test

import (
	"os"
	"os/exec"
	"testing"
)

// Some tests have to fail, or be killed. They run in a second copy of the test
// binary, which has this variable set and starts no cluster in TestMain.
const childVariable = "CLUSTERTEST_CHILD"

func inChild() bool { return os.Getenv(childVariable) != "" }

// child returns a command that runs the calling test again, in a child.
func child(t *testing.T, env ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	cmd := exec.CommandContext(t.Context(), self, "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(append(os.Environ(), childVariable+"=1"), env...)
	return cmd
}
