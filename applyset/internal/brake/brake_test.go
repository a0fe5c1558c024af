package brake_test

import (
	"context"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/brake"
	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/members"
	"github.com/reconcilekit/reconcilekit/applyset/internal/stub"
	"github.com/reconcilekit/reconcilekit/report"
)

// braked returns the brake of a pass that desires after, and follows a long streak of writes of before.
// parents and inputs have one value for each of the two passes.
func braked(
	p *stub.Parts, before, after client.Object, parents [2]client.Object, inputs [2]map[report.Ref]string,
) (*brake.Brake, *members.Member) {
	other := stub.Object("Secret", "member")
	first := p.Desired(before, other)
	written := first.All[0]
	written.Index = cache.NewIndex(1, stub.Manager)
	brake.New(p.Notes, parents[0], first, func() map[report.Ref]string { return inputs[0] }, false).Count(written)

	unlisted := cache.Render{HashOf: func(report.Ref) uint64 { return 0 }, Incomplete: true}
	streak := p.Parent.Cache.Streaks(time.Time{}, unlisted)[written.Ref]
	streak.Writes, streak.Last = 20, time.Now().Add(time.Hour)
	p.Parent.Cache.PutStreak(written.Ref, streak)

	next := p.Desired(after, other)
	p.Must(next.Prepare(next.All[0]))
	return brake.New(p.Notes, parents[1], next, func() map[report.Ref]string { return inputs[1] }, false), next.All[0]
}

func TestOnlyARealChangeReleasesTheBrake(t *testing.T) {
	parentWith := func(generation int64, content string, annotations ...string) client.Object {
		obj := stub.Object("ConfigMap", "parent", annotations...)
		obj.SetGeneration(generation)
		obj.Object["spec"] = content
		return obj
	}
	const ours = "reconcilekit.io/progress"
	plain := parentWith(0, "a")
	for name, c := range map[string]struct {
		before, after client.Object
		input         report.Ref
		engaged       bool
	}{
		"nothing explains it":          {before: plain, after: plain, engaged: true},
		"a new spec":                   {before: parentWith(1, "a"), after: parentWith(2, "b")},
		"a parent with no generation":  {before: plain, after: parentWith(0, "b")},
		"the user's annotation":        {before: plain, after: parentWith(0, "a", "k", "v")},
		"our annotation":               {before: plain, after: parentWith(0, "a", ours, "v"), engaged: true},
		"ours, raising its generation": {before: parentWith(1, "a"), after: parentWith(2, "a", ours, "v"), engaged: true},
		"an input":                     {before: plain, after: plain, input: stub.Ref("Secret", "input")},
		"a member that is read":        {before: plain, after: plain, input: stub.Ref("Secret", "member"), engaged: true},
		"the parent that is read":      {before: plain, after: plain, input: stub.Ref("ConfigMap", "parent"), engaged: true},
	} {
		var inputs [2]map[report.Ref]string
		if c.input.Name != "" {
			inputs = [2]map[report.Ref]string{{c.input: "1"}, {c.input: "2"}}
		}
		b, m := braked(stub.New(t), stub.Object("ConfigMap", "a", "k", "1"), stub.Object("ConfigMap", "a", "k", "2"),
			[2]client.Object{c.before, c.after}, inputs)
		if b.Engaged(m) != c.engaged {
			t.Errorf("%s: engaged is %v", name, !c.engaged)
		}
	}
}

func TestAThrottledMemberSaysWhyAndWhetherItIsReady(t *testing.T) {
	for name, c := range map[string]struct {
		live, desired string
		unready       bool
		message       string
		ready         bool
	}{
		"edited":        {live: "2", desired: "1", message: "something keeps changing metadata.annotations.k", ready: true},
		"and unready":   {live: "2", desired: "1", unready: true, message: "something keeps changing metadata.annotations.k"},
		"deleted":       {desired: "1", message: "something keeps deleting it"},
		"rendered anew": {live: "1", desired: "2", message: "the desired metadata.annotations.k differs on each pass"},
	} {
		p := stub.New(t)
		p.Notes.Ready = func(context.Context, *unstructured.Unstructured) (report.Status, error) {
			return report.Status{Done: !c.unready}, nil
		}
		var live *unstructured.Unstructured
		if c.live != "" {
			live = p.Member(stub.Object("ConfigMap", "a", "k", c.live))
		}
		b, m := braked(p, stub.Object("ConfigMap", "a", "k", "1"), stub.Object("ConfigMap", "a", "k", c.desired),
			[2]client.Object{p.Parent.Object, p.Parent.Object}, [2]map[report.Ref]string{})
		got := b.Wait(t.Context(), m, live)
		if got.Action != report.Throttled || got.Message != c.message+", so its writes are slowed" || got.Fight.Ready != c.ready {
			t.Errorf("%s: got %q, %q and %+v", name, got.Action, got.Message, *got.Fight)
		}
	}
}
