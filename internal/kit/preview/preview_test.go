package preview

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

func TestAWalkGoesPastWaitsAndFailuresUntilAStepGivesNoEntries(t *testing.T) {
	failed, ended := errors.New("failed"), errors.New("ended")
	answers := []report.Entries{
		{{Action: report.Unchanged, Waiting: true, Message: "not ready"}},
		{{Action: report.Failed, Err: failed, RetryAfter: time.Second}},
		nil,
		{{Action: report.Created}},
	}
	steps := []waves.Step{{Wave: "a"}, {Wave: "b"}, {Wave: "c"}, {Wave: "d"}}
	got, err := Walk(t.Context(), slices.All(steps), func(context.Context, []client.Object) (report.Entries, error) {
		entries := answers[0]
		answers = answers[1:]
		if entries == nil {
			return nil, ended
		}
		return entries, entries.Err()
	})
	want := report.Entries{{Action: report.Unchanged, Wave: "a"}, {Action: report.Failed, Err: failed, Wave: "b"}}
	if !reflect.DeepEqual(got, want) || !errors.Is(err, failed) || !errors.Is(err, ended) {
		t.Fatalf("got %+v, %v", got, err)
	}
}

type getter struct{ err error }

func (g getter) Get(context.Context, client.Object) error { return g.err }

func TestOnlyANewObjectThatLacksAnAccountOfTheSameWalkIsExcused(t *testing.T) {
	lacking := apierrors.NewForbidden(schema.GroupResource{Resource: "pods"}, "a", errors.New(`serviceaccount "runner" not found`))
	missing := apierrors.NewNotFound(schema.GroupResource{}, "a")
	for name, c := range map[string]struct {
		account       report.Action
		refusal, read error
		want          report.Action
	}{
		"the account is new":   {report.Created, lacking, missing, report.Created},
		"the account is there": {report.Unchanged, lacking, missing, report.Failed},
		"another refusal":      {report.Created, errors.New("no"), missing, report.Failed},
		"the Pod is there":     {report.Created, lacking, nil, report.Failed},
		"the Pod is unknown":   {report.Created, lacking, errors.New("no"), report.Failed},
	} {
		p := NewPrerequisites(getter{c.read})
		account := report.Entries{{Ref: report.Ref{Kind: "ServiceAccount", Namespace: "ns", Name: "runner"}, Action: c.account}}
		p.Excuse(t.Context(), []client.Object{&corev1.ServiceAccount{}}, account)
		pod := report.Entries{{Ref: report.Ref{Kind: "Pod", Namespace: "ns", Name: "a"}, Action: report.Failed, Err: c.refusal}}
		p.Excuse(t.Context(), []client.Object{&corev1.Pod{Spec: corev1.PodSpec{ServiceAccountName: "runner"}}}, pod)
		if pod[0].Action != c.want || (pod[0].Err != nil) != (c.want == report.Failed) {
			t.Errorf("%s: got %v", name, pod[0])
		}
	}
}
