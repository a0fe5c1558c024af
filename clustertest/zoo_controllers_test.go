package clustertest_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Pen is the parent of the zoo's controllers, which keep a ConfigMap for each animal.
type Pen struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   PenSpec   `json:"spec"`
	Status PenStatus `json:"status,omitzero"`
}

type PenSpec struct {
	Animals []string `json:"animals"`
	Food    string   `json:"food"`
}

type PenStatus struct {
	ObservedGeneration int64  `json:"observedGeneration,omitempty"`
	Note               string `json:"note,omitempty"`
}

type PenList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Pen `json:"items"`
}

func (p *Pen) DeepCopyObject() runtime.Object {
	out := *p
	p.DeepCopyInto(&out.ObjectMeta)
	out.Spec.Animals = slices.Clone(p.Spec.Animals)
	return &out
}

func (l *PenList) DeepCopyObject() runtime.Object {
	out := *l
	out.Items = nil
	for i := range l.Items {
		out.Items = append(out.Items, *l.Items[i].DeepCopyObject().(*Pen))
	}
	return &out
}

func addPens(scheme *runtime.Scheme) {
	version := schema.GroupVersion{Group: "zoo.reconcilekit.io", Version: "v1"}
	scheme.AddKnownTypes(version, &Pen{}, &PenList{}, &Barn{}, &BarnList{})
	metav1.AddToGroupVersion(scheme, version)
}

// bug is the one thing that a controller gets wrong. With none, it is the correct twin.
type bug string

const (
	none bug = ""

	alwaysWritesStatus   bug = "always writes its status"
	stampsTheSecond      bug = "stamps the time of each pass"
	rewritesAfterRestart bug = "rewrites its children after a restart"
	countsPasses         bug = "counts its passes in the status"

	noWatch      bug = "does not watch its children"
	noRequeue    bug = "forgets to poll"
	trustsDigest bug = "compares an annotation and not the data"

	swallowsErrors       bug = "swallows an error"
	finalizerComesLast   bug = "adds its finalizer after the children"
	finalizerGoesFirst   bug = "removes its finalizer before the children"
	labelsInASecondWrite bug = "labels a child in a second write"

	createsFromCache  bug = "creates what the cache lacks"
	cleansUpFromCache bug = "cleans up what the cache shows"
	trustsOldParent   bug = "prunes for a parent that was replaced"
	cleansUpByName    bug = "cleans up for a parent that was replaced"

	prunesFromMemory      bug = "prunes what it remembers"
	remembersByName       bug = "remembers a generation by name"
	needsEveryGeneration  bug = "prunes only the generation before"
	noOwner               bug = "sets no owner"
	keepsFinalizer        bug = "removes the wrong finalizer"
	prunesStrangers       bug = "prunes what has no owner"
	prunesSiblings        bug = "prunes another parent's children"
	cleansUpAllNamespaces bug = "cleans up in every namespace"
)

const (
	penLabel, animalLabel = "zoo.reconcilekit.io/pen", "zoo.reconcilekit.io/animal"
	penFinalizer          = "zoo.reconcilekit.io/animals"
)

// keeper gives its children fixed names and owner references, and reads them from the cache.
type keeper struct {
	client.Client
	live  client.Reader
	bug   bug
	polls bool

	// What the bugs remember, by the parent's name.
	seen map[types.NamespacedName]*Pen
}

func (b bug) keeper(mgr manager.Manager) error {
	controller := builder.ControllerManagedBy(mgr).For(&Pen{})
	if b != noWatch && b != remembersByName {
		controller.Owns(&corev1.ConfigMap{})
	}
	return controller.Complete(&keeper{Client: mgr.GetClient(), live: mgr.GetAPIReader(), bug: b, seen: map[types.NamespacedName]*Pen{}})
}

// poller is a keeper that has no watch on its children, and looks every hour.
func (b bug) poller(mgr manager.Manager) error {
	c, err := client.New(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).For(&Pen{}).
		Complete(&keeper{Client: c, live: c, bug: b, polls: b != noRequeue, seen: map[types.NamespacedName]*Pen{}})
}

func (k *keeper) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	pen, pens := &Pen{}, k.live
	if k.bug == trustsOldParent {
		pens = k
	}
	if err := pens.Get(ctx, req.NamespacedName, pen); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	last := k.seen[req.NamespacedName]
	if k.bug == remembersByName && last != nil && last.Generation == pen.Generation {
		return reconcile.Result{}, nil
	}
	for _, animal := range pen.Spec.Animals {
		if err := k.feed(ctx, pen, animal, last == nil); err != nil {
			if k.bug == swallowsErrors {
				err = nil
			}
			return reconcile.Result{}, err
		}
	}
	if err := errors.Join(k.prune(ctx, pen, last), k.writeStatus(ctx, pen)); err != nil {
		return reconcile.Result{}, err
	}
	k.seen[req.NamespacedName] = pen
	if k.polls {
		return reconcile.Result{RequeueAfter: time.Hour}, nil
	}
	return reconcile.Result{}, nil
}

func (k *keeper) feed(ctx context.Context, pen *Pen, animal string, firstPass bool) error {
	child := configMap(pen.Namespace, pen.Name+"-"+animal)
	done, err := controllerutil.CreateOrUpdate(ctx, k, child, func() error {
		if k.bug != trustsDigest || child.Annotations["food"] != pen.Spec.Food {
			child.Data = map[string]string{"food": pen.Spec.Food}
		}
		child.Labels, child.Annotations = map[string]string{penLabel: pen.Name}, map[string]string{"food": pen.Spec.Food}
		if k.bug == needsEveryGeneration {
			child.Annotations["generation"] = strconv.FormatInt(pen.Generation, 10)
		}
		if k.bug == noOwner || k.bug == trustsOldParent && child.UID != "" {
			return nil
		}
		return controllerutil.SetControllerReference(pen, child, k.Scheme())
	})
	if k.bug == rewritesAfterRestart && firstPass && done == controllerutil.OperationResultNone && err == nil {
		return k.Update(ctx, child)
	}
	return err
}

