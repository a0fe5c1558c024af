package past_test

import (
	"errors"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/applyset/internal/past"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/applyset/internal/stub"
	"github.com/reconcilekit/reconcilekit/internal/keys"
)

func reader(p *stub.Parts) *past.Reader {
	return &past.Reader{API: p.API, Parent: p.Parent, Marks: p.Marks, Desired: p.Desired(), Concurrency: 1}
}

func TestALostRecordIsRebuiltFromTheMembers(t *testing.T) {
	const search = "list ConfigMap, list Namespace, list Secret"
	forbidden := apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))
	for name, c := range map[string]struct {
		damaged    bool
		failure    error
		scope      record.Scope
		unsearched []string
		fails      bool
		requests   string
	}{
		"a new parent":     {},
		"a damaged record": {damaged: true, scope: stub.Scope("Secret"), requests: search},
		"a forbidden kind": {damaged: true, failure: forbidden, scope: stub.Scope("Secret"), unsearched: []string{"Namespace"}, requests: search},
		"a failed list":    {damaged: true, failure: errors.New("down"), fails: true, requests: search},
	} {
		p := stub.New(t)
		p.Member(stub.Object("Secret", "a"))
		p.API.Fail = map[string]error{"list Namespace": c.failure}
		if c.damaged {
			p.Parent.Object.SetAnnotations(map[string]string{keys.OnParent("set", ""): "{"})
			p.Must(p.Parent.Read(t.Context(), "", p.Kinds))
		}
		r := reader(p)
		err := r.RecoverRecord(t.Context())
		if (err != nil) != c.fails || !p.Parent.Record.Scope.Equal(c.scope) || !slices.Equal(r.Findings.Unsearched, c.unsearched) {
			t.Errorf("%s: got %v, the scope %v and %+v", name, err, p.Parent.Record.Scope, r.Findings)
		}
		if got := p.API.Requests(); got != c.requests {
			t.Errorf("%s: requests: %s", name, got)
		}
	}
}

func TestOnlyAMemberFromThisParentsLifetimeShowsAnEarlierSync(t *testing.T) {
	for created, want := range map[int64]bool{50: false, 100: true, 150: true} {
		p := stub.New(t)
		p.Parent.Object.SetCreationTimestamp(metav1.Unix(100, 0))
		p.Member(stub.Object("Secret", "a")).SetCreationTimestamp(metav1.Unix(created, 0))
		if got, err := reader(p).MayHaveSynced(t.Context(), stub.Scope("Secret")); err != nil || got != want {
			t.Errorf("a member from %d, under a parent from 100: got %v, %v", created, got, err)
		}
	}
}

func TestASetIsAbandonedOnlyIfItsParentIsSeenToBeGone(t *testing.T) {
	for name, c := range map[string]struct {
		parent, suffix string
		namespaces     []string
		want           bool
	}{
		"gone":              {parent: "gone", want: true},
		"still there":       {parent: "parent"},
		"another Tracker's": {parent: "gone", suffix: "/other"},
		"out of reach":      {parent: "gone", namespaces: []string{"other"}},
	} {
		r, ref := reader(stub.New(t)), stub.Ref("ConfigMap", c.parent)
		r.Namespaces = c.namespaces
		if got, err := r.IsAbandoned(t.Context(), keys.Marker{Set: keys.SetID(ref, c.suffix), Parent: ref}); err != nil || got != c.want {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}
