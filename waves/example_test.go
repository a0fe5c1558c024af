package waves_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

func shop() []client.Object {
	inWave := func(name, wave string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: name, Annotations: map[string]string{waves.WaveAnnotation: wave}}
	}
	return []client.Object{
		&appsv1.Deployment{ObjectMeta: inWave("web", "2")},
		&batchv1.Job{ObjectMeta: inWave("migrate", "1")},
		&corev1.Secret{ObjectMeta: inWave("password", "1")},
	}
}

// applyOne stands for the apply that a controller has already. It leaves the server's reply in obj.
func applyOne(_ context.Context, obj client.Object) (controllerutil.OperationResult, error) {
	obj.SetResourceVersion("1")
	return controllerutil.OperationResultCreated, nil
}

func rollOut(ctx context.Context, c client.Client, desired []client.Object) (reconcile.Result, error) {
	plan, err := waves.Sort(c.Scheme(), desired, waves.Options{})
	if err != nil {
		return reconcile.Result{}, err
	}
	entries, err := plan.Apply(ctx, waves.Checks{}.WithStorageClasses(c), applyOne)
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: entries.Status().RetryAfter}, nil
}

// A controller keeps its own way to apply, and gains order and readiness.
func Example() {
	var c client.Client // the manager's
	fmt.Println(rollOut(context.Background(), c, shop()))
}

func ExamplePlan_Apply() {
	plan, err := waves.Sort(nil, shop(), waves.Options{})
	if err != nil {
		log.Fatal(err)
	}
	entries, err := plan.Apply(context.Background(), nil, applyOne)
	for _, entry := range entries {
		fmt.Println(entry)
	}
	fmt.Println(entries.Done(), err)
	// Output:
	// created Secret password
	// created Job.batch migrate: the Job has not completed
	// held Deployment.apps web: waits for wave 1
	// false <nil>
}

func ExampleSort() {
	plan, err := waves.Sort(nil, shop(), waves.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, step := range plan.Steps() {
		fmt.Println(step.Wave, step.Objects[0].GetName())
	}
	// Output:
	// wave 1 password
	// wave 1 migrate
	// wave 2 web
}

func ExampleBackward() {
	left := shop() // stands for the cluster
	list := func(context.Context) ([]client.Object, error) { return left, nil }
	remove := func(_ context.Context, objs []client.Object) (report.Entries, error) {
		left = slices.DeleteFunc(left, func(obj client.Object) bool { return slices.Contains(objs, obj) })
		return slices.Repeat(report.Entries{{Action: report.Deleted}}, len(objs)), nil
	}

	entries, err := waves.Backward(context.Background(), nil, list, remove, waves.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, entry := range entries {
		fmt.Println(entry)
	}
	// Output:
	// deleted Deployment.apps web
	// deleted Job.batch migrate
	// deleted Secret password
}
