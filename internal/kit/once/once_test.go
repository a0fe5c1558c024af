package once

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/progress"
	"github.com/reconcilekit/reconcilekit/report"
)

var (
	jobRef    = report.Ref{Group: "batch", Kind: "Job", Namespace: "ns", Name: "job"}
	secretRef = report.Ref{Kind: "Secret", Namespace: "ns", Name: "secret"}
	noMembers = fake.NewClientBuilder().Build()
)

func jobWithTTL() *batchv1.Job {
	return &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "job"}, Spec: batchv1.JobSpec{TTLSecondsAfterFinished: ptr.To[int32](5)}}
}

func secret(name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, Annotations: map[string]string{keys.Generate: "v1"}}}
}

// noted begins a pass, and returns desired in the form to apply.
func noted(t *testing.T, p *progress.Progress, desired ...client.Object) (*Receipts, []client.Object) {
	t.Helper()
	rs := &Receipts{Parent: &corev1.ConfigMap{}, Members: noMembers, Progress: p}
	rs.Generate = func(context.Context, client.Object) (map[string][]byte, error) {
		return map[string][]byte{"password": []byte("x")}, nil
	}
	var forms []client.Object
	for _, obj := range desired {
		ref, _, _ := object.Identify(obj, noMembers.Scheme())
		form, err := rs.Note(t.Context(), ref, obj)
		if err != nil {
			t.Fatal(err)
		}
		forms = append(forms, form)
	}
	return rs, forms
}

func TestReceiptsThatWouldNotFitAreRefused(t *testing.T) {
	for name, c := range map[string]struct {
		secrets, taken int
		stored, fits   bool
	}{
		"many":                        {secrets: 800, fits: true},
		"too many":                    {secrets: 950},
		"a full parent":               {secrets: 1, taken: 254 << 10},
		"a full parent, and none due": {secrets: 1, taken: 254 << 10, stored: true, fits: true},
	} {
		var desired []client.Object
		for i := range c.secrets {
			desired = append(desired, secret(fmt.Sprintf("%0253d", i)))
		}
		rs, _ := noted(t, &progress.Progress{}, desired...)
		rs.Parent.SetAnnotations(map[string]string{"other": strings.Repeat("x", c.taken)})
		if c.stored {
			rs.Settle(report.Entries{{Ref: object.RefOf(object.Secret, desired[0]), Action: report.Created}})
		}
		if err := rs.CheckRoom(); (err == nil) != c.fits || report.IsPermanent(err) == c.fits {
			t.Errorf("%s: got %v", name, err)
		}
		if !c.stored && len(rs.Progress.Receipts) > 0 {
			t.Errorf("%s: the check has written receipts", name)
		}
	}
}

func TestTheCallerIsNotAskedAboutOurOwnEditsToATTL(t *testing.T) {
	rs, _ := noted(t, &progress.Progress{}, jobWithTTL())
	if rs.NotAskingAboutTTLs(nil) != nil {
		t.Error("a hook was made of none")
	}
	before := rs.NotAskingAboutTTLs(func(context.Context, report.Change) (report.Status, error) { return report.Status{}, nil })
	for _, c := range []struct {
		job   string
		diff  []string
		asked bool
	}{
		{"job", []string{"+ spec.ttlSecondsAfterFinished: 5"}, false},
		{"job", []string{"- spec.ttlSecondsAfterFinished: 5"}, false},
		{"job", []string{"~ spec.ttlSecondsAfterFinished: 4 -> 5"}, true},
		{"job", []string{"+ spec.ttlSecondsAfterFinished: 5", "+ spec.suspend: true"}, true},
		{"job", nil, true},
		{"other", []string{"+ spec.ttlSecondsAfterFinished: 5"}, true},
	} {
		live := object.Named(jobRef, "v1")
		live.SetName(c.job)
		if status, err := before(t.Context(), report.Change{Live: live, Diff: c.diff}); err != nil || status.Done == c.asked {
			t.Errorf("%+v: got %+v, %v", c, status, err)
		}
	}
}

