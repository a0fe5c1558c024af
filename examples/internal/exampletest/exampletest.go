// Package exampletest runs an example operator as its README says to: as a
// program of its own, with the shipped CRDs, under the shipped RBAC.
package exampletest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// asProgram makes the test binary run the example's main in place of the tests.
const asProgram = "EXAMPLETEST_AS_PROGRAM"

// serviceAccount is the user name of the ServiceAccount in config/rbac.yaml. It is set when the cluster starts.
var serviceAccount string

// Main is the TestMain of an example. [rig.Cluster] then has its CRDs and RBAC.
func Main(m *testing.M, main func(), addTypes func(*runtime.Scheme), moreCRDs ...string) {
	if os.Getenv(asProgram) != "" {
		go interruptAtEOF()
		main()
		os.Exit(0)
	}
	rig.MainWith(m, func() (*clustertest.Cluster, error) { return startCluster(addTypes, moreCRDs) })
}

// interruptAtEOF ties the program to the test, however that ends.
func interruptAtEOF() {
	_, _ = io.Copy(io.Discard, os.Stdin)
	if self, err := os.FindProcess(os.Getpid()); err != nil || self.Signal(os.Interrupt) != nil {
		os.Exit(0)
	}
}

func startCluster(addTypes func(*runtime.Scheme), moreCRDs []string) (*clustertest.Cluster, error) {
	ctx := context.Background()
	c, err := clustertest.Start(ctx, clustertest.Options{
		CRDs:           append([]string{"config/crds.yaml"}, moreCRDs...),
		APIServerFlags: []string{"--enable-admission-plugins=OwnerReferencesPermissionEnforcement"},
	})
	if err != nil {
		return nil, err
	}
	addTypes(c.Client().Scheme())
	if serviceAccount, err = installRBAC(ctx, c.Client()); err != nil {
		return nil, errors.Join(fmt.Errorf("install config/rbac.yaml: %w", err), c.Stop())
	}
	return c, nil
}

// Config has the rights of the example's ServiceAccount, and no others.
func Config() *rest.Config {
	cfg := rig.Cluster().Config()
	cfg.Impersonate.UserName = serviceAccount
	return cfg
}

// Start runs the example with the rights of [Config], until stop is called or
// the test ends. The test fails if the program does, or is ever refused a request.
func Start(t *testing.T, args ...string) (stop func() (log string)) {
	t.Helper()
	kubeconfig, err := clientcmd.LoadFromFile(rig.Cluster().Kubeconfig())
	rig.Must(t, err)
	for _, user := range kubeconfig.AuthInfos {
		user.Impersonate = serviceAccount
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	rig.Must(t, clientcmd.WriteToFile(*kubeconfig, path))

	self, err := os.Executable()
	rig.Must(t, err)
	var output bytes.Buffer
	cmd := exec.Command(self, args...)
	cmd.Env = append(os.Environ(), asProgram+"=1", "KUBECONFIG="+path)
	cmd.Stdout, cmd.Stderr = &output, &output
	stdin, err := cmd.StdinPipe()
	rig.Must(t, err)
	rig.Must(t, cmd.Start())
	stop = sync.OnceValue(func() string {
		if err := errors.Join(stdin.Close(), cmd.Wait()); err != nil {
			t.Errorf("the operator: %v", err)
		}
		if bytes.Contains(output.Bytes(), []byte("is forbidden: User")) {
			t.Error("config/rbac.yaml lacks a right that the operator needs")
		}
		if t.Failed() || testing.Verbose() {
			t.Logf("the operator's log:\n%s", &output)
		}
		return output.String()
	})
	t.Cleanup(func() { stop() })
	return stop
}

// ApplySample applies config/sample.yaml in a new namespace.
func ApplySample(t *testing.T) *rig.Hands {
	t.Helper()
	h := rig.NewHands(t)
	if out, err := rig.Cluster().Kubectl(t.Context(), "apply", "-n", h.NS, "-f", "config/sample.yaml").CombinedOutput(); err != nil {
		t.Fatalf("kubectl apply: %v: %s", err, out)
	}
	return h
}
