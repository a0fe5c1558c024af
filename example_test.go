package reconcilekit_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// Shop stands for your API type.
type Shop struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Status            struct {
		ObservedGeneration int64              `json:"observedGeneration,omitempty"`
		Conditions         []metav1.Condition `json:"conditions,omitempty"`
		Address            string             `json:"address,omitempty"`
	} `json:"status,omitzero"`
}

func (s *Shop) DeepCopyObject() runtime.Object { return s.DeepCopy() }

func (s *Shop) DeepCopy() *Shop {
	c := *s
	s.DeepCopyInto(&c.ObjectMeta)
	c.Status.Conditions = slices.Clone(s.Status.Conditions)
	return &c
}

func render(shop *Shop) []client.Object {
	return []client.Object{&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: shop.Name}}}
}

type Reconciler struct {
	client.Client
	kit  *reconcilekit.Kit
	opts reconcilekit.Options
}

func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) (err error) {
	if r.kit, err = reconcilekit.New(mgr, "shop-operator", reconcilekit.Config{}); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&Shop{}).WatchesRawSource(r.kit.Source(&Shop{})).Complete(r)
}

func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	shop := &Shop{}
	if err := r.Get(ctx, req.NamespacedName, shop); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	read := shop.DeepCopy()
	if !shop.DeletionTimestamp.IsZero() {
		res, err := r.kit.Teardown(ctx, shop, r.opts) // needs no desired state
		return r.kit.Finish(ctx, read, shop, res, err)
	}
	res, err := r.kit.Sync(ctx, shop, render(shop), r.opts) // apply by wave, prune in reverse
	return r.kit.Finish(ctx, read, shop, res, err)          // write the status, and say when to look again
}

// The examples below use these, as your program would have them.
var (
	mgr, edge ctrl.Manager
	kit       *reconcilekit.Kit
	shop      *Shop
	opts      reconcilekit.Options
	ctx       = context.Background()
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A whole controller is the Reconciler above.
func Example() {
	r := &Reconciler{Client: mgr.GetClient()}
	check(r.SetupWithManager(mgr))
	check(mgr.Start(ctrl.SetupSignalHandler()))
}

// Without a manager, each pass works from live reads.
func ExampleNew_withoutManager() {
	c, err := cluster.New(ctrl.GetConfigOrDie())
	check(err)
	kit, err = reconcilekit.New(c, "installer", reconcilekit.Config{})
	check(err)
}

func ExampleConfig() {
	config := reconcilekit.Config{
		Events:  true,
		Metrics: metrics.Registry,
	}
	config.Checks = waves.Checks{
		{Group: "example.com", Kind: "Database"}: func(ctx context.Context, db *unstructured.Unstructured) (report.Status, error) {
			phase, _, err := unstructured.NestedString(db.Object, "status", "phase")
			return report.Status{Done: phase == "Online", Message: "it is not online"}, err
		},
	}
	config.Remote = &applyset.Remote{Cluster: edge, Origin: "hub", Target: "edge-1"}
	_, err := reconcilekit.New(mgr, "shop-operator", config)
	check(err)
}

func ExampleOptions() {
	opts = reconcilekit.Options{
		Order: waves.Options{Stages: []string{"storage", "app"}, StuckTimeout: 10 * time.Minute},
		Prune: prune.Options{DeletePVCs: true, MaxDeletes: 20},
	}
	opts.Apply.IgnoreFields = map[schema.GroupKind][]string{
		{Group: "apps", Kind: "Deployment"}: {"spec.replicas"},
	}
	opts.Generate = func(ctx context.Context, secret client.Object) (map[string][]byte, error) {
		return map[string][]byte{"password": []byte(rand.Text())}, nil
	}
}

// The second half of the desired state needs an address that the server picks.
func ExampleResult_Get() {
	db := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 5432}}}}

	first := opts
	first.Incomplete = true
	res, err := kit.Sync(ctx, shop, []client.Object{db}, first)
	if live := db.DeepCopy(); err == nil && res.Entries.Done() {
		if err = res.Get(ctx, live); err == nil {
			config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "app"}, Data: map[string]string{"db": live.Spec.ClusterIP}}
			res, err = kit.Sync(ctx, shop, []client.Object{db, config}, opts)
		}
	}
	fmt.Println(res.Condition().Message, err)
}

func ExampleKit_Preview() {
	res, err := kit.Preview(ctx, shop, render(shop), opts)
	for _, entry := range res.Entries {
		fmt.Println(entry.Wave, entry, entry.Diff)
	}
	check(err)
}

// The status has a field of the operator's own, and a bad spec shows in the condition.
func ExampleKit_Finish() {
	finish := func() (ctrl.Result, error) {
		read := shop.DeepCopy()
		if len(shop.Name) > 40 {
			return kit.Finish(ctx, read, shop, reconcilekit.Result{}, reconcile.TerminalError(errors.New("the name is too long")))
		}
		res, err := kit.Sync(ctx, shop, render(shop), opts)
		shop.Status.Address = shop.Name + "." + shop.Namespace + ".svc"
		return kit.Finish(ctx, read, shop, res, err)
	}
	fmt.Println(finish())
}

func ExampleCopyableMetadata() {
	shop := &Shop{ObjectMeta: metav1.ObjectMeta{
		Labels:      map[string]string{"team": "sales", "app.kubernetes.io/managed-by": "Helm"},
		Annotations: map[string]string{"helm.sh/resource-policy": "keep"},
	}}
	labels, annotations := reconcilekit.CopyableMetadata(shop)
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "app", Labels: labels, Annotations: annotations}}
	fmt.Println(config.Labels, config.Annotations)
	// Output: map[team:sales] map[]
}