func (k *keeper) prune(ctx context.Context, pen, last *Pen) error {
	var children corev1.ConfigMapList
	if err := k.List(ctx, &children, client.InNamespace(pen.Namespace)); err != nil {
		return err
	}
	for _, child := range children.Items {
		animal := child.Name[strings.LastIndex(child.Name, "-")+1:]
		unwanted, ours := !slices.Contains(pen.Spec.Animals, animal), child.Labels[penLabel] == pen.Name
		switch k.bug {
		case prunesStrangers:
			ours = ours || len(child.OwnerReferences) == 0
		case prunesSiblings:
			ours = child.Labels[penLabel] != ""
		case prunesFromMemory:
			unwanted = unwanted && last != nil && slices.Contains(last.Spec.Animals, animal)
		case needsEveryGeneration:
			unwanted = unwanted && child.Annotations["generation"] == strconv.FormatInt(pen.Generation-1, 10)
		}
		if ours && unwanted {
			if err := k.Delete(ctx, &child, client.Preconditions{UID: &child.UID}); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}

func (k *keeper) writeStatus(ctx context.Context, pen *Pen) error {
	status := PenStatus{ObservedGeneration: pen.Generation}
	switch k.bug {
	case stampsTheSecond:
		status.Note = time.Now().Format(time.RFC3339)
	case countsPasses:
		status.Note = pen.Status.Note + "I"
	}
	if status == pen.Status && k.bug != alwaysWritesStatus {
		return nil
	}
	pen.Status = status
	return k.Status().Update(ctx, pen)
}

// breeder gives its children generated names and labels, and deletes them in a finalizer.
type breeder struct {
	client.Client
	live client.Reader
	bug  bug
}

func (b bug) breeder(mgr manager.Manager) error {
	toPen := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, child client.Object) []reconcile.Request {
		if name := child.GetLabels()[penLabel]; name != "" {
			return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: child.GetNamespace(), Name: name}}}
		}
		return nil
	})
	return builder.ControllerManagedBy(mgr).For(&Pen{}).Watches(&corev1.ConfigMap{}, toPen).
		Complete(&breeder{mgr.GetClient(), mgr.GetAPIReader(), b})
}

// from returns the server, or the cache if that is the bug.
func (b *breeder) from(cached bug) client.Reader {
	if b.bug == cached {
		return b
	}
	return b.live
}

func (b *breeder) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	pen := &Pen{}
	if err := b.from(cleansUpByName).Get(ctx, req.NamespacedName, pen); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	steps := []func(context.Context, *Pen) error{b.addFinalizer, b.breed}
	if pen.DeletionTimestamp != nil {
		steps = []func(context.Context, *Pen) error{b.cleanUp, b.removeFinalizer}
	}
	if pen.DeletionTimestamp == nil && b.bug == finalizerComesLast || pen.DeletionTimestamp != nil && b.bug == finalizerGoesFirst {
		slices.Reverse(steps)
	}
	for _, step := range steps {
		if err := step(ctx, pen); err != nil {
			return reconcile.Result{}, err
		}
	}
	return reconcile.Result{}, nil
}

func (b *breeder) addFinalizer(ctx context.Context, pen *Pen) error {
	if !controllerutil.AddFinalizer(pen, penFinalizer) {
		return nil
	}
	return b.Update(ctx, pen)
}

func (b *breeder) removeFinalizer(ctx context.Context, pen *Pen) error {
	name := penFinalizer
	if b.bug == keepsFinalizer {
		name += "s"
	}
	if !controllerutil.RemoveFinalizer(pen, name) {
		return nil
	}
	return client.IgnoreNotFound(b.Update(ctx, pen))
}

func (b *breeder) breed(ctx context.Context, pen *Pen) error {
	var children corev1.ConfigMapList
	if err := b.from(createsFromCache).List(ctx, &children, client.InNamespace(pen.Namespace), client.MatchingLabels{penLabel: pen.Name}); err != nil {
		return err
	}
	data, missing := map[string]string{"food": pen.Spec.Food}, slices.Clone(pen.Spec.Animals)
	for _, child := range children.Items {
		var err error
		if i := slices.Index(missing, child.Labels[animalLabel]); i < 0 {
			err = b.Delete(ctx, &child)
		} else if missing = slices.Delete(missing, i, i+1); !maps.Equal(child.Data, data) {
			child.Data = data
			err = b.Update(ctx, &child)
		}
		if err != nil {
			return err
		}
	}
	for _, animal := range missing {
		labels := map[string]string{penLabel: pen.Name, animalLabel: animal}
		child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: pen.Namespace, GenerateName: animal + "-"}, Data: data}
		if b.bug != labelsInASecondWrite {
			child.Labels = labels
		}
		err := b.Create(ctx, child)
		if err == nil && child.Labels == nil {
			child.Labels = labels
			err = b.Update(ctx, child)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *breeder) cleanUp(ctx context.Context, pen *Pen) error {
	namespace := pen.Namespace
	if b.bug == cleansUpAllNamespaces {
		namespace = ""
	}
	var children corev1.ConfigMapList
	if err := b.from(cleansUpFromCache).List(ctx, &children, client.InNamespace(namespace), client.MatchingLabels{penLabel: pen.Name}); err != nil {
		return err
	}
	for _, child := range children.Items {
		if err := b.Delete(ctx, &child); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}
