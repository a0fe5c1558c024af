package store

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/perparent"
	"github.com/reconcilekit/reconcilekit/internal/progress"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// storeOf returns the Store of a parent with those annotations, and the count of its patches.
func storeOf(annotations map[string]string) (*Store, *int) {
	parent := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "a", UID: "1", Annotations: maps.Clone(annotations)}}
	patches := new(int)
	c := fake.NewClientBuilder().WithObjects(parent).WithInterceptorFuncs(interceptor.Funcs{
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
			*patches++
			return c.Patch(ctx, obj, patch, opts...)
		},
	}).Build()
	return &Store{Client: c, Parent: parent, Ref: object.RefOf(object.ConfigMap, parent), Backups: perparent.New[string]()}, patches
}

func TestTheBackupIsUsedOnlyForAParentThatHasLostItsProgress(t *testing.T) {
	record := keys.OnParent("set", "")
	for name, c := range map[string]struct {
		annotations map[string]string
		readOnly    bool
		applied     string
		patches     int
	}{
		"it has one":            {annotations: map[string]string{progress.Key(""): `{"applied":"own"}`}, applied: "own"},
		"it is rightly empty":   {annotations: map[string]string{record: "x"}},
		"all was erased":        {applied: "backup", patches: 1},
		"only it was erased":    {annotations: map[string]string{record: "x", keys.HasReceipts(""): "true"}, applied: "backup", patches: 1},
		"erased, and read only": {readOnly: true, applied: "backup"},
	} {
		s, patches := storeOf(c.annotations)
		s.Backups.Put("1", `{"applied":"backup"}`, true)
		if err := s.Load(t.Context(), c.readOnly); err != nil || s.Progress.Applied != c.applied || *patches != c.patches {
			t.Errorf("%s: got %+v after %d patches, %v", name, s.Progress, *patches, err)
		}
	}
}

func TestDamagedProgressIsRefused(t *testing.T) {
	s, _ := storeOf(map[string]string{progress.Key(""): "{"})
	if err := s.Load(t.Context(), false); !report.IsPermanent(err) || !strings.Contains(err.Error(), "reconcilekit.io/progress is damaged") {
		t.Fatalf("got %v", err)
	}
}

func TestAnErasedParentDoesNotOverwriteItsBackup(t *testing.T) {
	s, _ := storeOf(map[string]string{progress.Key(""): `{"orphan":true}`})
	s.BackUp(true)
	s.Parent.SetAnnotations(nil)
	s.BackUp(true)
	if got, _ := s.Backups.Get("1"); got != `{"orphan":true}` {
		t.Fatalf("got %q", got)
	}
}

func TestProgressIsRevisedByWhatTheSetHasFoundOut(t *testing.T) {
	receiptIn := func(namespace string) map[string]progress.Receipt {
		return map[string]progress.Receipt{"batch/Job/" + namespace + "/j": {For: "1"}}
	}
	for name, c := range map[string]struct {
		past    applyset.Past
		want    progress.Progress
		revised bool
	}{
		"nothing":      {applyset.Past{}, progress.Progress{Applied: "d", Receipts: receiptIn("old")}, false},
		"erased":       {applyset.Past{Erased: true}, progress.Progress{Applied: "d", Receipts: receiptIn("old"), Erased: true}, false},
		"a clone":      {applyset.Past{Copied: true}, progress.Progress{}, true},
		"restored":     {applyset.Past{Copied: true, RestoredFrom: report.Ref{Namespace: "old"}}, progress.Progress{Receipts: receiptIn("ns")}, true},
		"the ID label": {applyset.Past{SentIDLabel: true}, progress.Progress{Applied: "d", Receipts: receiptIn("old"), IDLabel: true}, true},
	} {
		s, _ := storeOf(nil)
		s.Progress = progress.Progress{Applied: "d", Receipts: receiptIn("old")}
		if revised := s.Revise(c.past, true); revised != c.revised || !reflect.DeepEqual(s.Progress, c.want) {
			t.Errorf("%s: got %t and %+v", name, revised, s.Progress)
		}
	}
}

func TestARetiredStageKeepsItsPlaceUntilItsMembersAreGone(t *testing.T) {
	for _, c := range []struct{ stored, wanted, merged string }{{"a b c", "a c", "a b c"}, {"a b", "b c", "a b c"}, {"a b c", "c a", "c a b"}} {
		s, wanted := &Store{Progress: progress.Progress{Stages: strings.Fields(c.stored)}}, strings.Fields(c.wanted)
		s.AddStages(wanted)
		s.RetireStages(wanted, report.Entries{{Action: report.InUse}})
		merged := strings.Join(s.Progress.Stages, " ")
		s.RetireStages(wanted, report.Entries{{Action: report.Deleted}})
		if merged != c.merged || !slices.Equal(s.Progress.Stages, wanted) {
			t.Errorf("%+v: got %s, and then %v", c, merged, s.Progress.Stages)
		}
	}
}

func TestTheStoredOrderCountsForDeletingIfAStageIsNamedTwice(t *testing.T) {
	s := &Store{Progress: progress.Progress{Stages: []string{"a", "b"}}}
	for wanted, want := range map[string]string{"b a": "b a", "b a b": "a b", "": "a b"} {
		if got := strings.Join(s.LiveStages(strings.Fields(wanted)), " "); got != want {
			t.Errorf("%q: got %s, want %s", wanted, got, want)
		}
	}
}

func TestARolloutIsNotedOnlyIfAllIsAppliedAndAWaveCanBeHeld(t *testing.T) {
	for _, c := range []struct {
		secondWave string
		action     report.Action
		want       string
		patches    int
	}{{"1", report.Created, "digest", 1}, {"1", report.Held, "", 0}, {"1", report.Throttled, "", 0}, {"0", report.Created, "", 0}} {
		s, patches := storeOf(nil)
		first, second := object.Named(s.Ref, "v1"), object.Named(report.Ref{Kind: "ConfigMap", Namespace: "ns", Name: "b"}, "v1")
		plan, err := waves.Sort(s.Client.Scheme(), []client.Object{first, object.Annotated(second, waves.WaveAnnotation, c.secondWave)}, waves.Options{})
		if err != nil {
			t.Fatal(err)
		}
		err = s.NoteRollout(t.Context(), plan, report.Entries{{Action: c.action}}, func() (string, error) { return "digest", nil })
		if err != nil || s.Progress.Applied != c.want || *patches != c.patches {
			t.Errorf("%+v: got %q after %d patches, %v", c, s.Progress.Applied, *patches, err)
		}
	}
}

func TestProgressThatADryRunHasNotStoredIsNotPutBack(t *testing.T) {
	s, _ := storeOf(nil)
	s.Client = client.NewDryRunClient(s.Client)
	next := *s
	next.Parent = s.Parent.(*corev1.ConfigMap).DeepCopy()
	s.Progress.Receipts = map[string]progress.Receipt{"/Secret/ns/password": {For: "v1"}}
	if err := s.Save(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.BackUp(true)
	if err := next.Load(t.Context(), true); err != nil || len(next.Progress.Receipts) > 0 {
		t.Fatalf("the next pass has the receipts %v, %v", next.Progress.Receipts, err)
	}
}
