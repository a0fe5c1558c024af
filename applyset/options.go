package applyset

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/reconcilekit/reconcilekit/applyset/internal/parent"
	"github.com/reconcilekit/reconcilekit/applyset/internal/takeover"
	"github.com/reconcilekit/reconcilekit/report"
)

// Annotations that a desired object may carry.
const (
	// UpdateAnnotation, "true" or "false", overrides Options.NoUpdate.
	UpdateAnnotation = "reconcilekit.io/update"
	// IgnoreFieldsAnnotation adds to Options.IgnoreFields, as paths with commas between.
	IgnoreFieldsAnnotation = "reconcilekit.io/ignore-fields"
	// OwnershipAnnotation is "shared" for an object that is created if it is
	// missing, or "external" for one that is only waited for. Neither becomes a member.
	OwnershipAnnotation = "reconcilekit.io/ownership"
	// RevisionAnnotation is any text. When it changes, the member cannot be
	// updated and goes to Set.Replace, as after a change to an immutable field.
	RevisionAnnotation = "reconcilekit.io/revision"
	// PausedAnnotation set to "true" stops the applies to one member. It works on
	// the live object too, where it also stops package prune.
	PausedAnnotation = "reconcilekit.io/paused"
)

var (
	// ErrNotMember is the refusal of an object that exists, but outside the set.
	ErrNotMember = takeover.ErrNotMember
	// ErrOtherTool is the refusal of a parent whose set another tool manages.
	ErrOtherTool = parent.ErrOtherTool
)

// Config is what stays the same for all parents of a [Tracker].
type Config struct {
	// Set names the set, so that several can share a parent. It is a DNS label.
	// "" is the default set, the one that kubectl knows.
	Set string
	// Remote puts the members in another cluster than the parent.
	Remote *Remote
	// Namespaces, if any, are the only ones in which members are read, written and
	// watched. A member in another is refused. Cluster-scoped kinds are not affected.
	Namespaces []string
	// Concurrency bounds the applies and lists in flight in one call. 0 means 16.
	Concurrency int
	// Ready judges each applied object; nil finds all ready. It is called
	// concurrently. Its answer is remembered until the object changes or its
	// RetryAfter has passed.
	Ready func(ctx context.Context, live *unstructured.Unstructured) (report.Status, error)
}

// Remote is the members' cluster. Both names are stored, so they must never change.
type Remote struct {
	Cluster cluster.Cluster
	// Origin names the parent's cluster, and Target the members'.
	Origin, Target string
}

