package clustertest_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/reconcilekit/reconcilekit/clustertest"
)

func TestGarbageIsCollected(t *testing.T) {
	t.Parallel()
	c, ns := cluster.Client(), cluster.Namespace(t)
	for name, policy := range map[string]metav1.DeletionPropagation{
		"background": metav1.DeletePropagationBackground,
		"foreground": metav1.DeletePropagationForeground,
	} {
		owner, dependent := widget(ns, name), configMap(ns, name)
		must(t, c.Create(t.Context(), owner))
		must(t, controllerutil.SetControllerReference(owner, dependent, c.Scheme()))
		must(t, c.Create(t.Context(), dependent))
		must(t, c.Delete(t.Context(), owner, client.PropagationPolicy(policy)))
		eventually(t, name+" deletion ends", func() bool { return !exists(t, dependent) && !exists(t, owner) })
	}
}

func TestNamespaceDeletionEnds(t *testing.T) {
	t.Parallel()
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: cluster.Namespace(t)}}
	claim := workloads(ns.Name)["PersistentVolumeClaim"] // it gets a finalizer
	must(t, cluster.Client().Create(t.Context(), claim))
	must(t, cluster.Client().Delete(t.Context(), ns))
	eventually(t, "the namespace is gone", func() bool { return !exists(t, ns) && !exists(t, claim) })
}

func TestOptionsRestartAndStop(t *testing.T) {
	// The user's own settings must count for nothing.
	ambient := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, os.WriteFile(ambient, []byte("not a kubeconfig"), 0o600))
	t.Setenv("KUBECONFIG", ambient)
	t.Setenv("USE_EXISTING_CLUSTER", "true")

	ctx := t.Context()
	own, err := clustertest.Start(ctx, clustertest.Options{
		APIServerFlags: []string{"--service-cluster-ip-range=10.9.0.0/24"},
		Controllers:    []string{"root-ca-certificate-publisher-controller"},
	})
	must(t, err)
	t.Cleanup(func() { must(t, own.Stop()) })
	c, ns := own.Client(), own.Namespace(t)
	has := func(name string) bool {
		return c.Get(ctx, client.ObjectKey{Namespace: ns, Name: name}, &corev1.ConfigMap{}) == nil
	}
	eventually(t, "the extra controller acts", func() bool { return has("kube-root-ca.crt") })

	owner, dependent := configMap(ns, "owner"), configMap(ns, "dependent")
	must(t, c.Create(ctx, owner))
	must(t, controllerutil.SetControllerReference(owner, dependent, c.Scheme()))
	must(t, c.Create(ctx, dependent))
	watch, err := newClient(t, own.Config()).Watch(ctx, &corev1.SecretList{}, client.InNamespace(ns), &client.ListOptions{
		Raw: &metav1.ListOptions{ResourceVersion: "0"},
	})
	must(t, err)
	defer watch.Stop()

	must(t, own.RestartAPIServer(ctx))
	select {
	case <-watch.ResultChan():
	case <-time.After(10 * time.Second):
		t.Error("a watch outlived the restart")
	}
	if !has("dependent") {
		t.Fatal("the old client does not find the old data")
	}
	must(t, c.Delete(ctx, owner))
	eventually(t, "the garbage collector is back", func() bool { return !has("dependent") })

	// A KUBEBUILDER_ASSETS of the user's need not hold kubectl.
	kubectl := own.Kubectl(ctx, "get", "service", "kubernetes", "--output=jsonpath={.spec.clusterIP}")
	if out, err := kubectl.CombinedOutput(); !errors.Is(err, os.ErrNotExist) && string(out) != "10.9.0.1" {
		t.Errorf("kubectl printed %q, %v; want an address in the given range", out, err)
	}

	must(t, own.Stop())
	if _, err := os.Stat(filepath.Dir(own.Kubeconfig())); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the cluster's directory after Stop: %v", err)
	}
	wantAll(t, fmt.Sprint(own.RestartAPIServer(ctx)), "the cluster is stopped")
}

func TestStartSaysHowToGetTheBinaries(t *testing.T) {
	assets := t.TempDir()
	for _, program := range []string{"etcd", "kube-apiserver"} {
		must(t, os.WriteFile(filepath.Join(assets, program), nil, 0o700))
	}
	t.Setenv("KUBEBUILDER_ASSETS", assets)
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())

	_, err := clustertest.Start(t.Context(), clustertest.Options{})
	wantAll(t, fmt.Sprint(err), assets+" lacks kube-controller-manager", "make assets", "hack/assets.sh", "KUBEBUILDER_ASSETS")
}

func TestAFailedStartSaysWhyAndCleansUp(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for name, tc := range map[string]struct {
		ctx  context.Context
		opts clustertest.Options
		want string
	}{
		"malformed flag":     {t.Context(), clustertest.Options{APIServerFlags: []string{"v=2"}}, `"v=2" is not of the form --name=value`},
		"unknown flag":       {t.Context(), clustertest.Options{APIServerFlags: []string{"--no-such=1"}}, "unknown flag: --no-such"},
		"unknown controller": {t.Context(), clustertest.Options{Controllers: []string{"no-such"}}, "not in the list of known controllers"},
		"cancelled":          {cancelled, clustertest.Options{}, "context canceled"},
	} {
		t.Run(name, func(t *testing.T) {
			tmp := t.TempDir()
			t.Setenv("TMPDIR", tmp)
			_, err := clustertest.Start(tc.ctx, tc.opts)
			wantAll(t, fmt.Sprint(err), tc.want)
			if left, err := os.ReadDir(tmp); err != nil || len(left) > 0 {
				t.Errorf("left behind: %v, %v", left, err)
			}
		})
	}
}
