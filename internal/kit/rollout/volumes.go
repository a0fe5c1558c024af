package rollout

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/internal/consent"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/progress"
	"github.com/reconcilekit/reconcilekit/internal/volumes"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/workloads"
)

// Volumes is the Kit's option GrowVolumes during one pass. The caller finishes a resize that has begun, with the same Grower.
type Volumes struct {
	Members
	Grower *workloads.Grower
	Parent client.Object
	// Parents is the client for the parent, and Finalizer the name that holds it.
	Parents      client.Client
	Finalizer    string
	Keep         prune.KeepPolicy
	BeforeChange consent.Func

	progress *progress.Progress
	// unread has the StatefulSets that Open has failed to read.
	unread []report.Ref
	// putOff has, for each StatefulSet that is applied with its live sizes, what became of its claims.
	putOff map[report.Ref]report.Entry
}

// Grow comes before a StatefulSet's apply. It answers unless the sizes are the same or the replacement is put off.
func (v *Volumes) Grow(ctx context.Context, obj client.Object) (report.Entry, bool) {
	set, err := v.statefulSet(ctx, obj)
	switch {
	case err != nil:
		return fail.Entry(set.ref, err), true
	case v.missedByOpen(ctx, set.ref):
		return object.Pending(set.ref, "it could not be read at first, and is created next", 250*time.Millisecond), true
	case !set.resizes():
		return report.Entry{}, false
	}
	claims := v.growClaims(ctx, set)
	entry := claims
	if claims.Err == nil && !claims.Waiting {
		entry, _ = v.Grower.Replace(ctx, v.Parent, set.live, set.body, v.options(v.consent))
	}
	if entry.PutOff == "" {
		return entry, true
	}
	claims.PutOff = entry.PutOff
	if v.putOff == nil {
		v.putOff = map[report.Ref]report.Entry{}
	}
	v.putOff[set.ref] = claims
	return report.Entry{}, false
}

// Preview lets the Grower go as far as its dry runs.
func (v *Volumes) Preview(ctx context.Context, obj client.Object) (report.Entry, bool) {
	set, err := v.statefulSet(ctx, obj)
	if err != nil {
		return fail.Entry(set.ref, err), true
	} else if !set.resizes() {
		return v.previewClaims(ctx, obj)
	}
	resize := v.rehearse(ctx, set)
	if resize.PutOff == "" || resize.Waiting {
		return resize, true
	}
	planned, err := v.Set.Preview(ctx, []client.Object{obj})
	if planned == nil {
		return fail.Entry(set.ref, err), true
	}
	rest := planned[0]
	rest.PutOff = resize.PutOff
	if resize.Diff != nil && object.Written(rest.Action) {
		rest.Action, rest.Message, rest.Diff = report.Configured, resize.Message, append(resize.Diff, rest.Diff...)
	}
	return rest, true
}

// InsteadOfReplace answers for a StatefulSet whose sizes differ, so that no recreate deletes it. A member's replacement is
// left to Grow. One that is being adopted has to join the set first, since its successor is a copy and would not be known by its UID.
func (v *Volumes) InsteadOfReplace(ctx context.Context, desired, live client.Object, dryRun bool) (report.Entry, bool) {
	u, ok := v.updatable(desired)
	content, whole := live.(*unstructured.Unstructured)
	if !ok || !whole || object.GroupKind(u.ref) != object.StatefulSet {
		return report.Entry{}, false
	}
	set, err := v.compare(u, content)
	switch {
	case err != nil:
		return fail.Entry(u.ref, err), true
	case !set.resizes():
		return report.Entry{}, false
	case keys.SetOf(u.ref, live) == v.ID:
		return report.Entry{Ref: u.ref, Action: report.Pending, PutOff: cmp.Or(v.putOff[u.ref].PutOff, "its turn has not come")}, true
	}
	entry := v.rehearse(ctx, set)
	entry.PutOff = ""
	if entry.Action == report.Recreated && !dryRun {
		return object.Pending(u.ref, "it has joined the set, and is changed next", 2*time.Second), true
	}
	return entry, true
}

// statefulSet is a member, with what its apply would send.
type statefulSet struct {
	ref        report.Ref
	live, body *unstructured.Unstructured
	volumes.Resize
}

func (s statefulSet) resizes() bool { return len(s.To) > 0 }

// statefulSet returns no live object unless obj is a StatefulSet and a member.
func (v *Volumes) statefulSet(ctx context.Context, obj client.Object) (statefulSet, error) {
	u, ok := v.updatable(obj)
	if !ok || object.GroupKind(u.ref) != object.StatefulSet {
		return statefulSet{}, nil
	}
	live, err := v.live(ctx, u, false)
	if live == nil {
		return statefulSet{ref: u.ref}, err
	}
	return v.compare(u, live)
}

func (v *Volumes) compare(u updatable, live *unstructured.Unstructured) (set statefulSet, err error) {
	set = statefulSet{ref: u.ref, live: live}
	if set.body, err = v.Set.Body(u.desired, live); err != nil {
		return statefulSet{ref: u.ref}, nil // its apply reports that
	}
	if set.Resize, err = volumes.Compare(live, set.body); err != nil {
		return set, fail.Permanent(u.ref, "%w", err)
	}
	return set, nil
}

// rehearse takes each step up to the question that comes before its writes. The entry has a diff if one would be taken.
func (v *Volumes) rehearse(ctx context.Context, set statefulSet) report.Entry {
	var diff []string
	opts := v.onlyAsking(&diff)
	entry, _ := v.Grower.GrowClaims(ctx, v.Parent, set.live, set.body, opts)
	if entry.Err != nil || entry.Waiting && diff == nil {
		return entry
	}
	entry, _ = v.Grower.Replace(ctx, v.Parent, set.live, set.body, opts)
	if entry.Err != nil || entry.PutOff == "" && diff == nil {
		return entry
	}
	planned := report.Entry{Ref: set.ref, Action: report.Recreated, Diff: diff, PutOff: entry.PutOff}
	planned.Message = "its volumes grow with its Pods left running; any other change follows"
	if entry.PutOff != "" {
		planned.Message = "its volumes grow, and " + entry.Message
	}
	return planned
}

// onlyAsking returns options under which the Grower writes nothing, and leaves in diff what it would change.
func (v *Volumes) onlyAsking(diff *[]string) workloads.GrowOptions {
	return v.options(func(_ context.Context, change report.Change) (report.Status, error) {
		*diff = change.Diff
		return report.Status{}, nil
	})
}

func (v *Volumes) options(before consent.Func) workloads.GrowOptions {
	return workloads.GrowOptions{Keep: v.Keep, BeforeChange: before}
}

// consent asks the caller, and then holds the parent: without the finalizer, its
// deletion while the StatefulSet is away would leave the Pods behind.
func (v *Volumes) consent(ctx context.Context, change report.Change) (report.Status, error) {
	if v.BeforeChange != nil {
		if status, err := v.BeforeChange(ctx, change); err != nil || !status.Done {
			return status, err
		}
	}
	return report.Status{Done: true}, finalizer.Add(ctx, v.Parents, v.Parent, v.Finalizer)
}
