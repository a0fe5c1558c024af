package clustertest_test

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/reconcilekit/reconcilekit/clustertest"
)

// The controller here keeps a ConfigMap for each animal in a Pen.
func ExampleConform() {
	setup := none.keeper
	_ = func(t *testing.T) { // the body of a test
		clustertest.Conform(t, cluster, clustertest.Operator{
			Setup: setup, // a func(manager.Manager) error
			Parent: &Pen{
				ObjectMeta: metav1.ObjectMeta{Name: "pen"},
				Spec:       PenSpec{Animals: []string{"ant", "bee"}, Food: "sugar"},
			},
			Changes: []clustertest.Change{
				{Name: "feed", Patch: `spec: {food: honey}`},
				{Name: "swap", Patch: `spec: {animals: [bee, cat]}`},
			},
		})
	}
}

func TestAFailureSaysHowToRepeatIt(t *testing.T) {
	if inChild() {
		cfg, err := clientcmd.BuildConfigFromFlags("", os.Getenv("PARENT_KUBECONFIG"))
		must(t, err)
		cfg.QPS = -1
		c, err := client.New(cfg, client.Options{})
		must(t, err)
		addPens(c.Scheme())
		op := penOperator(trustsDigest.keeper)
		op.Changes, op.Samples = nil, 1
		op.Skip = []clustertest.Check{clustertest.Errors, clustertest.Idle, clustertest.Crash, clustertest.StaleCache, clustertest.MissedEvents, clustertest.Leaks}
		clustertest.Conform(t, clustertest.Attach(cfg, c), op)
		return
	}
	run := func(args ...string) string {
		cmd := child(t, "PARENT_KUBECONFIG="+cluster.Kubeconfig())
		cmd.Args = append(cmd.Args, args...)
		out, err := cmd.CombinedOutput()
		if err == nil {
			t.Fatalf("the bug was not found:\n%s", out)
		}
		wantAll(t, string(out), `Drift, after the step "create":`,
			`ConfigMap pen-ant: data.food is "sugar-edited", want "sugar"`,
			"-- somebody edits data.food of ConfigMap pen-ant",
			`{Check: clustertest.Drift, Kind: "ConfigMap", Name: "pen-ant", Field: "data.food"}`)
		return string(out)
	}
	first := run()
	wantAll(t, first, "--- SKIP: "+t.Name()+"/Crash", "--- PASS: "+t.Name()+"/Drift/delete-ConfigMap")
	pattern := regexp.MustCompile(`To repeat: go test -run '(.*)'`).FindStringSubmatch(first)
	if pattern == nil {
		t.Fatalf("there is no pattern in:\n%s", first)
	}
	if again := run("-test.run=" + pattern[1]); strings.Contains(again, "delete-ConfigMap") {
		t.Errorf("%s ran more than the one trial:\n%s", pattern[1], again)
	}
}

// try runs some trials of one check.
func try(t *testing.T, op clustertest.Operator, check clustertest.Check, trials ...string) error {
	t.Helper()
	rehearsed, err := clustertest.Rehearse(t.Context(), cluster, op)
	must(t, err)
	for _, trial := range trials {
		err = errors.Join(err, rehearsed.Try(t.Context(), check, trial))
	}
	return err
}

func wantFailure(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no failure, want one with %q", parts)
	}
	wantAll(t, err.Error(), parts...)
}

func TestConformRefusesBadInput(t *testing.T) {
	t.Parallel()
	type operator = clustertest.Operator
	for want, spoil := range map[string]func(*operator){
		"Setup is nil":                   func(op *operator) { op.Setup = nil },
		"Parent: it must be an object":   func(op *operator) { op.Parent = nil },
		"add its type to the scheme":     func(op *operator) { op.Parent = &struct{ *Pen }{op.Parent.(*Pen)} },
		"Given[0]: it must be an object": func(op *operator) { op.Given = []client.Object{&corev1.Secret{}} },
		"must not be negative":           func(op *operator) { op.Samples = -1 },
		`there is no check "idle"`:       func(op *operator) { op.Skip = []clustertest.Check{"idle"} },
		"would hide every finding":       func(op *operator) { op.Ignore = []clustertest.Exception{{}} },
		`Ignore[0] has the name "["`:     func(op *operator) { op.Ignore = []clustertest.Exception{{Name: "["}} },
		"Changes[1]: it needs either":    func(op *operator) { op.Changes[1].Patch = "" },
		"its Patch must be a map":        func(op *operator) { op.Changes[0].Patch = "food" },
		"set up the controller: no luck": func(op *operator) { op.Setup = func(manager.Manager) error { return errors.New("no luck") } },
		"the controller wrote nothing":   func(op *operator) { op.Setup, op.Changes = func(manager.Manager) error { return nil }, nil },
	} {
		op := penOperator(none.keeper)
		spoil(&op)
		_, err := clustertest.Rehearse(t.Context(), cluster, op)
		wantFailure(t, err, want)
	}
}

