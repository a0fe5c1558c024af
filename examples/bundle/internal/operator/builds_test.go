package operator

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/workloads"
)

// lastRelease is the commit of the old build.
const lastRelease = "bbc5d3b42d5c0bac20b9c1c657a8bd4260216963"

const (
	// asProgram makes the test binary run as the operator.
	asProgram = "ROLLBACK_TEST_AS_PROGRAM"
	// allFeaturesIn lists namespaces. It turns on the features that no field of a Bundle does.
	allFeaturesIn = "ROLLBACK_TEST_ALL_FEATURES_IN"
	// haltInAResize makes the operator leave a Bundle alone once its StatefulSet is being replaced, as if it had died then.
	haltInAResize = "ROLLBACK_TEST_HALT_IN_A_RESIZE"

	earlierManager = "earlier-tool"
	windowIsClosed = "the window is closed"
)

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) == "" {
		ctrl.SetLogger(logr.Discard())
		m.Run()
		return
	}
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	if err := runOperator(strings.Fields(os.Getenv(allFeaturesIn))); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runOperator(namespaces []string) error {
	cfg, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	cfg.QPS = -1
	scheme := runtime.NewScheme()
	AddToScheme(scheme)
	if err := clientgoscheme.AddToScheme(scheme); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(cfg, ctrl.Options{
		Scheme: scheme, Controller: config.Controller{MaxConcurrentReconciles: 4}, Metrics: server.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	if err := setupWithAllFeatures(mgr, namespaces); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}

func setupWithAllFeatures(mgr ctrl.Manager, namespaces []string) error {
	kit, err := reconcilekit.New(mgr, "bundle-operator", reconcilekit.Config{Namespaces: namespaces, Checks: workloads.Explain(mgr.GetAPIReader())})
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&Bundle{}).WatchesRawSource(kit.Source(&Bundle{})).
		Complete(allFeatures{client: mgr.GetClient(), kit: kit})
}

// allFeatures is the operator's reconciler with more options.
type allFeatures reconciler

func (r allFeatures) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	bundle := &Bundle{}
	if err := r.client.Get(ctx, req.NamespacedName, bundle); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if os.Getenv(haltInAResize) != "" && bundle.Annotations["resize.reconcilekit.io/StatefulSet"] != "" {
		return ctrl.Result{}, nil
	}
	read, opts, window := bundle.DeepCopy(), options(bundle), &corev1.ConfigMap{}
	opts.PruneWhenApplied = true
	opts.Generate = func(context.Context, client.Object) (map[string][]byte, error) {
		return map[string][]byte{"password": []byte(rand.Text())}, nil
	}
	opts.Apply.Takeover = applyset.Takeover{
		Managers: []string{earlierManager}, KeepPodTemplates: true,
		Kinds: []schema.GroupKind{{Kind: "ConfigMap"}, {Group: "apps", Kind: "Deployment"}}, AllChildren: true,
	}
	if !bundle.DeletionTimestamp.IsZero() {
		res, err := r.kit.Teardown(ctx, bundle, opts)
		return r.kit.Finish(ctx, read, bundle, res, err)
	}

	desired, err := resources(bundle)
	if err = errors.Join(err, r.kit.Inputs(bundle).Get(ctx, client.ObjectKey{Namespace: bundle.Namespace, Name: "window"}, window)); err != nil {
		return r.kit.Finish(ctx, read, bundle, reconcilekit.Result{}, err)
	}
	opts.Apply.BeforeChange = func(_ context.Context, change report.Change) (report.Status, error) {
		if change.RestartReason != "" && window.Data["key"] != "open" {
			return report.Status{Message: windowIsClosed, RetryAfter: time.Hour}, nil
		}
		return report.Status{Done: true}, nil
	}
	res, err := r.kit.Sync(ctx, bundle, desired, opts)
	return r.kit.Finish(ctx, read, bundle, res, err)
}

// buildLastRelease returns the path of this file's operator, built with that release's library.
func buildLastRelease(t *testing.T) string {
	dir := t.TempDir()
	run := func(in string, args ...string) error {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		// The release keeps its own go.mod, even if GOFLAGS gives this test another.
		cmd.Dir, cmd.Env = in, append(os.Environ(), "GOFLAGS=-buildvcs=false", "GOWORK=off")
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, out)
		}
		return nil
	}
	if err := run("../../../..", "git", "archive", "-o", filepath.Join(dir, "source.tar"), lastRelease); err != nil {
		t.Fatalf("this test needs git, and a clone that has the last release's commit; in a shallow one, run git fetch --unshallow\n%v", err)
	}
	rig.Must(t, run(dir, "tar", "-xf", "source.tar"))
	const here = "examples/bundle/internal/operator"
	theirs, err := filepath.Glob(filepath.Join(dir, here, "*_test.go"))
	rig.Must(t, errors.Join(err, run(dir, append([]string{"rm"}, theirs...)...)))
	rig.Must(t, run(".", "cp", "builds_test.go", filepath.Join(dir, here)))
	build := []string{"go", "test", "-c", "-vet=off", "-o", "old-bundle", "-ldflags=-w"}
	// With the same flags as this binary, the dependencies are compiled already.
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		build = append(build, "-race")
	}
	rig.Must(t, run(dir, append(build, "./"+here)...))
	return filepath.Join(dir, "old-bundle")
}

// launch runs an operator against the cluster, until stop is called or the test ends.
func launch(t *testing.T, cluster *clustertest.Cluster, program string, env ...string) (stop func()) {
	// The shell ends the program when its input ends, so even if the test is killed.
	cmd := exec.Command("/bin/sh", "-c", `"$0" & read -r _; kill $!; wait $!`, program)
	var log bytes.Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr = append(env, "KUBECONFIG="+cluster.Kubeconfig()), &log, &log
	stdin, err := cmd.StdinPipe()
	rig.Must(t, err)
	rig.Must(t, cmd.Start())
	stop = sync.OnceFunc(func() {
		err := errors.Join(stdin.Close(), cmd.Wait())
		if err != nil || t.Failed() || strings.Contains(log.String(), "Observed a panic") {
			t.Errorf("%s ended with %v, and logged:\n%s", filepath.Base(program), err, &log)
		}
	})
	t.Cleanup(stop)
	return stop
}
