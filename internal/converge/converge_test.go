package converge

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// scripted is a server with one object. It stores each apply as it comes, unless it has an answer left to give.
type scripted struct {
	live     *unstructured.Unstructured
	answers  []error
	requests []string
}

func (s *scripted) Read(context.Context, schema.GroupVersionKind, client.ObjectKey) (*unstructured.Unstructured, error) {
	s.requests = append(s.requests, "read")
	return s.live.DeepCopy(), nil
}

func (s *scripted) Patch(_ context.Context, obj client.Object, _ client.Patch, _ ...client.PatchOption) (*unstructured.Unstructured, error) {
	s.requests = append(s.requests, "apply@"+obj.GetResourceVersion())
	if len(s.answers) > 0 {
		answer := s.answers[0]
		s.answers = s.answers[1:]
		return nil, answer
	}
	s.live = obj.(*unstructured.Unstructured).DeepCopy()
	s.live.SetUID("uid")
	s.live.SetResourceVersion("9")
	return s.live.DeepCopy(), nil
}

func (s *scripted) ValidateNew(context.Context, *unstructured.Unstructured) error { return nil }

func TestRunReadsOnlyWhenItMustAndPinsEachWrite(t *testing.T) {
	ref := report.Ref{Kind: "ConfigMap", Namespace: "ns", Name: "config"}
	existing := object.Named(ref, "v1")
	existing.SetUID("uid")
	existing.SetResourceVersion("5")
	conflict := apierrors.NewConflict(schema.GroupResource{}, ref.Name, errors.New("it has changed"))
	exists := Known{Cached: decide.Cached{Exists: true}}
	changed := Known{Cached: decide.Cached{Exists: true, DesiredChanged: true, BodyKnown: true}, UID: "uid", Version: "5"}
	refuse := func(context.Context, *unstructured.Unstructured) Claim { return Claim{Refusal: errors.New("not ours")} }
	leaveMissing := func(context.Context, *unstructured.Unstructured, bool) (bool, error) { return false, nil }
	for name, c := range map[string]struct {
		server   scripted
		req      Request
		state    State
		action   report.Action
		requests string
	}{
		"new":                 {scripted{}, Request{}, Settled, report.Created, "apply@1"},
		"there after all":     {scripted{live: existing, answers: []error{conflict}}, Request{}, Settled, report.Configured, "apply@1 read apply@5"},
		"a known change":      {scripted{live: existing}, Request{Known: changed}, Settled, report.Configured, "apply@5"},
		"known to be at rest": {scripted{}, Request{Known: Known{Cached: decide.Cached{Unchanged: true}}}, Unread, report.Unchanged, ""},
		"not its turn":        {scripted{live: existing}, Request{Known: exists, Turn: decide.Held}, Waiting, report.Pending, "read"},
		"throttled":           {scripted{live: existing}, Request{Known: exists, Throttled: true}, Waiting, report.Pending, "read"},
		"left missing":        {scripted{}, Request{OnCreate: leaveMissing}, LeftMissing, report.Unchanged, "read"},
		"somebody else's":     {scripted{live: existing}, Request{Known: exists, Claim: refuse}, Reported, report.Failed, "read"},
		"always outrun": {scripted{live: existing, answers: slices.Repeat([]error{conflict}, 100)}, Request{Known: exists}, Reported, report.Failed,
			strings.TrimSpace(strings.Repeat("read apply@5 ", MaxRaces+1))},
	} {
		engine := &Engine{Server: &c.server, Manager: "shop", Hasher: body.NewHasher()}
		var err error
		if c.req.Form, err = engine.Prepare(ref, existing.GroupVersionKind(), object.Named(ref, "v1"), nil); err != nil {
			t.Fatal(err)
		}
		out, err := engine.Run(t.Context(), c.req)
		requests := strings.Join(c.server.requests, " ")
		if out.State != c.state || out.Entry.Action != c.action || requests != c.requests || (err != nil) != (c.action == report.Failed) {
			t.Errorf("%s: got state %d, %s, %q and %v, want state %d, %s and %q", name, out.State, out.Entry.Action, requests, err, c.state, c.action, c.requests)
		}
	}
}
