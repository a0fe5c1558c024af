package clustertest_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/clustertest"
)

// lifeCycle makes the Secret "a" and then swaps it for "b". Each reconciler is
// built round a mirror that needs no discovery, so its requests are easy to count.
func lifeCycle(t *testing.T, admin client.Client, build func(mirror) reconcile.Reconciler) clustertest.Scenario {
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "crash-"}}
	must(t, admin.Create(t.Context(), ns))
	key := client.ObjectKey{Namespace: ns.Name, Name: "parent"}
	return clustertest.Scenario{
		Reconciler: func(_ context.Context, cfg *rest.Config) (reconcile.Reconciler, error) {
			c, err := client.New(cfg, client.Options{Mapper: admin.RESTMapper()})
			return build(mirror{c}), err
		},
		Request: reconcile.Request{NamespacedName: key},
		Steps: []clustertest.Step{
			{Name: "create", Change: setKeys(admin, key, "a"), Converged: hasSecrets(admin, key, "a")},
			{Name: "swap", Change: setKeys(admin, key, "b"), Converged: hasSecrets(admin, key, "b")},
		},
	}
}

func sound(m mirror) reconcile.Reconciler { return m }

// leaky records what it made only afterwards, and trusts that record.
func leaky(m mirror) reconcile.Reconciler {
	return reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		var parent corev1.ConfigMap
		if err := m.Get(ctx, req.NamespacedName, &parent); err != nil {
			return reconcile.Result{}, err
		}
		if err := m.converge(ctx, &parent, strings.Fields(parent.Annotations["made"])); err != nil {
			return reconcile.Result{}, err
		}
		parent.Annotations = map[string]string{"made": strings.Join(slices.Collect(maps.Keys(parent.Data)), " ")}
		return reconcile.Result{}, m.Update(ctx, &parent)
	})
}

func TestCrashEverywherePassesASoundReconciler(t *testing.T) {
	t.Parallel()
	// "create" makes 3 requests, with 4 faults each; "swap" makes 4, with 3 each.
	for name, tc := range map[string]struct {
		maxRequests   int
		runs, crashes int64
	}{
		"every request": {0, 1 + 3*4 + 4*3, 3*2 + 4},
		"a sample":      {2, 1 + 4 + 3, 2 + 1},
	} {
		t.Run(name, func(t *testing.T) {
			var runs, builds atomic.Int64
			opts := clustertest.CrashOptions{MaxRequests: tc.maxRequests}
			clustertest.CrashEverywhere(t, cluster.Config(), opts, func(t *testing.T) clustertest.Scenario {
				runs.Add(1)
				return lifeCycle(t, cluster.Client(), func(m mirror) reconcile.Reconciler {
					builds.Add(1)
					return m
				})
			})
			if runs.Load() != tc.runs || builds.Load() != tc.runs+tc.crashes {
				t.Errorf("%d runs built %d reconcilers, want %d and %d", runs.Load(), builds.Load(), tc.runs, tc.runs+tc.crashes)
			}
		})
	}
}

func TestCrashEverywhereFaultsTheBuildToo(t *testing.T) {
	t.Parallel()
	var failedBuilds atomic.Int64
	clustertest.CrashEverywhere(t, cluster.Config(), clustertest.CrashOptions{}, func(t *testing.T) clustertest.Scenario {
		s := lifeCycle(t, cluster.Client(), sound)
		s.Steps = s.Steps[:1]
		s.Reconciler = func(ctx context.Context, cfg *rest.Config) (reconcile.Reconciler, error) {
			r, err := newMirror(ctx, cfg)
			if err == nil {
				_, err = secretNames(ctx, r.(mirror), s.Request.Namespace)
			}
			if err != nil {
				failedBuilds.Add(1)
			}
			return r, err
		}
		return s
	})
	if failedBuilds.Load() < 3 {
		t.Errorf("%d builds met a fault, want at least 3", failedBuilds.Load())
	}
}

// expectFailure runs CrashEverywhere in a child, and returns the child's output.
// In the child itself it returns nothing.
func expectFailure(t *testing.T, setup func(*testing.T, client.Client) clustertest.Scenario) (output string, inParent bool) {
	t.Helper()
	const variable = "CLUSTERTEST_PARENT_KUBECONFIG"
	if !inChild() {
		t.Parallel()
		out, err := child(t, variable+"="+cluster.Kubeconfig()).CombinedOutput()
		if err == nil {
			t.Fatalf("the child passed:\n%s", out)
		}
		return string(out), true
	}
	kubeconfig, err := os.ReadFile(os.Getenv(variable))
	must(t, err)
	cfg, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	must(t, err)
	cfg.QPS = -1
	admin, err := client.New(cfg, client.Options{})
	must(t, err)
	clustertest.CrashEverywhere(t, cfg, clustertest.CrashOptions{Timeout: 10 * time.Second}, func(t *testing.T) clustertest.Scenario {
		return setup(t, admin)
	})
	return "", false
}

func TestCrashEverywhereCatchesALeak(t *testing.T) {
	out, inParent := expectFailure(t, func(t *testing.T, admin client.Client) clustertest.Scenario {
		return lifeCycle(t, admin, leaky)
	})
	if !inParent {
		return
	}
	// Only a crash between the create and its record, and then a new spec, leaks.
	failed := regexp.MustCompile(`--- FAIL: \w+/(\S+)`).FindAllStringSubmatch(out, -1)
	if len(failed) != 1 || failed[0][1] != "create-3-crash-and-move-on" {
		t.Errorf("want just create-3-crash-and-move-on to fail:\n%s", out)
	}
	wantAll(t, out, "crash-and-move-on at: update configmaps", `step "swap": not converged`)
}

func TestCrashEverywhereChecksTheInvariantAfterAFailedReconcile(t *testing.T) {
	out, inParent := expectFailure(t, func(t *testing.T, admin client.Client) clustertest.Scenario {
		s := lifeCycle(t, admin, sound)
		s.Invariant = func(ctx context.Context) error {
			names, err := secretNames(ctx, admin, s.Request.Namespace)
			if len(names) > 1 {
				return errors.New("two Secrets at once")
			}
			return err
		}
		return s
	})
	if inParent {
		wantAll(t, out, "FAIL: "+t.Name()+"/swap-4-fail", "FAIL: "+t.Name()+"/swap-3-lose-reply",
			"PASS: "+t.Name()+"/swap-3-fail", "the invariant is broken: two Secrets at once")
	}
}

func TestCrashEverywhereFailsIfTheConfigIsIgnored(t *testing.T) {
	out, inParent := expectFailure(t, func(t *testing.T, admin client.Client) clustertest.Scenario {
		return lifeCycle(t, admin, func(mirror) reconcile.Reconciler { return mirror{admin} })
	})
	if inParent {
		wantAll(t, out, "no fault can be injected")
	}
}

func TestCrashEverywhereFailsIfOnlyTheCleanRunUsesTheConfig(t *testing.T) {
	var runs atomic.Int64
	out, inParent := expectFailure(t, func(t *testing.T, admin client.Client) clustertest.Scenario {
		if runs.Add(1) == 1 {
			return lifeCycle(t, admin, sound)
		}
		return lifeCycle(t, admin, func(mirror) reconcile.Reconciler { return mirror{admin} })
	})
	if inParent {
		wantAll(t, out, "no fault was injected")
	}
}
