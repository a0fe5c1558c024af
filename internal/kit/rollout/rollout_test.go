package rollout

import (
	"context"
	"errors"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/progress"
	"github.com/reconcilekit/reconcilekit/report"
)

var (
	webRef    = report.Ref{Group: "apps", Kind: "Deployment", Namespace: "ns", Name: "web"}
	configRef = report.Ref{Kind: "ConfigMap", Namespace: "ns", Name: "config"}
)

// stubSet reads from a client, unless it has a failure to give. Its previews all have the same action.
type stubSet struct {
	client    client.Client
	desired   []client.Object
	undesired []report.Ref
	failure   error
	planned   report.Action
}

func (s *stubSet) Desired() []client.Object { return s.desired }
func (s *stubSet) Undesired() []report.Ref  { return s.undesired }

func (s *stubSet) Get(ctx context.Context, obj client.Object) error {
	if s.failure != nil {
		return s.failure
	}
	return s.client.Get(ctx, client.ObjectKeyFromObject(obj), obj)
}

func (s *stubSet) Body(desired client.Object, _ *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	content, err := object.Content(desired)
	return &unstructured.Unstructured{Object: content}, err
}

func (s *stubSet) Preview(context.Context, []client.Object) (report.Entries, error) {
	return report.Entries{{Action: s.planned}}, nil
}

// web is a member of the set "id", and uses config.
func web() *appsv1.Deployment {
	d := &appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "web", UID: "2",
			Labels:      map[string]string{keys.PartOf: "id"},
			Annotations: map[string]string{keys.Member: keys.Marker{Set: "id", Self: webRef}.String()},
		},
	}
	source := &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "config"}}
	d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "web", EnvFrom: []corev1.EnvFromSource{{ConfigMapRef: source}}}}
	return d
}

func config(value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "config"}, Data: map[string]string{"key": value}}
}

func restartsOf(set *stubSet, live ...client.Object) *Restarts {
	parent := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "parent", UID: "1"}}
	c := fake.NewClientBuilder().WithObjects(append(live, parent)...).Build()
	set.client = c
	members := Members{Set: set, ID: "id", Manager: "kit", Client: c}
	return &Restarts{Members: members, Parent: parent, Parents: c, Inputs: c, Progress: &progress.Progress{RestartEpoch: "e"}}
}

func TestAnEpochStaysUntilItIsEnded(t *testing.T) {
	for _, epoch := range []string{"", "e"} {
		p := &progress.Progress{RestartEpoch: epoch}
		r := Restarts{Progress: p}
		r.StartEpoch()
		if p.RestartEpoch == "" || epoch != "" && p.RestartEpoch != epoch {
			t.Errorf("%q: got %+v", epoch, p)
		}
		EndEpoch(p)
		if p.RestartEpoch != "" {
			t.Errorf("%q: %+v is left", epoch, p)
		}
	}
}

func TestADesiredWorkloadWithABaselineIsRefusedUnlessItIsNotUpdated(t *testing.T) {
	for noUpdate, refused := range map[bool]bool{false: true, true: false} {
		r := restartsOf(&stubSet{desired: []client.Object{object.Annotated(web(), keys.RestartBaseline, "x")}})
		r.NoUpdate = noUpdate
		if err := r.Find(); (err != nil) != refused || report.IsPermanent(err) != refused {
			t.Errorf("NoUpdate %t: got %v", noUpdate, err)
		}
	}
}

func TestAnInputDoesNotChangeUnderAWorkloadThatLacksABaseline(t *testing.T) {
	unreadable := errors.New("no")
	for _, c := range []struct {
		failure error
		planned report.Action
		held    bool
	}{{nil, report.Configured, false}, {unreadable, report.Configured, true}, {unreadable, report.Unchanged, false}} {
		r := restartsOf(&stubSet{desired: []client.Object{web(), config("new")}, failure: c.failure, planned: c.planned}, web(), config("old"))
		if err := r.Find(); err != nil {
			t.Fatal(err)
		}
		err := r.RecordBaselines(t.Context())
		entry, held := r.HoldInput(t.Context(), config("new"))
		if !errors.Is(err, c.failure) || held != c.held || entry.Waiting != c.held {
			t.Errorf("%+v: got %v, %t, %v", c, entry, held, err)
		}
	}
}

