package notes_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/members"
	"github.com/reconcilekit/reconcilekit/applyset/internal/notes"
	"github.com/reconcilekit/reconcilekit/applyset/internal/stub"
	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestWhatTheCacheSparesTheNextPass(t *testing.T) {
	same, changed := stub.Object("ConfigMap", "a"), stub.Object("ConfigMap", "a", "k", "v")
	ignoring := stub.Object("ConfigMap", "a", keys.IgnoreFields, "data.k")
	for name, c := range map[string]struct {
		desired client.Object
		fresh   bool
		want    decide.Cached
	}{
		"nothing has changed":  {same, true, decide.Cached{Applied: true, Unchanged: true}},
		"the live object has":  {same, false, decide.Cached{Applied: true}},
		"the desired one has":  {changed, true, decide.Cached{DesiredChanged: true, NewDigest: true, BodyKnown: true}},
		"a field is left live": {ignoring, true, decide.Cached{DesiredChanged: true, NewDigest: true}},
		"both have":            {changed, false, decide.Cached{}},
	} {
		p := stub.New(t)
		keeper := &notes.Keeper{Engine: p.Engine, Marks: p.Marks, Cache: p.Parent.Cache}
		first := prepared(p, same)
		keeper.Settled(t.Context(), first, p.Member(same), 0)
		next := prepared(p, c.desired)
		next.Cached, next.Fresh = first.Cached, c.fresh
		if got := keeper.Known(next, false).Cached; got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func prepared(p *stub.Parts, desired client.Object) *members.Member {
	list := p.Desired(desired)
	p.Must(list.Prepare(list.All[0]))
	return list.All[0]
}

func TestAWriteThatMayHaveLandedLeavesAMemberToLookFor(t *testing.T) {
	for _, landed := range []bool{false, true} {
		p := stub.New(t)
		p.Notes.NoteWrites(prepared(p, stub.Object("Secret", "a")), converge.Outcome{MayBeMarked: landed})
		undesired := p.Parent.Cache.Undesired(0, func(report.Ref) bool { return false })
		if got := undesired[stub.Ref("Secret", "a")] != nil; got != landed {
			t.Errorf("MayBeMarked is %v, and it is cached as a member: %v", landed, got)
		}
	}
}

func TestAReadinessCheckRunsAgainIfItAsksToOrMayYetPass(t *testing.T) {
	for name, c := range map[string]struct {
		status           report.Status
		err              error
		waiting, recheck bool
	}{
		"ready":          {status: report.Status{Done: true}},
		"not yet":        {waiting: true},
		"ask again":      {status: report.Status{RetryAfter: time.Hour}, waiting: true, recheck: true},
		"a failed check": {err: errors.New("no answer"), recheck: true},
	} {
		var e cache.Entry
		ready := func(context.Context, *unstructured.Unstructured) (report.Status, error) { return c.status, c.err }
		notes.Judge(t.Context(), ready, stub.Ref("Secret", "a"), stub.Object("Secret", "a"), &e)
		got := notes.Result(stub.Ref("Secret", "a"), &e)
		if got.Waiting != c.waiting || (got.RetryAfter > 0) != c.recheck || !errors.Is(got.Err, c.err) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
