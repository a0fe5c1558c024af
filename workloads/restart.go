package workloads

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/internal/baseline"
	"github.com/reconcilekit/reconcilekit/internal/consent"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
	"github.com/reconcilekit/reconcilekit/internal/text"
	"github.com/reconcilekit/reconcilekit/report"
)

// RestartIgnoreAnnotation on a workload lists the data whose change restarts nothing, with
// commas: an input as in "Secret/tls", one of its keys as in "ConfigMap/settings/size", all
// of a kind as in "Secret/*", or "*" for all. A change of the list restarts nothing.
const RestartIgnoreAnnotation = "restart.reconcilekit.io/ignore"

// Restarter rolls a Deployment, StatefulSet or DaemonSet when the data that its
// Pod template takes from a ConfigMap or Secret changes. It leaves other kinds alone.
//
// Digests of that data are kept in an annotation of the workload. The template
// is written only when they differ, so the first call restarts nothing.
// Each method takes the workload as it was read from the cluster.
//
// A Kit stores the digests before it writes any input. Alone, call Sync before you first change
// an input, or that change is missed. Do so too after a key has joined [RestartIgnoreAnnotation]:
// if it changes before that call, it cannot be told from the other keys, and the Pods roll once.
type Restarter struct {
	// Client is required, and must not read from a cache. With Inputs set, a Sync
	// that has nothing to do sends nothing through it.
	Client client.Client
	// Inputs reads the ConfigMaps and Secrets, and may lag. nil means Client.
	Inputs client.Reader
	// Name is the operator's. The field manager is Name + "-restart".
	Name string
	// Ignore adds to the [RestartIgnoreAnnotation] of each workload.
	Ignore string
	// Epoch is any text. Digests that were noted under another one do not count, so
	// a new value does for all workloads what [Restarter.Reset] does for one.
	Epoch string
	// BeforeChange, if set, can put off a restart.
	BeforeChange func(context.Context, report.Change) (report.Status, error)
}

// Sync restarts the workload if that is due. Call it after the workload and its
// inputs have been applied. The entry waits if a restart has begun, or is put off.
func (r Restarter) Sync(ctx context.Context, workload client.Object) (report.Entry, error) {
	ref, seen, err := asUnstructured(workload, r.Client.Scheme())
	if err != nil {
		return outcome(ref, report.Entry{}, err)
	}
	entry, err := r.sync(ctx, ref, seen)
	if errors.Is(err, errOvertaken) {
		return overtaken(ref), nil
	}
	return outcome(ref, entry, err)
}

func (r Restarter) sync(ctx context.Context, ref report.Ref, seen *unstructured.Unstructured) (report.Entry, error) {
	v, err := r.examine(ctx, r.inputs(), ref, seen)
	if err != nil || v.upToDate(seen) {
		return unchanged(ref), err
	}
	// A cache may be stale, so read the workload and its inputs from the server before any write.
	live, err := r.confirm(ctx, seen)
	if err != nil {
		return report.Entry{}, err
	}
	switch v, err = r.examine(ctx, r.Client, ref, live); {
	case err != nil || v.upToDate(live):
		return unchanged(ref), err
	case v.changed == nil:
		return report.Entry{Ref: ref, Action: report.Configured}, r.write(ctx, live, v.newBaseline(), "")
	}
	if wait, err := r.awaitRequired(ctx, ref, v); err != nil || wait.Waiting {
		return wait, err
	}
	return r.restart(ctx, ref, live, v)
}

// awaitRequired delays a restart while data is missing that new Pods need in order to start.
// That includes inputs whose changes restart nothing, which are read only here.
func (r Restarter) awaitRequired(ctx context.Context, ref report.Ref, v verdict) (_ report.Entry, err error) {
	var missing []string
	var retry time.Duration
	found := maps.Clone(v.found)
	for _, u := range v.uses.sorted() {
		if !v.uses[u].required {
			continue
		}
		c, read := found[u.input]
		if !read {
			if c, err = readInput(ctx, r.Client, ref.Namespace, u.input); apierrors.IsForbidden(err) {
				continue // the user may have excluded it because we cannot read it
			} else if err != nil {
				return report.Entry{}, fmt.Errorf("reading its %s: %w", u.input, err)
			}
			found[u.input] = c
		}
		if c.digest(u.key, coverage{textOnly: v.uses[u].asVariable}) == absent && (c != nil || u.key == "") {
			missing = append(missing, u.id())
			if _, tracked := v.found[u.input]; !tracked {
				retry = lookAgain
			}
		}
	}
	if missing == nil {
		return report.Entry{}, nil
	}
	return pending(ref, v.reason()+", but new Pods could not start without "+text.Few(missing, 3, ", "), retry), nil
}

