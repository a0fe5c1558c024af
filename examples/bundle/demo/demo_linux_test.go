package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

const asProgram = "DEMO_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	m.Run()
}

// play runs the demo, and calls each with every line. It then wants no process and no file left.
func play(t *testing.T, each func(line string, pid int, tmp string)) (output string, err error) {
	t.Parallel()
	self, err := os.Executable()
	rig.Must(t, err)
	tmp := t.TempDir()
	cmd := exec.CommandContext(t.Context(), self)
	cmd.Dir, cmd.Env = "../../..", append(os.Environ(), asProgram+"=1", "TMPDIR="+tmp)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdout, err := cmd.StdoutPipe()
	rig.Must(t, err)
	cmd.Stderr = cmd.Stdout
	rig.Must(t, cmd.Start())
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		output += lines.Text() + "\n"
		each(lines.Text(), cmd.Process.Pid, tmp)
	}
	err = cmd.Wait()
	rig.Eventually(t, func() error {
		files, _ := filepath.Glob(tmp + "/*")
		if left := append(processesIn(tmp), files...); len(left) > 0 {
			return fmt.Errorf("left behind: %q", left)
		}
		return nil
	})
	return output, err
}

// processesIn returns the command lines that name dir, as those of the control plane do.
func processesIn(dir string) (found []string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if text, _ := os.ReadFile(path); strings.Contains(string(text), dir) {
			found = append(found, string(text))
		}
	}
	return found
}

func TestDemo(t *testing.T) {
	output, err := play(t, func(string, int, string) {})
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	rig.WantText(t, output, "readiness is simulated", "created Deployment.apps default/web", "pass, 0 API requests",
		"deleted ConfigMap default/banner", "restarted Deployment.apps default/web", "Pod web-7d4b9c-x2k8p: ImagePullBackOff for nginx:1.27",
		"held by "+hold, "Every step happened")
}

func TestCtrlC(t *testing.T) {
	output, err := play(t, func(line string, pid int, tmp string) {
		if !strings.HasPrefix(line, "2. ") {
			return
		}
		if n := len(processesIn(tmp)); n < 3 {
			t.Errorf("found %d processes of the control plane, so one left behind could go unseen", n)
		}
		rig.Must(t, syscall.Kill(-pid, syscall.SIGINT)) // the whole group, as a terminal does
	})
	rig.WantError(t, err, "exit status 1")
	rig.WantText(t, output, "demo: interrupted")
}