// Options tune one pass. The zero value takes nothing that is not in the set already.
type Options struct {
	// Adopt takes in a desired object that exists, unless it has another
	// controller, or was applied for another parent that still exists. For children
	// that have a controller reference to the parent, prefer Takeover.Kinds.
	Adopt bool
	// Takeover names what managed the objects before.
	Takeover Takeover
	// NoUpdate creates missing members, and leaves the content of existing ones alone.
	NoUpdate bool
	// NoForce makes a conflict with another field manager an error.
	NoForce bool
	// IgnoreFields are set on creation and then left to others. A path reads like
	// spec.replicas, webhooks[*].clientConfig.caBundle,
	// spec.containers[name=app].image or metadata.annotations["a.b/c"].
	IgnoreFields map[schema.GroupKind][]string
	// ExactPodTemplates removes what other field managers have added to the Pod template of a built-in
	// workload, such as a command for debugging. That restarts its Pods. Ignored fields stay, and so
	// do the annotation of kubectl rollout restart and whatever admission would put back.
	ExactPodTemplates bool
	// OptionalKinds may be missing from the cluster. While the server has no version
	// of one, its objects are reported as skipped, and hold nothing back. They are
	// applied once it arrives: at once if CRDs may be watched, else within 20 seconds.
	OptionalKinds []schema.GroupKind
	// OwnerRefs gives members a native reference to the parent, where that is
	// legal and they have no keep marker. A foreground deletion of the parent
	// then deletes those members at once, in no order. With a Kit, prefer its option Collect.
	OwnerRefs bool
	// OwnerRefIf takes the place of OwnerRefs, for a set that the garbage collector
	// tears down. It is asked about the desired and the live object, concurrently. A
	// member has a reference to the parent if both say true and that is legal, and
	// otherwise loses it, whoever wrote it and even if its turn has not come.
	// A Kit refuses it: use its option Collect.
	OwnerRefIf func(obj client.Object) bool
	// IgnoreKeepMarkers is as in prune.Options, and says which markers do not withhold
	// the reference under OwnerRefs. A Kit refuses it: use its Prune.IgnoreKeepMarkers.
	IgnoreKeepMarkers []string
	// SendIDLabel sends the parent's ID label where a render has copied it into a template or
	// selector. By default it is left out there, unless a member has it already.
	SendIDLabel bool
	// Incomplete says that more objects are desired than those given to Open, as when
	// rendering in stages. Nothing is forgotten about the others, and Dropped is refused.
	Incomplete bool
	// InputVersions, if set, returns the resourceVersion of each object that the desired ones were made
	// from, other than the parent. A change that comes with one of theirs is never throttled.
	InputVersions func() map[report.Ref]string
	// SameRevisions has, for some desired objects, a second value of RevisionAnnotation that
	// stands for the desired one. A member that has it is updated, and not replaced.
	SameRevisions map[report.Ref]string
	// ReplacePolicy is any text that stands for the options by which Set.Replace answers.
	// When it changes, a replacement that was put off is asked about again.
	ReplacePolicy string
	// Verify has functions for some of the desired objects. One sees its live object, concurrently, whenever that or the
	// desired one has changed, and before Config.Ready does. Its error is that member's, and it must not modify live.
	Verify map[report.Ref]func(live *unstructured.Unstructured) error
	// BeforeChange is asked before an existing member is updated, repaired or
	// recreated, and can put that off: any status but Done is a wait. It is called for
	// one object at a time, once in a pass for each change, and not in a preview.
	BeforeChange func(context.Context, report.Change) (report.Status, error)
}

// Takeover says what to take from earlier managers. It may stay set once done.
type Takeover struct {
	// Managers are field managers whose fields become ours, so that those that
	// are not desired go. List none that is still at work.
	Managers []string
	// Tool is the tool, such as "kubectl", whose ApplySet on this parent becomes
	// ours with all its members. Its usual field managers are implied.
	Tool string
	// Kinds are searched once, when the set is first recorded, for children that
	// the parent controls by ownerRef. They become members, desired or not. If Managers
	// is set, one that is not desired must have got its ownerRef from one of those.
	Kinds []schema.GroupKind
	// AllChildren declares that the set owns every such child, also one that is made
	// later, as after a rollback. It needs Kinds, and lists each once in each process.
	AllChildren bool
	// Only, if set, limits the children of Kinds that may be taken, as when code that is not
	// yet ported still makes some. It must not modify child, and may be called concurrently.
	Only func(child client.Object) bool
	// KeepPodTemplates leaves what the earlier managers wrote in the Pod template of a
	// Deployment, StatefulSet or DaemonSet until the template has to change anyway.
	KeepPodTemplates bool
	// Sets are the IDs of sets from which a desired object may be moved.
	Sets []string
}

// Past is for a caller that keeps state of its own on the parent, which shares the fate of
// the record. Store what follows from it through Set.Annotations: once the record is written, the signs are gone.
type Past struct {
	// Erased means that the parent was synced before, and has lost its record, as by kubectl replace.
	Erased bool
	// Unsearched names what could not be searched for the members of a lost record.
	Unsearched []string
	// Copied means that the parent has another one's record, as a clone does. It gets a set of its own.
	Copied bool
	// RestoredFrom is that other parent, if its members were restored along with this one.
	RestoredFrom report.Ref
	// SentIDLabel means that a member has the parent's ID label in a template or selector.
	SentIDLabel bool
	// EarlierRelease means that one was the last to write the record, as after an upgrade.
	EarlierRelease bool
}
