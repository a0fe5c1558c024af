package finish

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/reconcilekit/reconcilekit/internal/perparent"
	"github.com/reconcilekit/reconcilekit/report"
)

// parentAt returns a parent whose Ready condition has that reason. Its kind has metav1.Conditions.
func parentAt(version, reason string) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "a", UID: "1", ResourceVersion: version},
		Status:     policyv1.PodDisruptionBudgetStatus{Conditions: []metav1.Condition{condition(reason)}},
	}
}

func condition(reason string) metav1.Condition {
	return metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, Reason: reason, LastTransitionTime: metav1.Unix(1, 0)}
}

// server has the parent at one version, and notes the requests. A patch makes version 11.
type server struct {
	version  string
	refusal  error
	requests []string
}

var errGone = apierrors.NewNotFound(schema.GroupResource{}, "a")

func (s *server) finisher() *Finisher {
	return New(fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
		Get: func(_ context.Context, _ client.WithWatch, _ client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
			s.requests = append(s.requests, "get")
			if s.version == "" {
				return errGone
			}
			obj.SetUID("1")
			obj.SetResourceVersion(s.version)
			return nil
		},
		SubResourcePatch: func(_ context.Context, _ client.Client, _ string, obj client.Object, _ client.Patch, _ ...client.SubResourcePatchOption) error {
			s.requests = append(s.requests, "patch")
			obj.SetResourceVersion("11")
			return s.refusal
		},
	}).Build())
}

func write(t *testing.T, f *Finisher, read *policyv1.PodDisruptionBudget, reason string) error {
	return f.WriteStatus(t.Context(), read, read.DeepCopy(), condition(reason))
}

func TestTheDelayGrowsWhileTheSameVersionKeepsComing(t *testing.T) {
	f := New(nil)
	want := []time.Duration{250, 250, 250, 250, 500, 1000, 2000, 4000, 8000, 16000, 30000}
	for i := range 100 {
		if got, want := f.Delay(parentAt("10", "")), want[min(i, len(want)-1)]*time.Millisecond; got != want {
			t.Fatalf("pass %d: got %v, want %v", i, got, want)
		}
	}
}

func TestTheDelayStartsOver(t *testing.T) {
	other := parentAt("10", "")
	other.UID = "2"
	for name, c := range map[string]struct {
		parent client.Object
		forget bool
	}{
		"another version": {parent: parentAt("11", "")},
		"another parent":  {parent: other},
		"no parent":       {},
		"forgotten":       {parent: parentAt("10", ""), forget: true},
	} {
		f := New(nil)
		for range 10 {
			f.Delay(parentAt("10", ""))
		}
		if c.forget {
			f.Forget(c.parent)
		}
		if got := f.Delay(c.parent); got != FirstDelay {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAParentFromBeforeOurStatusWriteIsStaleThoughItNeedsNoWrite(t *testing.T) {
	for name, c := range map[string]struct {
		read, live string
		want       []error
		requests   []string
	}{
		"the cache has caught up": {"11", "11", []error{nil, nil}, nil},
		"the cache lags":          {"10", "11", []error{report.ErrStale, report.ErrStale}, []string{"get"}},
		"etcd was restored":       {"10", "10", []error{report.ErrStale, nil, nil}, []string{"get"}},
		"the parent is gone":      {"10", "", []error{report.ErrStale, nil}, []string{"get"}},
	} {
		s := &server{version: c.live}
		f := s.finisher()
		if err := write(t, f, parentAt("10", "Failed"), "Progressing"); err != nil {
			t.Fatal(err)
		}
		for i, want := range c.want {
			if err := write(t, f, parentAt(c.read, "Failed"), "Failed"); !errors.Is(err, want) {
				t.Errorf("%s, pass %d: got %v, want %v", name, i, err, want)
			}
		}
		if !slices.Equal(s.requests[1:], c.requests) {
			t.Errorf("%s: got the requests %v, want %v", name, s.requests[1:], c.requests)
		}
	}
}

func TestARefusedStatusWriteIsExplained(t *testing.T) {
	const prefix = "PodDisruptionBudget.policy ns/a: writing its status: "
	for _, c := range []struct {
		server server
		want   string
	}{
		{server{refusal: apierrors.NewConflict(schema.GroupResource{}, "a", nil)}, report.ErrStale.Error()},
		{server{refusal: errGone}, "<nil>"},
		{server{refusal: errGone, version: "10"}, prefix + "its kind has no status subresource"},
		{server{refusal: apierrors.NewBadRequest("no")}, prefix + "no"},
	} {
		if err := write(t, c.server.finisher(), parentAt("10", "Failed"), "Ready"); fmt.Sprint(err) != c.want || report.IsPermanent(err) {
			t.Errorf("got %v, want %s, and not for good", err, c.want)
		}
	}
}

func TestAParentWithoutItsCopyIsRefused(t *testing.T) {
	parent, other, s := parentAt("10", "Failed"), parentAt("10", "Failed"), &server{}
	other.UID = "2"
	for name, read := range map[string]client.Object{"none": nil, "itself": parent, "another": other} {
		if err := s.finisher().WriteStatus(t.Context(), read, parent, condition("Ready")); !report.IsPermanent(err) || s.requests != nil {
			t.Errorf("%s: got %v after %v", name, err, s.requests)
		}
	}
}

// A deletion makes the pass in flight stale, and its event can come before that pass ends.
func TestParentsThatAreFoundStaleAfterTheyWentAreNotKeptForEver(t *testing.T) {
	f := New(nil)
	for i := range 2000 {
		parent := parentAt("10", "")
		parent.UID = types.UID(strconv.Itoa(i))
		f.Forget(parent)
		f.Delay(parent)
	}
	if got := f.stale.Len(); got > perparent.MaxUnheard {
		t.Fatalf("%d parents are remembered, want at most %d", got, perparent.MaxUnheard)
	}
}