func TestAnExceptionCoversOnlyWhatItNames(t *testing.T) {
	t.Parallel()
	op := penOperator(noOwner.keeper)
	op.Changes = nil
	op.Ignore = []clustertest.Exception{
		{Check: clustertest.Leaks, Kind: "ConfigMap", Name: "*-ant"},
		{Check: clustertest.Drift, Name: "pen-bee"}, {Kind: "Secret"}, {Field: "data"},
	}
	err := try(t, op, clustertest.Leaks, "delete")
	wantFailure(t, err, "pen-bee is left behind")
	if strings.Contains(err.Error(), "pen-ant") {
		t.Errorf("the exception was not heeded:\n%v", err)
	}
}

func TestConformKnowsTheOlderQueue(t *testing.T) {
	t.Parallel()
	op := penOperator(none.poller)
	op.Changes, op.Samples = nil, 1
	op.Options = func() manager.Options {
		return manager.Options{Controller: config.Controller{UsePriorityQueue: ptr.To(false)}}
	}
	must(t, try(t, op, clustertest.Drift, "delete-ConfigMap"))
}

// The controller has requests of its own type, a source that is slow to start,
// a parent with no namespace, and a child with a random name and content.
func TestConformTakesAnUnusualController(t *testing.T) {
	t.Parallel()
	const name = "conform-unusual"
	setup := func(mgr manager.Manager) error {
		live, toName := mgr.GetAPIReader(), handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []string {
			if obj.GetName() == name || obj.GetLabels()["role"] == name {
				return []string{name}
			}
			return nil
		})
		slow := source.TypedFunc[string](func(context.Context, workqueue.TypedRateLimitingInterface[string]) error {
			time.Sleep(time.Second)
			return nil
		})
		return builder.TypedControllerManagedBy[string](mgr).Named("unusual").WatchesRawSource(slow).
			Watches(&rbacv1.ClusterRole{}, toName).Watches(&corev1.Secret{}, toName).
			Complete(reconcile.TypedFunc[string](func(ctx context.Context, name string) (reconcile.Result, error) {
				role, secrets, labels := &rbacv1.ClusterRole{}, &corev1.SecretList{}, client.MatchingLabels{"role": name}
				if err := live.Get(ctx, client.ObjectKey{Name: name}, role); err != nil {
					return reconcile.Result{}, client.IgnoreNotFound(err)
				}
				if err := live.List(ctx, secrets, labels); err != nil || len(secrets.Items) > 0 {
					return reconcile.Result{}, err
				}
				secret := &corev1.Secret{
					ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "key-" + rand.String(8), Labels: labels},
					StringData: map[string]string{"password": rand.String(16), "user": "hunter2"},
				}
				return reconcile.Result{}, errors.Join(controllerutil.SetControllerReference(role, secret, mgr.GetScheme()), mgr.GetClient().Create(ctx, secret))
			}))
	}
	rehearsed, err := clustertest.Rehearse(t.Context(), cluster, clustertest.Operator{Setup: setup, Parent: &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}}})
	must(t, err)
	must(t, rehearsed.Try(t.Context(), clustertest.Drift, "delete-Secret"))
	err = rehearsed.Try(t.Context(), clustertest.Drift, "edit-Secret")
	wantFailure(t, err, "Secret default/key-*: data.user has another value")
	if text := err.Error(); strings.Contains(text, "hunter2") || strings.Contains(text, "aHVudGVy") {
		t.Errorf("the report shows a Secret's value:\n%s", text)
	}
}