func (r Restarter) restart(ctx context.Context, ref report.Ref, live *unstructured.Unstructured, v verdict) (report.Entry, error) {
	path := []string{"spec", "template", "metadata", "annotations", keys.RestartStamp}
	// Hash the previous stamp too, so that the template changes even when the data returns to an earlier value.
	last, _, _ := unstructured.NestedString(live.Object, path...)
	stamp, stamped := digest(last, v.after), live.DeepCopy()
	if err := unstructured.SetNestedField(stamped.Object, stamp, path...); err != nil {
		return report.Entry{}, err
	}
	change := report.Change{Live: live, Desired: stamped, Diff: diff(live.Object, stamped.Object)}
	if podtemplate.Restarts(object.GroupKind(ref), live.Object, stamped.Object) != "" {
		change.RestartReason = v.reason()
	}
	if wait, err := consent.Ask(ctx, r.BeforeChange, ref, change); err != nil || wait.Waiting {
		return wait, err
	}
	// The stamp and the baseline go in one write, so a crash can neither lose the restart nor repeat it.
	if err := r.write(ctx, live, v.newBaseline(), stamp); err != nil {
		return report.Entry{}, err
	}
	log.FromContext(ctx).Info("Workload restarted", "action", "restarted", "object", ref.String(), "detail", v.reason())
	return report.Entry{
		Ref:           ref,
		Action:        report.Configured,
		Waiting:       true,
		RestartReason: change.RestartReason,
		Message:       "restarting, as " + v.reason(),
	}, nil
}

// Due says why the workload needs a restart, or returns "". It reads only through Inputs.
func (r Restarter) Due(ctx context.Context, workload client.Object) (string, error) {
	ref, seen, err := asUnstructured(workload, r.Client.Scheme())
	if err != nil {
		return "", err
	}
	v, err := r.examine(ctx, r.inputs(), ref, seen)
	return v.reason(), fail.On(ref, err)
}

// Expect lets the next change of the Pod template count as the restart that is
// due. Call it between applying the inputs and applying a new template, or the Pods roll twice.
// Call it even if no restart is due: that cancels an earlier call after which the template did not change.
func (r Restarter) Expect(ctx context.Context, workload client.Object) error {
	ref, seen, err := asUnstructured(workload, r.Client.Scheme())
	if err != nil {
		return err
	}
	live, err := direct.Get(ctx, r.Client, seen.GroupVersionKind(), client.ObjectKeyFromObject(seen))
	if err != nil {
		return fail.On(ref, client.IgnoreNotFound(err))
	}
	v, err := r.examine(ctx, r.Client, ref, live)
	switch {
	case err != nil || v.upToDate(live):
	case v.changed == nil:
		err = r.write(ctx, live, v.newBaseline(), "") // what an earlier call expected may have been reverted
	default:
		err = r.write(ctx, live, baseline.Record{Epoch: v.epoch, Data: v.before, Next: v.after, Template: v.template}.String(), "")
	}
	return fail.On(ref, err)
}

// Reset removes the digests, so that the next Sync takes the data as it then is.
// It restarts nothing. Call it when restarts are turned on again after a pause.
func (r Restarter) Reset(ctx context.Context, workload client.Object) error {
	ref, live, err := asUnstructured(workload, r.Client.Scheme())
	if err != nil {
		return err
	}
	return fail.On(ref, r.write(ctx, live, "", ""))
}

func (r Restarter) inputs() client.Reader { return cmp.Or[client.Reader](r.Inputs, r.Client) }

// errOvertaken is not report.ErrStale, because BeforeChange may return that, and Sync must then pass it on.
var errOvertaken = errors.New("it was changed while its restart was being worked out")

