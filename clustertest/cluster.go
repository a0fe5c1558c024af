package clustertest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// startTimeout bounds each program's start. It allows for a crowded CI machine.
const startTimeout = 2 * time.Minute

// Options configures [Start]. The zero value is ready to use.
type Options struct {
	// CRDs lists files or folders of CustomResourceDefinitions to install. The
	// garbage collector knows these at once, and later ones within 30 seconds.
	CRDs []string

	// APIServerFlags are extra flags for kube-apiserver, each as "--name=value".
	// They replace a default of the same name.
	APIServerFlags []string

	// Controllers names extra controllers for kube-controller-manager to run,
	// such as "deployment-controller".
	Controllers []string
}

// Cluster is a running control plane without nodes. It is safe for concurrent use.
type Cluster struct {
	binaries string
	dir      string
	config   *rest.Config
	client   client.Client
	// runsStatefulSets says that the real StatefulSet controller runs.
	runsStatefulSets bool

	namespaces sync.Map // the names of those made for tests

	mu        sync.Mutex // orders Stop and RestartAPIServer
	apiServer *apiServer // nil once stopped
	cleanups  []func() error
}

// Start runs etcd, kube-apiserver and kube-controller-manager on loopback, and
// returns once the garbage collector works. ctx bounds the start alone; the
// cluster runs until [Cluster.Stop] or, on Unix, the end of this process.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	binaries, err := findBinaries()
	if err != nil {
		return nil, err
	}
	c := &Cluster{binaries: binaries, runsStatefulSets: enablesStatefulSets(opts.Controllers)}
	if err := c.start(ctx, opts); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, opts Options) (err error) {
	if c.dir, err = os.MkdirTemp("", "clustertest-"); err != nil {
		return fmt.Errorf("make the cluster's directory: %w", err)
	}
	removeDir, err := tetherDir(c.dir)
	if err != nil {
		return errors.Join(fmt.Errorf("guard %s: %w", c.dir, err), os.Remove(c.dir))
	}
	c.cleanups = append(c.cleanups, removeDir)

	c.apiServer = &apiServer{binaries: c.binaries, dir: c.dir}
	c.cleanups = append(c.cleanups, c.apiServer.stop)
	if err := c.apiServer.start(ctx, opts.APIServerFlags); err != nil {
		return err
	}
	if err := c.connect(c.apiServer.admin); err != nil {
		return err
	}

	// Before the garbage collector starts, so that its first discovery sees them.
	_, err = envtest.InstallCRDs(c.Config(), envtest.CRDInstallOptions{
		Paths: opts.CRDs, ErrorIfPathMissing: true, MaxTime: startTimeout,
	})
	if err != nil {
		return fmt.Errorf("install CRDs from %s: %w", strings.Join(opts.CRDs, ", "), err)
	}
	return c.startControllerManager(ctx, opts.Controllers)
}

func (c *Cluster) connect(admin *envtest.AuthenticatedUser) error {
	c.config = admin.Config()
	kubeconfig, err := admin.KubeConfig()
	if err == nil {
		err = os.WriteFile(c.Kubeconfig(), kubeconfig, 0o600)
	}
	if err != nil {
		return fmt.Errorf("write the kubeconfig: %w", err)
	}

	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme)); err != nil {
		return fmt.Errorf("build the scheme: %w", err)
	}
	cfg := c.Config()
	cfg.WarningHandlerWithContext = rest.NoWarnings{}
	if c.client, err = client.New(cfg, client.Options{Scheme: scheme}); err != nil {
		return fmt.Errorf("make the admin client: %w", err)
	}
	return nil
}

// Stop ends the cluster's processes and removes its files. A second call does nothing.
func (c *Cluster) Stop() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var errs []error
	for _, cleanup := range slices.Backward(c.cleanups) {
		errs = append(errs, cleanup())
	}
	c.cleanups, c.apiServer = nil, nil
	return errors.Join(errs...)
}

// RestartAPIServer kills kube-apiserver, which breaks every watch, and returns
// when a new one is ready on the same port with the same data. Every test that
// shares the cluster feels it.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.apiServer == nil {
		return errors.New("restart kube-apiserver: the cluster is stopped")
	}
	return c.apiServer.restart(ctx)
}

// Config returns a fresh copy of an administrator's configuration, with no
// client-side rate limit.
func (c *Cluster) Config() *rest.Config { return rest.CopyConfig(c.config) }

// Client returns an administrator's client, which has no cache. Its scheme holds
// the built-in kinds and CustomResourceDefinition; add your own types to it
// before any test runs.
func (c *Cluster) Client() client.Client { return c.client }

// Kubeconfig returns the path of an administrator's kubeconfig file.
func (c *Cluster) Kubeconfig() string { return filepath.Join(c.dir, "kubeconfig") }

// Kubectl returns a command for the kubectl that lies beside the control plane's
// binaries. It reads this cluster's kubeconfig, and none of the user's settings.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) *exec.Cmd {
	// The flag, unlike the variable, survives a caller that replaces cmd.Env.
	args = append([]string{"--kubeconfig=" + c.Kubeconfig()}, args...)
	cmd := exec.CommandContext(ctx, filepath.Join(c.binaries, "kubectl"), args...)
	cmd.Env = append(os.Environ(),
		"KUBECONFIG="+c.Kubeconfig(),
		"KUBECACHEDIR="+filepath.Join(c.dir, "kubectl-cache"),
		"KUBERC=off",
		"KUBERNETES_MASTER=",
		"KUBERNETES_SERVICE_HOST=",
	)
	return cmd
}

// Namespace creates a namespace with a unique name and returns the name. It lasts
// as long as the cluster, since deleting one costs a request for every kind.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	name, err := c.newNamespace(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return name
}

func (c *Cluster) newNamespace(ctx context.Context) (string, error) {
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "test-" + rand.String(10)}}
	c.namespaces.Store(ns.Name, true)
	if err := c.client.Create(ctx, ns); err != nil {
		return "", fmt.Errorf("create Namespace %s: %w", ns.Name, err)
	}
	return ns.Name, nil
}

func (c *Cluster) isTestNamespace(name string) bool {
	_, found := c.namespaces.Load(name)
	return found
}

// quietConfig logs no warnings, and sends JSON.
func (c *Cluster) quietConfig() *rest.Config {
	cfg := c.Config()
	cfg.WarningHandlerWithContext, cfg.ContentType = rest.NoWarnings{}, runtime.ContentTypeJSON
	return cfg
}
