// Package prune deletes the children that are no longer wanted, and nothing else.
//
// Prefer [Owned], for children that have a controller reference to the parent. If they
// have none, list them in any other way (by label or index) and call [Run]. Every
// delete passes one [Gate], which sends the UID and resourceVersion that it
// judged as preconditions, so a stale list cannot delete the wrong object. An
// object with a keep marker (ours, Helm's, Argo CD's, Flux's, kapp's or cli-utils') is
// released from the parent instead, as are Namespaces, CRDs and
// PersistentVolumeClaims unless [Options] says otherwise. So is one that
// another owner controls, and a PersistentVolume whose claim stays. One with the annotation
// reconcilekit.io/paused set to "true" is waited for. ConfigMaps, Secrets, ServiceAccounts and
// claims stay while a desired workload with a partition or OnDelete has Pods of an earlier template.
//
// The usual mistake is to carry on with a short desired list after part of the
// rendering failed. What is missing from it is deleted: return the error first.
package prune

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/report"
)

// Annotations that the gate reads from the live object.
const (
	// KeepAnnotation holds a [KeepPolicy] for one object, and overrides Options.Keep.
	// Any other value keeps the object.
	KeepAnnotation = "reconcilekit.io/keep"
	// SkipFinalizersAnnotation, "true" or "false", overrides Options.SkipFinalizers.
	SkipFinalizersAnnotation = "reconcilekit.io/skip-finalizers"
)

// ErrEmpty is the refusal of an empty desired list, which is more often a bug than intended.
var ErrEmpty = errors.New("the desired list is empty, which would delete every child; set AllowEmpty if that is meant")

// KeepPolicy says when an object is released instead of deleted.
type KeepPolicy string

// The keep policies. An object is never recreated if it is kept on prune, or
// has any policy of its own other than KeepNever.
const (
	KeepNever      KeepPolicy = "never"
	KeepOnPrune    KeepPolicy = "prune"
	KeepOnTeardown KeepPolicy = "teardown"
	KeepAlways     KeepPolicy = "always"
)

// Verdict is the answer of Options.BeforeDelete.
type Verdict int

// The verdicts.
const (
	VerdictWait   Verdict = iota // ask again in a few seconds
	VerdictDelete                // go on
	VerdictKeep                  // release it
)

// Options tune the gate. The zero value is the careful one.
type Options struct {
	// AllowEmpty accepts an empty desired list.
	AllowEmpty bool
	// MaxDeletes refuses, as a whole, a prune of more objects than this. 0 is
	// no cap. A teardown is not capped.
	MaxDeletes int
	// DeleteNamespaces, DeleteCRDs and DeletePVCs opt in to deleting those kinds.
	// Even then a CRD with instances stays, and so does a Namespace that holds the
	// parent or another child, or that an ApplySet joined rather than created.
	DeleteNamespaces, DeleteCRDs, DeletePVCs bool
	// Keep is the policy for objects that have none of their own. "" is KeepNever.
	Keep KeepPolicy
	// IgnoreKeepMarkers has the keys of other tools' keep markers that do not count, such as
	// helm.sh/resource-policy. It is for an operator that copies its parent's annotations to
	// its children, and cannot stop without a restart. Otherwise prefer reconcilekit.CopyableMetadata.
	IgnoreKeepMarkers []string
	// Orphan makes a teardown release every child, whatever else is set. It is implied
	// while the parent has the finalizer of --cascade=orphan, which is gone within moments.
	// The members of a set from package applyset are released also after that.
	Orphan bool
	// Propagation overrides the default: foreground for built-in workloads, else
	// background. Set background under plain envtest, which has no garbage collector.
	Propagation metav1.DeletionPropagation
	// BeforeDelete sees each object, whole, that is about to be deleted. It is
	// called for one object at a time, perhaps more than once, and not in a preview.
	BeforeDelete func(ctx context.Context, live client.Object) (Verdict, error)
	// OwnFinalizers are the finalizers that the caller put on its children. With
	// SkipFinalizers they are removed before the delete, so that they do not
	// run. No other finalizer is ever removed.
	OwnFinalizers  []string
	SkipFinalizers bool
}

// Diff returns the objects in live that are not in desired, sorted. It sends no
// request. Versions play no part, and a desired object without a namespace
// matches its name in every namespace. A nil scheme means client-go's.
func Diff(scheme *runtime.Scheme, desired, live []client.Object) ([]client.Object, error) {
	wanted, err := index(scheme, desired)
	if err != nil {
		return nil, err
	}
	found, err := identify(scheme, live)
	if err != nil {
		return nil, err
	}
	found = wanted.unwanted(found)
	slices.SortFunc(found, func(a, b child) int { return a.ref.Compare(b.ref) })
	extra := make([]client.Object, len(found))
	for i, c := range found {
		extra[i] = c.obj
	}
	return extra, nil
}

// Run deletes the objects in live that are not in desired, all at once. If the
// parent is being deleted, it is a teardown, and desired may be nil. A child is
// only known to be gone when a later list no longer has it, so a teardown is over
// when the entries are done and none says Deleted. A release removes ownership
// and set membership, but no label of the caller's: a kept child that is listed
// by such a label is reported again each time.
//
// Prefer [Owned] if the children have a controller reference, as that also checks that the parent is current.
func Run(ctx context.Context, c client.Client, parent client.Object, desired, live []client.Object, opts Options) (report.Entries, error) {
	extra, err := Diff(c.Scheme(), desired, live)
	if err != nil {
		return nil, err
	}
	gate := Gate{Client: c, Parent: parent, Desired: desired, Live: live, Options: opts}
	return gate.Delete(ctx, extra)
}