// confirm returns the live workload, if it has the spec that was seen.
func (r Restarter) confirm(ctx context.Context, seen *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	live, err := direct.Reread(ctx, r.Client, seen.GroupVersionKind(), seen)
	if errors.Is(err, report.ErrStale) {
		err = errOvertaken
	}
	return live, err
}

// write stores record as the baseline, or removes the baseline if record is "".
// A stamp other than "" goes on the Pod template, which restarts the Pods.
func (r Restarter) write(ctx context.Context, live *unstructured.Unstructured, record, stamp string) error {
	if record == object.Annotation(live, keys.RestartBaseline) && stamp == "" {
		return nil
	}
	annotations := map[string]any{keys.RestartBaseline: nil}
	if record != "" {
		annotations[keys.RestartBaseline] = record
	}
	// Retry on a conflict, because the status of a workload changes all the time during a rollout.
	for range 5 {
		metadata := map[string]any{"uid": live.GetUID(), "resourceVersion": live.GetResourceVersion(), "annotations": annotations}
		change := map[string]any{"metadata": metadata}
		if stamp != "" {
			template := map[string]any{"metadata": map[string]any{"annotations": map[string]string{keys.RestartStamp: stamp}}}
			change["spec"] = map[string]any{"template": template}
		}
		data, err := json.Marshal(change)
		if err != nil {
			return err
		}
		manager := client.FieldOwner(direct.Restarter(r.Name))
		err = r.Client.Patch(ctx, live.DeepCopy(), client.RawPatch(types.MergePatchType, data), manager, direct.NoInformer)
		if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
		if live, err = r.confirm(ctx, live); err != nil {
			return err
		}
	}
	return errOvertaken
}

// examine reads the workload's inputs. The verdict is zero for a workload that is never restarted.
func (r Restarter) examine(ctx context.Context, from client.Reader, ref report.Ref, workload *unstructured.Unstructured) (verdict, error) {
	if !podtemplate.Rolls(object.GroupKind(ref)) || workload.GetDeletionTimestamp() != nil {
		return verdict{}, nil
	}
	if workload.GetResourceVersion() == "" {
		return verdict{}, fail.Permanent(ref, "it has no resourceVersion: read it from the cluster first")
	}
	template, err := podTemplate(workload)
	if err != nil {
		return verdict{}, err
	}
	all := usesOf(&template.Spec)
	if err := all.leaveOut(object.Annotation(workload, RestartIgnoreAnnotation) + "," + r.Ignore); err != nil {
		return verdict{}, fail.Permanent(ref, "%w", err)
	}
	found := map[input]*contents{}
	for _, u := range all.sorted() {
		if _, read := found[u.input]; !read && all[u].restarts {
			if found[u.input], err = readInput(ctx, from, ref.Namespace, u.input); err != nil {
				return verdict{}, fmt.Errorf("reading its %s: %w", u.input, err)
			}
		}
	}
	return judge(baseline.Of(workload, r.Epoch), digest("", template), all, found), nil
}

// readInput returns nil for an input that does not exist.
func readInput(ctx context.Context, from client.Reader, namespace string, in input) (*contents, error) {
	key, c := client.ObjectKey{Namespace: namespace, Name: in.name}, &contents{data: map[string][]byte{}}
	if in.kind == secret {
		var s corev1.Secret
		if err := from.Get(ctx, key, &s); err != nil {
			return nil, client.IgnoreNotFound(err)
		}
		c.salt = string(s.UID)
		for key, value := range s.Data {
			c.data[key] = append([]byte{}, value...) // nil and empty must give the same digest
		}
		return c, nil
	}
	var m corev1.ConfigMap
	if err := from.Get(ctx, key, &m); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	for key, value := range m.BinaryData {
		c.binary = append(c.binary, key)
		c.data[key] = append([]byte{}, value...)
	}
	for key, value := range m.Data {
		c.data[key] = append([]byte{}, value...)
	}
	return c, nil
}

// upToDate reports whether there is nothing to write. A workload that uses no data needs no baseline.
func (v verdict) upToDate(workload client.Object) bool {
	stored := object.Annotation(workload, keys.RestartBaseline)
	return v.changed == nil && (v.after == nil || stored == "" && len(v.after) == 0 || stored == v.newBaseline())
}

func (v verdict) reason() string {
	if v.changed == nil {
		return ""
	}
	return text.Few(v.changed, 3, ", ") + " changed"
}
