package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

const (
	// asProgram makes the test binary run as the operator, which saves a build and keeps the race detector.
	asProgram = "BUNDLE_TEST_AS_PROGRAM"
	// serviceAccount is the one in rbac.yaml, so every test also shows that those rights are enough.
	serviceAccount = "system:serviceaccount:bundle-system:bundle-operator"
)

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		go func() {
			_, _ = os.Stdin.Read(make([]byte, 1)) // it ends with the tests, even if they are killed
			os.Exit(1)
		}()
		main()
		return
	}
	rig.MainWith(m, startCluster)
}

func startCluster() (*clustertest.Cluster, error) {
	ctx := context.Background()
	c, err := clustertest.Start(ctx, clustertest.Options{CRDs: []string{"crd.yaml"}})
	if err != nil {
		return nil, err
	}
	if out, err := c.Kubectl(ctx, "apply", "-f", "rbac.yaml").CombinedOutput(); err != nil {
		return nil, errors.Join(fmt.Errorf("applying rbac.yaml: %w: %s", err, out), c.Stop())
	}
	return c, nil
}

// process is one replica of the operator.
type process struct {
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
}

// launch runs the operator as user, until the test ends.
func launch(h *rig.Hands, user string, args ...string) *process {
	t, dir := h.T, h.T.TempDir()
	config, err := clientcmd.LoadFromFile(h.Cluster.Kubeconfig())
	rig.Must(t, err)
	for _, auth := range config.AuthInfos {
		auth.Impersonate = user
	}
	kubeconfig := filepath.Join(dir, "kubeconfig")
	rig.Must(t, clientcmd.WriteToFile(*config, kubeconfig))

	self, err := os.Executable()
	rig.Must(t, err)
	p := &process{cmd: exec.Command(self, args...), logPath: filepath.Join(dir, "log"), exited: make(chan struct{})}
	logFile, err := os.Create(p.logPath)
	rig.Must(t, err)
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = []string{asProgram + "=1", "KUBECONFIG=" + kubeconfig}, logFile, logFile
	_, err = p.cmd.StdinPipe()
	rig.Must(t, errors.Join(err, p.cmd.Start(), logFile.Close()))
	go func() {
		_ = p.cmd.Wait() // ProcessState tells
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.kill()
		if text := p.log(); t.Failed() || strings.Contains(text, "DATA RACE") || strings.Contains(text, "Observed a panic") {
			t.Errorf("the log of operator %d:\n%s", p.cmd.Process.Pid, text)
		}
	})
	return p
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.exited
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) log() string {
	text, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(text)
}