func TestConformFindsALeakOutsideTheCluster(t *testing.T) {
	t.Parallel()
	var buckets sync.Map
	op := penOperator(func(mgr manager.Manager) error {
		return errors.Join(none.keeper(mgr), builder.ControllerManagedBy(mgr).For(&Pen{}).
			Complete(reconcile.Func(func(_ context.Context, req reconcile.Request) (reconcile.Result, error) {
				buckets.Store(req.Namespace, req.Name)
				return reconcile.Result{}, nil
			})))
	})
	op.Changes = nil
	op.External = func(_ context.Context, namespace string) (map[string]string, error) {
		if name, ok := buckets.Load(namespace); ok {
			return map[string]string{"bucket": name.(string)}, nil
		}
		return nil, nil
	}
	wantFailure(t, try(t, op, clustertest.Leaks, "delete"), "External bucket is left behind")
}

// The change is to a given object, so taking it back is more than a patch of the parent.
func TestConformTakesBackAChangeToAnotherObject(t *testing.T) {
	t.Parallel()
	var buckets sync.Map
	op := penOperator(func(mgr manager.Manager) error {
		return errors.Join(none.keeper(mgr), builder.ControllerManagedBy(mgr).For(&corev1.Secret{}).
			Complete(reconcile.Func(func(_ context.Context, req reconcile.Request) (reconcile.Result, error) {
				buckets.Store(req.Namespace, req.Name)
				return reconcile.Result{}, nil
			})))
	})
	op.Changes = []clustertest.Change{{Name: "add a key", Do: func(ctx context.Context, c client.Client, namespace string) error {
		return c.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "key"}})
	}}}
	op.External = func(_ context.Context, namespace string) (map[string]string, error) {
		if name, ok := buckets.Load(namespace); ok {
			return map[string]string{"bucket": name.(string)}, nil
		}
		return nil, nil
	}
	err := try(t, op, clustertest.Reverts, "change-1")
	wantFailure(t, err, `"take back add a key"`, "External bucket exists, and should not")
	if strings.Contains(err.Error(), "Secret key") {
		t.Errorf("the Secret was not deleted:\n%v", err)
	}
}

func TestStrictMakesANoteFail(t *testing.T) {
	t.Parallel()
	op := penOperator(applier)
	op.Changes, op.Strict = nil, true
	wantFailure(t, try(t, op, clustertest.Idle, "restart"), "gets a needless apply, which changes nothing (a note)")
}

// The controller only marks the parent, and panics at the second edition, which Skip accepts.
func TestConformSaysWhatItCouldNotTry(t *testing.T) {
	t.Parallel()
	op := barnOperator(func(mgr manager.Manager) error {
		return builder.ControllerManagedBy(mgr).For(&Barn{}).
			Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
				barn := &Barn{ObjectMeta: metav1.ObjectMeta{Namespace: req.Namespace, Name: req.Name}}
				mark := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"seen":"yes"}}}`))
				err := client.IgnoreNotFound(mgr.GetClient().Patch(ctx, barn, mark))
				if barn.Spec.Edition == 2 {
					panic("no second edition")
				}
				return reconcile.Result{}, err
			}))
	})
	op.Parent.(*Barn).Spec.Edition = 1
	op.Changes = []clustertest.Change{{Name: "upgrade", Patch: `spec: {edition: 2, image: "db:2", backup: {schedule: "@hourly"}}`}}
	op.Skip = []clustertest.Check{clustertest.Errors}
	rehearsed, err := clustertest.Rehearse(t.Context(), cluster, op)
	must(t, err)
	must(t, rehearsed.Try(t.Context(), clustertest.Errors, "panic"))
	wantFailure(t, rehearsed.Try(t.Context(), clustertest.Reverts, "change-1"), `the server does not let the step "upgrade" be taken back`)
	got, err := rehearsed.UntouchedFields(t.Context())
	must(t, err)
	if want := "no change touches spec.budget, spec.config, spec.domain, spec.replicas, spec.serviceLabels, spec.storage"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMarkReadyKeepsTheCollisionCount(t *testing.T) {
	t.Parallel()
	labels := map[string]string{"app": "db"}
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace(t), Name: "db"}}
	set.Spec.Selector, set.Spec.Template.Labels = &metav1.LabelSelector{MatchLabels: labels}, labels
	runs(&set.Spec.Template.Spec, "db:1")
	must(t, cluster.Client().Create(t.Context(), set))
	set.Status.CollisionCount = ptr.To[int32](0)
	must(t, cluster.Client().Status().Update(t.Context(), set))
	must(t, cluster.MarkReady(t.Context(), set))
}