func TestAJobGetsItsTTLOnlyOnceItHasAReceipt(t *testing.T) {
	for _, c := range []struct {
		entry   report.Entry
		want    string
		receipt bool
	}{
		{report.Entry{Action: report.Created, Waiting: true}, "created Job.batch ns/job", false},
		{report.Entry{Action: report.Failed, Err: fail.Permanent(jobRef, "invalid")}, "failed Job.batch ns/job: invalid", false},
		{report.Entry{Action: report.Unchanged, Err: errors.New("timeout")}, "unchanged Job.batch ns/job: timeout", false},
		{report.Entry{Action: report.Unchanged}, "pending Job.batch ns/job: it has completed, and gets its TTL next", true},
		{report.Entry{Action: report.Unchanged, Err: fail.Permanent(jobRef, "crashed")}, "unchanged Job.batch ns/job: crashed", true},
	} {
		hasTTL := func(obj client.Object) bool {
			_, has, _ := unstructured.NestedFieldNoCopy(obj.(*unstructured.Unstructured).Object, "spec", ttl)
			return has
		}
		p, entries := &progress.Progress{}, report.Entries{c.entry}
		entries[0].Ref = jobRef
		rs, first := noted(t, p, jobWithTTL())
		rs.Settle(entries)
		next, second := noted(t, p, jobWithTTL())
		_, notRunAgain := next.OnCreate()[jobRef]
		if got := entries[0].String(); got != c.want || hasTTL(first[0]) || hasTTL(second[0]) != c.receipt || notRunAgain != c.receipt {
			t.Errorf("got %q and the receipts %v, want %q", got, p.Receipts, c.want)
		}
	}
}

func TestALostSecretIsGeneratedAgainOnlyUnderAnotherValue(t *testing.T) {
	for value, want := range map[string]string{"v0": "eA==", "v1": ""} {
		rs, _ := noted(t, &progress.Progress{Receipts: map[string]progress.Receipt{keys.Path(secretRef): {For: value}}}, secret("secret"))
		obj := object.Named(secretRef, "v1")
		create, err := rs.OnCreate()[secretRef](t.Context(), obj, false)
		got, _, _ := unstructured.NestedString(obj.Object, "data", "password")
		if got != want || create != (want != "") || report.IsPermanent(err) == create {
			t.Errorf("a receipt for %s: got %q, %t, %v", value, got, create, err)
		}
	}
}

type missing struct{}

func (missing) Get(ctx context.Context, obj client.Object) error {
	return noMembers.Get(ctx, client.ObjectKeyFromObject(obj), obj)
}

func TestAMissingJobIsInDoubtUntilTheWholeListWasSeenAfterAnErasure(t *testing.T) {
	for _, c := range []struct{ erased, incomplete bool }{{false, true}, {true, false}, {true, true}} {
		rs, _ := noted(t, &progress.Progress{Erased: c.erased}, jobWithTTL())
		err := rs.DoubtJobs(t.Context(), missing{}, c.incomplete)
		doubted := strings.HasPrefix(rs.Progress.Receipts[keys.Path(jobRef)].Failed, "it may have run already")
		if err != nil || doubted != c.erased || rs.Progress.Erased != (c.erased && c.incomplete) {
			t.Errorf("%+v: got %+v, %v", c, rs.Progress, err)
		}
	}
}

func TestASecretsReceiptGoesBeforeItsPruneAndAJobsAfter(t *testing.T) {
	p := &progress.Progress{Receipts: map[string]progress.Receipt{"/Secret/ns/old": {}, "/Secret/ns/secret": {}, "batch/Job/ns/job": {}}}
	rs, _ := noted(t, p, secret("secret"))
	dropped := []client.Object{secret("old"), jobWithTTL()}
	first, second := rs.Erase(dropped), rs.Erase(dropped)
	if got := slices.Sorted(maps.Keys(p.Receipts)); !first || second || !slices.Equal(got, []string{"/Secret/ns/secret", "batch/Job/ns/job"}) {
		t.Errorf("got %t, %t and %v", first, second, got)
	}
	rs.Retire()
	if got := slices.Sorted(maps.Keys(p.Receipts)); !slices.Equal(got, []string{"/Secret/ns/secret"}) {
		t.Errorf("got %v", got)
	}
}

func TestAGeneratedSecretStaysAsLongAsTheVolumes(t *testing.T) {
	for deletePVCs, want := range map[bool]string{false: "true", true: ""} {
		rs, desired := noted(t, &progress.Progress{}, secret("secret"), &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data"}})
		rs.Keep.DeletePVCs = deletePVCs
		rs.MarkDesired(desired)
		if got := object.Annotation(desired[0], keys.WithVolumes); got != want || rs.Progress.Volumes != want {
			t.Errorf("DeletePVCs %t: got %q and %q, want %q", deletePVCs, got, rs.Progress.Volumes, want)
		}
	}
}