func TestAWorkloadIsRestartedOnlyForNewDataThatHasBeenWritten(t *testing.T) {
	for name, c := range map[string]struct {
		data            string
		input, workload report.Action
		wait, restarted bool
		want            report.Action
	}{
		"the same data":        {data: "old", input: report.Unchanged, workload: report.Unchanged, want: report.Unchanged},
		"new data":             {data: "new", input: report.Configured, workload: report.Unchanged, want: report.Configured, restarted: true},
		"the input has failed": {data: "new", input: report.Failed, workload: report.Unchanged, want: report.Unchanged},
		"the workload is held": {data: "new", input: report.Configured, workload: report.Held, want: report.Held},
		"the caller says wait": {data: "new", input: report.Configured, workload: report.Unchanged, wait: true, want: report.Pending},
	} {
		ctx, live := t.Context(), web()
		r := restartsOf(&stubSet{desired: []client.Object{web(), config(c.data)}}, live, config("old"))
		r.BeforeChange = func(context.Context, report.Change) (report.Status, error) { return report.Status{Done: !c.wait}, nil }
		if err := r.Find(); err != nil {
			t.Fatal(err)
		}
		if err := r.RecordBaselines(ctx); err != nil {
			t.Fatal(err)
		}
		entries := report.Entries{{Ref: configRef, Action: c.input}, {Ref: webRef, Action: c.workload}}
		r.NoteInputs(entries)
		err := errors.Join(r.Client.Update(ctx, config(c.data)), r.Restart(ctx, entries), r.Client.Get(ctx, client.ObjectKeyFromObject(live), live))
		_, restarted := live.Spec.Template.Annotations[keys.RestartStamp]
		if err != nil || entries[1].Action != c.want || restarted != c.restarted {
			t.Errorf("%s: got %v, restarted %t, %v", name, entries[1], restarted, err)
		}
	}
}

func TestTheParentIsHeldOnlyForAResizeThatTheCallerAgreesTo(t *testing.T) {
	for agrees, want := range map[bool]string{true: "[example.com/hold]", false: "[]"} {
		r := restartsOf(&stubSet{})
		v := Volumes{Parent: r.Parent, Parents: r.Parents, Finalizer: "example.com/hold"}
		v.BeforeChange = func(context.Context, report.Change) (report.Status, error) { return report.Status{Done: agrees}, nil }
		status, err := v.consent(t.Context(), report.Change{})
		if got := fmt.Sprint(v.Parent.GetFinalizers()); err != nil || status.Done != agrees || got != want {
			t.Errorf("agrees %t: got %+v and the finalizers %s, %v", agrees, status, got, err)
		}
	}
}

func TestOnlyAStatefulSetThatCannotBeReadIsAnsweredForWithAFailure(t *testing.T) {
	unreadable := errors.New("no")
	db := object.Named(report.Ref{Group: "apps", Kind: "StatefulSet", Namespace: "ns", Name: "db"}, "v1")
	for name, c := range map[string]struct {
		obj           client.Object
		failure, want error
	}{
		"another kind": {web(), unreadable, nil},
		"paused":       {object.Annotated(db, keys.Paused, "true"), unreadable, nil},
		"missing":      {db, nil, nil},
		"unreadable":   {db, unreadable, unreadable},
	} {
		v := Volumes{Members: restartsOf(&stubSet{failure: c.failure}).Members}
		if entry, answered := v.Grow(t.Context(), c.obj); answered != (c.want != nil) || !errors.Is(entry.Err, c.want) {
			t.Errorf("%s: got %v, %t", name, entry, answered)
		}
	}
}
