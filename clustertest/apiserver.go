package clustertest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// apiServer runs kube-apiserver and its etcd. It drives envtest's two parts and
// not its Environment, which obeys variables such as USE_EXISTING_CLUSTER.
type apiServer struct {
	binaries, dir string

	plane     envtest.ControlPlane
	admin     *envtest.AuthenticatedUser
	cutEtcd   func() // nil until etcd is tethered
	cutServer func() // nil until kube-apiserver is tethered
}

func (a *apiServer) start(ctx context.Context, flags []string) error {
	server := a.plane.GetAPIServer()
	server.CertDir = filepath.Join(a.dir, "certs")
	server.StartTimeout = startTimeout
	if err := os.Mkdir(server.CertDir, 0o700); err != nil {
		return fmt.Errorf("make the directory for certificates: %w", err)
	}
	args := server.Configure().
		Set("enable-aggregator-routing", "true").
		Set("service-cluster-ip-range", "10.0.0.0/16").
		// A loopback address is allowed only if it is never published as an endpoint.
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none")
	extra := map[string][]string{}
	for _, flag := range flags {
		name, value, ok := strings.Cut(flag, "=")
		if !ok || !strings.HasPrefix(name, "--") {
			return fmt.Errorf("kube-apiserver flag %q is not of the form --name=value", flag)
		}
		extra[name[2:]] = append(extra[name[2:]], value)
	}
	for name, values := range extra {
		args.Set(name, values...)
	}

	if err := a.startEtcd(ctx); err != nil {
		return err
	}
	server.EtcdURL = a.plane.Etcd.URL
	return a.startServer(ctx)
}

func (a *apiServer) startEtcd(ctx context.Context) error {
	path, cut, err := tether(a.dir, filepath.Join(a.binaries, etcdProgram))
	if err != nil {
		return fmt.Errorf("prepare etcd: %w", err)
	}
	var log logTail
	a.cutEtcd = cut
	a.plane.Etcd = &envtest.Etcd{
		Path: path, DataDir: filepath.Join(a.dir, "etcd"), StartTimeout: startTimeout, Out: &log, Err: &log,
	}
	if err := startOrCut(ctx, a.plane.Etcd.Start, cut); err != nil {
		return log.explain(etcdProgram, err)
	}
	return nil
}

func (a *apiServer) startServer(ctx context.Context) error {
	path, cut, err := tether(a.dir, filepath.Join(a.binaries, apiServerProgram))
	if err != nil {
		return fmt.Errorf("prepare kube-apiserver: %w", err)
	}
	var log logTail
	a.cutServer = cut
	server := a.plane.APIServer
	server.Path, server.Out, server.Err = path, &log, &log
	// Start leaves the flags in Args, and a restart would read them as templates.
	server.Args = nil // deprecated, but Start still writes it
	err = startOrCut(ctx, server.Start, cut)
	if err == nil && a.admin == nil {
		a.admin, err = a.plane.AddUser(envtest.User{Name: "admin", Groups: []string{"system:masters"}}, &rest.Config{QPS: -1})
	}
	if err == nil {
		err = awaitReady(ctx, a.admin.Config())
	}
	if err != nil {
		return log.explain(apiServerProgram, err)
	}
	return nil
}

// startOrCut makes envtest's start, which takes no context, end with ctx.
func startOrCut(ctx context.Context, start func() error, cut func()) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	disarm := context.AfterFunc(ctx, cut)
	err := start()
	if !disarm() {
		return ctx.Err()
	}
	return err
}

// awaitReady waits for /readyz, which passes later than envtest's /healthz.
func awaitReady(ctx context.Context, cfg *rest.Config) error {
	server, err := discovery.NewDiscoveryClientForConfig(cfg)
	if err != nil {
		return err
	}
	var last error
	err = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, startTimeout, true, func(ctx context.Context) (bool, error) {
		last = server.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
		return last == nil, nil
	})
	return errors.Join(err, last)
}

func (a *apiServer) restart(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("restart kube-apiserver: %w", err)
	}
	if err := kill(apiServerProgram, a.cutServer, a.plane.APIServer.Stop); err != nil {
		return err
	}
	return a.startServer(ctx)
}

func (a *apiServer) stop() error {
	return errors.Join(
		kill(apiServerProgram, a.cutServer, a.plane.APIServer.Stop),
		kill(etcdProgram, a.cutEtcd, a.plane.Etcd.Stop),
	)
}

// kill cuts the tether first, because kube-apiserver's graceful stop waits a
// minute for open watches. envtest's stop then waits for the exit.
func kill(program string, cut func(), stop func() error) error {
	if cut == nil {
		return nil
	}
	cut()
	if err := stop(); err != nil && !errors.Is(err, os.ErrProcessDone) && !errors.Is(err, syscall.ESRCH) {
		return fmt.Errorf("stop %s: %w", program, err)
	}
	return nil
}
