package clustertest_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/reconcilekit/reconcilekit/clustertest"
)

// programsUsing names the running programs whose arguments mention dir.
func programsUsing(t *testing.T, dir string) []string {
	t.Helper()
	files, err := filepath.Glob("/proc/[0-9]*/cmdline")
	must(t, err)
	var names []string
	for _, file := range files {
		if args, err := os.ReadFile(file); err == nil && bytes.Contains(args, []byte(dir)) {
			program, _, _ := bytes.Cut(args, []byte{0})
			names = append(names, filepath.Base(string(program)))
		}
	}
	return names
}

func TestNothingOutlivesAKilledTestBinary(t *testing.T) {
	if inChild() {
		own, err := clustertest.Start(t.Context(), clustertest.Options{})
		must(t, err)
		fmt.Println("started")
		_, err = io.Copy(io.Discard, os.Stdin) // until the kill
		must(t, err)
		must(t, own.Stop())
		return
	}
	t.Parallel()
	tmp := filepath.Join(t.TempDir(), "it's odd")
	must(t, os.Mkdir(tmp, 0o700))
	cmd := child(t, "TMPDIR="+tmp)
	_, err := cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	for lines := bufio.NewScanner(stdout); lines.Scan() && lines.Text() != "started"; {
		t.Log(lines.Text())
	}

	running := programsUsing(t, tmp)
	for _, program := range []string{"etcd", "kube-apiserver", "kube-controller-manager"} {
		if !slices.Contains(running, program) {
			t.Errorf("%s is not among %v", program, running)
		}
	}
	must(t, cmd.Process.Kill())
	wantAll(t, fmt.Sprint(cmd.Wait()), "killed")
	eventually(t, "no process or file is left", func() bool {
		files, err := os.ReadDir(tmp)
		must(t, err)
		return len(files) == 0 && len(programsUsing(t, tmp)) == 0
	})
}
